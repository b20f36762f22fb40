"""Recognising an adjacency matrix in Python, and converting it to edges."""

from typing import Any

import numpy as np

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.parsing.edges import Edges

_MAX_EDGE_LIST_WIDTH = 3  # two endpoints and a weight


def is_adjacency(edges: Any) -> bool:
    """Return whether the argument `edges` is sparse, or square and too wide for an edge list."""
    if _is_sparse(edges):
        return True
    return _is_square(edges) and len(edges) > _MAX_EDGE_LIST_WIDTH


def has_adjacency_pattern(matrix: Any) -> bool:
    """Return whether `matrix`, which could be features or an edge list, looks like an adjacency.

    It must be square and non-negative, with an off-diagonal entry. It must also have an empty
    diagonal, or else an off-diagonal zero, and a symmetric pattern or equal entries.
    """
    if not _is_square(matrix) or matrix.shape[0] <= 2:
        return False
    try:
        adjacency = _to_coo(matrix)
    except InputError:
        return False
    values = adjacency.data
    is_diagonal = adjacency.row == adjacency.col
    if is_diagonal.all() or (values < 0).any():
        return False
    if not is_diagonal.any():
        return True
    num_nodes = matrix.shape[0]
    if (~is_diagonal).sum() == num_nodes * (num_nodes - 1):
        return False
    pattern = adjacency.astype(bool)
    is_symmetric = not (pattern != pattern.T).nnz
    return bool(is_symmetric or (values == values[0]).all())


def read_adjacency(matrix: Any, num_nodes: int | None) -> Edges:
    """Return the non-zero entries of `matrix` as edges. If all are 1, there are no weights.

    Args:
        matrix: The adjacency, sparse or dense, from SciPy, NumPy or torch.
        num_nodes: The number of nodes, or None if only `matrix` gives it.
    """
    adjacency = _to_coo(matrix)
    row_count, column_count = adjacency.shape
    if row_count != column_count:
        raise InputError(
            f"An adjacency must be square, but edges has the shape {list(adjacency.shape)}. "
            "scikit-learn's cross-validation slices its rows, so there give the nodes as a data "
            "frame, and the edges as pairs of ids."
        )
    if num_nodes is not None and row_count != num_nodes:
        raise InputError(
            f"The adjacency has {row_count:,} rows, but there are {num_nodes:,} nodes."
        )
    edge_index = np.stack([adjacency.row, adjacency.col]).astype(np.int64)
    is_unweighted = (adjacency.data == 1).all()
    return edge_index, None if is_unweighted else adjacency.data


def _is_sparse(value: Any) -> bool:
    return hasattr(type(value), "tocoo") or _is_torch_sparse(value)


def _is_torch_sparse(value: Any) -> bool:
    return hasattr(type(value), "layout") and "sparse" in str(value.layout)


def _is_square(value: Any) -> bool:
    """Return whether `value` is a square array, tensor or sparse matrix. A data frame is not."""
    is_array = hasattr(value, "dtype") and not hasattr(value, "columns")
    shape: tuple[int, ...] = getattr(value, "shape", ())
    return is_array and len(shape) == 2 and shape[0] == shape[1]


def _to_coo(matrix: Any) -> Any:
    """Return a SciPy copy of `matrix`, with duplicate entries summed and no explicit zeros."""
    from scipy.sparse import coo_array  # slow to import, and most inputs don't need it

    if len(matrix.shape) != 2:
        raise InputError(f"An adjacency must be a matrix, but has the shape {list(matrix.shape)}.")
    try:
        if hasattr(matrix, "to_sparse_coo"):  # a tensor
            tensor = matrix.detach().cpu().to_sparse_coo().coalesce()
            entries = (tensor.values().double().numpy(), tuple(tensor.indices().numpy()))
            adjacency = coo_array(entries, shape=tuple(tensor.shape))
        else:
            adjacency = coo_array(matrix.astype(np.float64))
    except (TypeError, ValueError) as error:
        raise InputError(f"An adjacency must hold numbers ({error}).") from None
    adjacency.sum_duplicates()
    adjacency.eliminate_zeros()
    return adjacency
