"""Conversion of a caller's arrays to validated tensors."""

from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix


def validate_features(x: Any) -> Features:
    """Return `x` [N, F] in fp32. A SciPy matrix or a :class:`SparseMatrix` stays sparse.

    Raises:
        InputError: `x` is not a non-empty matrix, or has a value that is not finite.
    """
    if x is None or len(x.shape) != 2 or 0 in x.shape:
        raise InputError("The graph needs features: a matrix x with a row for each node.")
    if issparse(x):
        x = SparseMatrix.from_scipy(x)
    if isinstance(x, SparseMatrix):
        _check_sparse_finite(x)
        return x
    x = _convert_to_tensor(x).float()
    _check_dense_finite(x)
    return x


def convert_features(x: Any) -> Features:
    """Return `x` as a dense tensor, or as a :class:`SparseMatrix` if it is one or is SciPy's.

    Unlike :func:`validate_features`, it reads no value, and gradients flow to a tensor `x`.
    """
    if isinstance(x, SparseMatrix):
        return x
    if isinstance(x, Tensor):
        return x if x.layout == torch.strided else x.to_dense()
    if issparse(x):
        return SparseMatrix.from_scipy(x)
    if isinstance(x, np.ndarray):
        return _convert_to_tensor(x)
    raise TypeError(f"x must be a matrix of node features, but is a {type(x).__name__}.")


def convert_layer_input(x: Any, in_channels: int, dtype: torch.dtype) -> Features:
    """Return :func:`convert_features` of `x` [N, in_channels], with a dense result in `dtype`.

    Raises:
        InputError: `x` has another shape. A single column would otherwise be broadcast.
    """
    features = convert_features(x)
    check_feature_count(features, in_channels)
    return features.to(dtype) if isinstance(features, Tensor) else features


def check_feature_count(x: Features, in_channels: int) -> None:
    """Raise :class:`InputError` unless `x` has the shape [N, in_channels]."""
    if len(x.shape) != 2:
        raise InputError(f"x must have the shape [nodes, {in_channels}], but has {list(x.shape)}.")
    if x.shape[1] != in_channels:
        raise InputError(f"in_channels is {in_channels}, but x has {x.shape[1]} columns.")


def get_edge_index(data: Any) -> Any:
    """Return the `edge_index` of a graph, which is `None` if a PyG `Data` has no edges.

    Raises:
        InputError: The edges are stored only in `adj_t`, so they would be ignored.
    """
    if data.edge_index is None and getattr(data, "adj_t", None) is not None:
        raise InputError(
            "data has adj_t, but no edge_index. Use ToSparseTensor(remove_edge_index=False)."
        )
    return data.edge_index


def validate_edge_index(edge_index: Any, num_nodes: int) -> Tensor:
    """Return `edge_index` [2, E] in int64.

    Raises:
        InputError: It has another shape, or a value outside `range(num_nodes)`.
    """
    if isinstance(edge_index, Tensor) and edge_index.layout != torch.strided:
        raise InputError("edge_index must be a dense tensor [2, edges], but is a sparse matrix.")
    edge_index = _convert_to_tensor(edge_index)
    if edge_index.dim() != 2 or len(edge_index) != 2:
        raise InputError(
            f"edge_index must have the shape [2, edges], but has {list(edge_index.shape)}."
        )
    if edge_index.is_floating_point() and edge_index.frac().any():
        raise InputError("edge_index must contain node indices, but has a non-integer value.")
    invalid_nodes = edge_index[(edge_index < 0) | (edge_index >= num_nodes)]
    if len(invalid_nodes):
        raise InputError(
            f"edge_index contains node {invalid_nodes[0]}, but there are {num_nodes} nodes."
        )
    return edge_index.long()


def validate_edge_weight(edge_weight: Any, num_edges: int) -> Tensor:
    """Return `edge_weight` [E] in fp32.

    Raises:
        InputError: It has another shape, or a value that is negative, not finite or too small.
    """
    original = _convert_to_tensor(edge_weight)
    edge_weight = original.float()
    if edge_weight.shape != (num_edges,):
        raise InputError(f"edge_weight must hold one number for each of {num_edges} edges.")
    is_valid = edge_weight.isfinite() & (edge_weight >= 0)
    if not is_valid.all():
        raise InputError("Each edge_weight must be finite, and not negative.")
    if 2 * edge_weight.count_nonzero() < original.count_nonzero():
        raise InputError("Most values of edge_weight underflow in float32. Rescale them.")
    return edge_weight


def _convert_to_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().to_dense()
    array = np.require(values, requirements=["C_CONTIGUOUS", "WRITEABLE"])
    return torch.from_numpy(array)


def _check_sparse_finite(x: SparseMatrix) -> None:
    invalid_entries = (~x.values.isfinite()).nonzero().flatten()
    if len(invalid_entries):
        entry = invalid_entries[0]
        raise _build_non_finite_error(x.pattern.row[entry], x.pattern.col[entry], x.values[entry])


def _check_dense_finite(x: Tensor) -> None:
    minimum, maximum = x.aminmax()  # unlike `isfinite`, it allocates no mask
    if minimum.isfinite() and maximum.isfinite():
        return
    node, column = (~x.isfinite()).nonzero()[0]
    raise _build_non_finite_error(node, column, x[node, column])


def _build_non_finite_error(node: Tensor, column: Tensor, value: Tensor) -> InputError:
    return InputError(f"Feature {column} of node {node} is {value}: not finite.")
