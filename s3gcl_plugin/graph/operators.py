"""A graph's adjacency as a sparse operator. All are differentiable in the edge weights."""

import torch
from torch import Tensor

from s3gcl_plugin.tensors.sorting import argsort_indices
from s3gcl_plugin.tensors.sparse import Pattern, SparseMatrix


def simplify_edges(
    edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int
) -> tuple[Tensor, Tensor | None]:
    """Return each edge once in each direction, sorted, and without self-loops.

    A pair that is listed several times, in either direction, keeps its largest weight.
    """
    edge_index = edge_index.long()
    if _is_simple(edge_index, edge_weight, num_nodes):
        return edge_index, edge_weight

    non_loop_index = (edge_index[0] != edge_index[1]).nonzero().flatten()
    edge_index = edge_index[:, non_loop_index]
    row, col = torch.cat([edge_index, edge_index.flip(0)], 1)
    column_order = argsort_indices(col)
    order = column_order[argsort_indices(row[column_order])]
    sorted_keys = (row * num_nodes + col)[order]
    keys, inverse = sorted_keys.unique_consecutive(return_inverse=True)
    edge_index = torch.stack([keys // num_nodes, keys % num_nodes])
    if edge_weight is None:
        return edge_index, None

    sorted_weights = edge_weight[non_loop_index].repeat(2)[order]
    # The backward pass splits the gradient with an initial value that equals the maximum.
    initial = sorted_weights.new_full((len(keys),), -1)
    max_weights = initial.scatter_reduce(0, inverse, sorted_weights, "amax", include_self=False)
    return edge_index, max_weights


def _is_simple(edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int) -> bool:
    """Return whether :func:`simplify_edges` would return the same edges."""
    row, col = edge_index
    if (row == col).any():
        return False
    keys = row * num_nodes + col
    if (keys.diff() <= 0).any():
        return False
    transpose_order = argsort_indices(col)
    is_symmetric = col[transpose_order].equal(row) and row[transpose_order].equal(col)
    if not is_symmetric:
        return False
    return edge_weight is None or edge_weight[transpose_order].equal(edge_weight)


def compute_median_weight(edge_weight: Tensor) -> float:
    """Return the median of the positive weights, or 1 if there is none."""
    positive_weights = edge_weight[edge_weight > 0]
    return float(positive_weights.median()) if len(positive_weights) else 1.0


def build_adjacency(
    edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int, self_loops: bool = False
) -> SparseMatrix:
    """Return the symmetric matrix A of :func:`simplify_edges`, or A + I with `self_loops`."""
    edge_index, edge_weight = simplify_edges(edge_index, edge_weight, num_nodes)
    row, col = edge_index.contiguous()
    if edge_weight is None:
        edge_weight = torch.ones_like(row, dtype=torch.float32)
    matrix = SparseMatrix(Pattern(row, col, (num_nodes, num_nodes)), edge_weight)
    return add_self_loops(matrix) if self_loops else matrix


def add_self_loops(matrix: SparseMatrix, nodes: Tensor | None = None) -> SparseMatrix:
    """Return `matrix` with 1 added to its diagonal at `nodes`, or at every node."""
    if nodes is None:
        nodes = torch.arange(len(matrix), device=matrix.device)
    if len(nodes) == 0:
        return matrix
    row = torch.cat([matrix.pattern.row, nodes])
    col = torch.cat([matrix.pattern.col, nodes])
    values = torch.cat([matrix.values, matrix.values.new_ones(len(nodes))])
    return SparseMatrix.from_entries(row, col, values, matrix.shape)


def compute_inverse_sqrt(degree: Tensor) -> Tensor:
    """Return `degree` to the power -1/2. Where it is 0, the result and its gradient are 0."""
    return degree.where(degree > 0, torch.inf).rsqrt()


def normalize_symmetric(matrix: SparseMatrix) -> SparseMatrix:
    """Return D^-1/2 A D^-1/2. An isolated node's row is zero."""
    scale = compute_inverse_sqrt(matrix.sum_rows())
    values = scale[matrix.pattern.row] * matrix.values * scale[matrix.pattern.col]
    return matrix.with_values(values)


def build_mean_operator(
    edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int
) -> SparseMatrix:
    """Return D^-1 A, which averages each node's neighbours. An isolated node gets a self-loop."""
    matrix = build_adjacency(edge_index, edge_weight, num_nodes)
    isolated_nodes = (matrix.sum_rows() == 0).nonzero().flatten()
    return add_self_loops(matrix, isolated_nodes).normalize_row_sums()
