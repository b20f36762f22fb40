"""Checks of the arguments of the `evaluate_*` functions."""

from itertools import combinations
from numbers import Integral
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from s3gcl_plugin.errors import InputError

if TYPE_CHECKING:
    from torch_geometric.data import Data

_MASK_KEYS = ("train_mask", "val_mask", "test_mask")


def validate_embeddings(z: Tensor) -> Tensor:
    """Return `z` as a dense, detached float32 matrix [N, D], after checking that it is finite."""
    z = torch.as_tensor(z).detach().to_dense().float()
    if z.dim() != 2 or z.numel() == 0:
        raise InputError(f"z must be a non-empty matrix [nodes, channels], but is {list(z.shape)}.")
    is_finite = z.isfinite().all(1)
    if not is_finite.all():
        node = int((~is_finite).nonzero()[0])
        raise InputError(f"z must be finite, but row {node} has a NaN or an infinite value.")
    return z


def validate_classes(data: Data, num_nodes: int) -> Tensor:
    """Return `data.y` as int64 classes [N], with a negative value for a missing label."""
    if getattr(data, "y", None) is None:
        raise InputError("data.y is missing. It must hold the class of each node.")
    y = torch.as_tensor(data.y)
    if y.shape not in ((num_nodes,), (num_nodes, 1)):
        raise InputError(
            f"data.y must hold one class for each of the {num_nodes} rows of z, "
            f"but has the shape {list(y.shape)}."
        )
    y = y.flatten()
    if y.is_floating_point():
        y = y.masked_fill(y.isnan(), -1)
        if not (y.frac() == 0).all():
            raise InputError("data.y must hold integer classes, but has other numbers.")
    return y.long()


def validate_masks(data: Data, y: Tensor, split: int) -> list[Tensor]:
    """Return the disjoint masks [N] of the labelled training, validation and test nodes.

    Args:
        data: The graph. Each mask is [N, splits], or [N] if all splits share it.
        y: The classes [N], negative for a missing label.
        split: The column of the masks.
    """
    matrices = {key: _get_mask_matrix(data, key, len(y)) for key in _MASK_KEYS}
    split_counts = [matrix.size(1) for matrix in matrices.values() if matrix.size(1) > 1]
    num_splits = min(split_counts, default=1)
    if not isinstance(split, Integral) or split not in range(num_splits):
        raise InputError(f"split must be an integer from 0 to {num_splits - 1}, but is {split!r}.")

    masks = {}
    for key, matrix in matrices.items():
        column = split if matrix.size(1) > 1 else 0
        masks[key] = matrix[:, column].to(y.device) & (y >= 0)
        if not masks[key].any():
            raise InputError(f"data.{key} selects no labelled node.")
    for first_key, second_key in combinations(_MASK_KEYS, 2):
        if (masks[first_key] & masks[second_key]).any():
            raise InputError(f"data.{first_key} and data.{second_key} share nodes.")
    return list(masks.values())


def _get_mask_matrix(data: Data, key: str, num_nodes: int) -> Tensor:
    """Return the mask `key` of `data` as a boolean matrix [N, splits]."""
    if getattr(data, key, None) is None:
        raise InputError(
            f"data.{key} is missing. torch_geometric.transforms.RandomNodeSplit adds the masks."
        )
    mask = torch.as_tensor(getattr(data, key))
    if mask.dim() not in (1, 2) or len(mask) != num_nodes or mask.numel() == 0:
        raise InputError(
            f"data.{key} must have the shape [{num_nodes}] or [{num_nodes}, splits], "
            f"but has {list(mask.shape)}."
        )
    return mask.bool().reshape(num_nodes, -1)
