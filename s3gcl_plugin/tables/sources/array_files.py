"""Opening `.npz` and `.pt` files without executing code from them."""

import pickle
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.serialization import get_unsafe_globals_in_checkpoint, safe_globals

from s3gcl_plugin.errors import InputError

NPZ_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,  # a seek to a corrupt offset
    RuntimeError,  # an encrypted member, or an unsupported compression method
    ValueError,
    SyntaxError,  # NumPy parses an array's header as Python
    tokenize.TokenError,
)
"""What NumPy and `zipfile` raise for a corrupt `.npz` file, or for a member of one."""
_PT_ERRORS = (
    RuntimeError,  # torch's zip reader
    OSError,
    ValueError,
    pickle.UnpicklingError,
    EOFError,
    LookupError,  # torch's restricted unpickler, on a corrupt stack or memo
    struct.error,
    TypeError,  # rebuilding a tensor from corrupt arguments
    AttributeError,
    AssertionError,
)


def open_arrays(path: Path) -> Mapping[str, Any]:
    """Return the named arrays of an `.npz` file, or of a `.pt` file with a dict or a `Data`."""
    suffix = path.suffix.lower()
    corruption_errors = NPZ_ERRORS if suffix == ".npz" else _PT_ERRORS
    try:
        arrays = np.load(path, allow_pickle=False) if suffix == ".npz" else _load_pt(path)
    except FileNotFoundError, PermissionError, InputError:
        raise
    except corruption_errors as error:
        raise InputError(f"{path} is truncated, or is not in the {suffix} format.") from error
    if not isinstance(arrays, Mapping):
        raise InputError(f"{path} holds a {type(arrays).__name__}, and not named arrays.")
    return arrays


def _load_pt(path: Path) -> Any:
    allowed: list[Any] = []
    if any(name.startswith("torch_geometric") for name in get_unsafe_globals_in_checkpoint(path)):
        from torch_geometric.data import data, storage  # slow, and only a saved `Data` needs it

        allowed = [data.Data, data.DataEdgeAttr, data.DataTensorAttr, storage.GlobalStorage]
    with safe_globals(allowed):
        unsafe_names = get_unsafe_globals_in_checkpoint(path)
        if unsafe_names:
            raise InputError(
                f"{path} holds a {min(unsafe_names)}, and loading that could run code. "
                "Save a dict of tensors, or a PyG Data of tensors."
            )
        saved = torch.load(path, map_location="cpu", weights_only=True)
    return saved.to_dict() if hasattr(saved, "to_dict") else saved
