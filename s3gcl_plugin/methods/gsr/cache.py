"""A directory of computed tensors. An entry's name is a hash of everything that it depends on."""

import logging
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.storage import write_atomically
from s3gcl_plugin.tensors.hashing import compute_digest

Entry = dict[str, Tensor]
"""The contents of one cache file."""

logger = logging.getLogger(__name__)


def load_or_build_entry(path: Path, build: Callable[[], Entry], device: torch.device) -> Entry:
    """Return the entry at `path`, after building it if it is missing or corrupt.

    If several processes need the same entry, the first builds it and the others wait.
    """
    entry = _read_entry(path, device)  # without a lock, so that a read-only cache works
    if entry is not None:
        return entry
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            entry = _read_entry(path, device)
            if entry is not None:
                return entry
            if path.exists():
                logger.warning(f"GSR: rebuilding the corrupt cache entry {path}")
            entry = {name: tensor.contiguous() for name, tensor in build().items()}
            metadata = {"checksum": _compute_checksum(entry)}
            with write_atomically(path) as temporary_path:
                temporary_path.write_bytes(save(entry, metadata))
            return entry
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Could not write GSR's cache in {path.parent}: {error}. "
            "Set gsr.cache_dir to a writable directory."
        ) from error


def _read_entry(path: Path, device: torch.device) -> Entry | None:
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            # The tensors are copied, so that none stays mapped to a file that may be replaced.
            entry = {name: file.get_tensor(name).to(device, copy=True) for name in names}
            is_valid = file.metadata() == {"checksum": _compute_checksum(entry)}
            return entry if is_valid else None
    except OSError, SafetensorError:
        return None


def _compute_checksum(entry: Entry) -> str:
    names_and_tensors: list[object] = []
    for name in sorted(entry):
        names_and_tensors += [name, entry[name]]
    return compute_digest(*names_and_tensors)
