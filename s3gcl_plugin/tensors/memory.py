"""Memory-mapped tensors, and checks that a job fits in memory and on disk."""

import math
import os
import shutil
from collections.abc import Sequence
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.machine import get_usable_memory

MAX_RESIDENT_BYTES = 2**31
"""The size above which :func:`allocate_tensor` maps a file."""


def allocate_tensor(shape: Sequence[int], device: torch.device) -> Tensor:
    """Return an uninitialised fp32 tensor. A large CPU tensor is backed by a temporary file."""
    byte_count = torch.float32.itemsize * math.prod(shape)
    if device.type != "cpu" or byte_count <= MAX_RESIDENT_BYTES:
        return torch.empty(shape, dtype=torch.float32, device=device)
    require_disk_space(byte_count)
    with TemporaryFile() as file:
        # Reserve the disk blocks now: a write to a memory map on a full disk raises SIGBUS.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, byte_count)
        array = np.memmap(file, np.float32, "w+", shape=tuple(shape))
    return torch.from_numpy(array)


def move_to_device(tensor: Any, device: torch.device | str) -> Any:
    """Return a dense or sparse `tensor` on `device`.

    Raises:
        InputError: `device` is a GPU with too little free memory.
    """
    device = torch.device(device)
    is_dense = isinstance(tensor, Tensor) and tensor.layout == torch.strided
    if is_dense and tensor.is_cpu and device.type == "cuda":
        require_memory(tensor.nbytes, device, "Moving the graph to the GPU", "Set accelerator cpu.")
    return tensor.to(device)


def require_disk_space(required_bytes: int) -> None:
    """Raise :class:`InputError` if the temporary directory has under `required_bytes` free."""
    directory = gettempdir()
    free_bytes = shutil.disk_usage(directory).free
    if required_bytes > free_bytes:
        raise InputError(
            f"This graph needs {_format_size(required_bytes)} of temporary files, but {directory} "
            f"has {_format_size(free_bytes)} free. Set TMPDIR to a directory on a larger disk."
        )


def require_memory(required_bytes: float, device: torch.device, job: str, advice: str) -> None:
    """Raise :class:`InputError` if `device` has under `required_bytes` free.

    The message starts with `job` and ends with `advice`.
    """
    if device.type == "cuda":
        cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        unreserved_bytes, _ = torch.cuda.mem_get_info(device)
        free_bytes = unreserved_bytes + cached_bytes
    else:
        free_bytes = get_usable_memory().available
    if required_bytes > free_bytes:
        raise InputError(
            f"{job} needs about {_format_size(required_bytes)} of memory, but "
            f"{_format_size(free_bytes)} is free. {advice}"
        )


def _format_size(byte_count: float) -> str:
    return f"{byte_count / 2**30:,.1f} GiB"
