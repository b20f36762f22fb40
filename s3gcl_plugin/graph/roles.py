"""Structural role features, which describe a node's position regardless of its community."""

import torch
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.propagation import (
    compute_connected_mean,
    compute_neighbor_max,
    diffuse_signals,
)
from s3gcl_plugin.graph.triangles import compute_clustering_coefficients
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

ROLE_COUNT = 37
"""The width of :func:`compute_roles`, for a graph with features and embeddings."""

_PAGERANK_DAMPING = 0.85
_PAGERANK_STEPS = 15
_DECIMALS = 3  # values that differ by rounding errors must have the same rank
_COLUMN_CHUNK_SIZE = 64


def compute_roles(graph: Graph, z: Tensor | None = None) -> Tensor:
    """Return role features [N, 6 B + 1], each with a standard normal distribution.

    A node has B ≤ 6 statistics: its degree, PageRank and clustering coefficient, the number of
    non-zero entries and the norm of its features, and the cosine of its embedding with its
    neighbours' mean. They are followed by their mean over one hop, their difference from it, their
    mean over two hops, their maxima and minima over one hop, and the neighbours' total degree.

    Args:
        graph: The graph. If it has no features, their statistics are omitted.
        z: The embeddings [N, D], or `None` to omit the cosine.
    """
    degree = graph.degree
    statistics = [
        degree.log1p(),
        _compute_pagerank(graph).log(),
        compute_clustering_coefficients(graph),
    ]
    if graph.has_features:
        statistics += _compute_row_sizes(graph.drop_rare_terms().x)
    if z is not None:
        statistics.append(_compute_neighbor_cosine(graph, z.detach()))

    own = torch.stack(statistics, 1).float()
    one_hop = graph.mean_operator @ own
    columns = [
        own,
        one_hop,
        own - one_hop,
        graph.mean_operator @ one_hop,
        compute_neighbor_max(graph, own),
        -compute_neighbor_max(graph, -own),
        (graph.adjacency @ degree[:, None]).log1p(),
    ]
    return _convert_to_normal_scores(torch.cat(columns, 1), reference_mask=degree > 0)


def _compute_pagerank(graph: Graph) -> Tensor:
    """Return PageRank [N], scaled to a mean of 1."""
    uniform = graph.degree.new_ones(graph.num_nodes, 1)
    transition = graph.mean_operator.T
    return diffuse_signals(transition, uniform, _PAGERANK_DAMPING, _PAGERANK_STEPS)[:, 0]


def _compute_row_sizes(x: Features) -> list[Tensor]:
    """Return the logarithms of each row's count of non-zero entries, and of its norm."""
    if isinstance(x, SparseMatrix):
        nonzero_counts = x.with_values((x.values != 0).float()).sum_rows()
        norms = x.with_values(x.values.square()).sum_rows().sqrt()
    else:
        nonzero_counts = torch.linalg.vector_norm(x, ord=0, dim=1)
        norms = torch.linalg.vector_norm(x, dim=1)
    finite_norms = norms.nan_to_num()  # the squares may overflow
    return [nonzero_counts.log1p(), finite_norms.log1p()]


def _compute_neighbor_cosine(graph: Graph, z: Tensor) -> Tensor:
    """Return the cosine [N] of each centred embedding with its neighbours' mean."""
    inner_products = z.new_zeros(3, len(z))
    for columns in z.split(_COLUMN_CHUNK_SIZE, 1):
        own = columns - compute_connected_mean(graph, columns)
        means = graph.mean_operator @ own
        pairs = (own, means), (own, own), (means, means)
        inner_products += torch.stack([torch.linalg.vecdot(*pair) for pair in pairs])
    cross_products, own_squares, mean_squares = inner_products
    return cross_products / (own_squares * mean_squares).sqrt().clamp(min=1e-12)


def _convert_to_normal_scores(x: Tensor, reference_mask: Tensor) -> Tensor:
    """Map each value of `x` [N, F] to a normal quantile, by its mid-rank in the reference rows."""
    scores = torch.empty_like(x)
    for index, column in enumerate(x.round(decimals=_DECIMALS).T):
        values, value_index = column.unique(return_inverse=True)
        counts = value_index[reference_mask].bincount(minlength=len(values))
        mid_ranks = counts.cumsum(0) - counts / 2
        quantiles = (mid_ranks + 0.5) / (counts.sum() + 1)
        scores[:, index] = torch.special.ndtri(quantiles)[value_index]
    return scores
