"""Content hashes of tensors."""

import hashlib

from torch import Tensor

from s3gcl_plugin.tensors.sparse import SparseMatrix


def compute_digest(*values: object) -> str:
    """Return the SHA-256 digest of `values`: tensors by their content, others by their `repr`."""
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, SparseMatrix):
            value = compute_digest(value.shape, value.pattern.row, value.pattern.col, value.values)
        elif isinstance(value, Tensor):
            array = value.cpu().contiguous().numpy()
            value = (value.dtype, value.shape, hashlib.sha256(array.data).hexdigest())
        hasher.update(f"{value!r}\0".encode())
    return hasher.hexdigest()
