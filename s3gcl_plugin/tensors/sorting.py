"""Sorting of indices, which is most of the cost of building a sparse matrix."""

import torch
from torch import Tensor


def argsort_indices(indices: Tensor) -> Tensor:
    """Return `indices.argsort(stable=True)` for the row or column `indices` [E] of a matrix.

    On a CPU, each index is packed with its position into one integer, and NumPy sorts those
    values about four times as fast as torch's `argsort`. With `argsort`, `s3gcl predict` on
    three million edges takes about 17% longer.
    """
    if not indices.is_cpu:
        return indices.argsort(stable=True)
    position_bits = len(indices).bit_length()
    positions = torch.arange(len(indices))
    packed = (indices << position_bits).bitwise_or_(positions)
    packed.numpy().sort()
    position_mask = (1 << position_bits) - 1
    return packed.bitwise_and_(position_mask)
