"""A node's row of the adjacency as its features: nodes with the same neighbours are alike.

That holds whether or not neighbours are alike (monophily; Altenburger and Ugander 2018).
"""

import torch
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import compute_inverse_sqrt
from s3gcl_plugin.graph.structure import expand_hashes
from s3gcl_plugin.tensors.linear import multiply_matrices
from s3gcl_plugin.tensors.sparse import SparseMatrix

MAX_ADJACENCY_RANK = 256
"""The rank of the adjacency embedding of all but large graphs."""

_MAX_EMBEDDING_ELEMENTS = 2**26
_MIN_RANK = 8
_POWER_ITERATIONS = 3
_MIN_RELATIVE_EIGENVALUE = 1e-5  # a smaller eigenvalue of an fp32 Gram matrix is rounding error


def build_adjacency_rows(graph: Graph) -> SparseMatrix:
    """Return A [N, N] with its columns scaled by degree^-1/4, and then its rows to unit length."""
    adjacency = graph.adjacency
    column_scales = compute_inverse_sqrt(graph.degree).sqrt()
    values = adjacency.values * column_scales[adjacency.pattern.col]
    row_scales = compute_inverse_sqrt(adjacency.with_values(values.square()).sum_rows())
    return adjacency.with_values(values * row_scales[adjacency.pattern.row])


def choose_adjacency_rank(num_nodes: int) -> int:
    """Return the rank of the adjacency embedding, which is lower above 262,144 nodes."""
    return min(max(_MAX_EMBEDDING_ELEMENTS // max(num_nodes, 1), _MIN_RANK), MAX_ADJACENCY_RANK)


def compute_adjacency_embedding(graph: Graph, rank: int) -> Tensor:
    """Return the adjacency rows [N, `rank`] in a basis of their leading right singular vectors.

    The subspace iteration starts from the hashes of the node ids, and takes the nearest orthonormal
    basis after each step. So the result does not depend on the order of the nodes, changes little
    as the graph grows, and a model that reads it need not store the basis.
    """
    rows = build_adjacency_rows(graph)
    columns = rows.T
    basis = expand_hashes(graph.id_hashes, rank).to(rows.device)
    for _ in range(_POWER_ITERATIONS):
        basis = rows @ basis
        basis = _orthonormalize(columns @ basis)
    return rows @ basis


def _orthonormalize(x: Tensor) -> Tensor:
    """Return X (XᵀX)^-1/2, the nearest matrix with orthonormal columns."""
    gram = (x.T @ x).double()
    eigenvalues, eigenvectors = torch.linalg.eigh(gram)
    is_significant = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues[-1]
    inverse_roots = compute_inverse_sqrt(eigenvalues * is_significant)
    whitening = (eigenvectors * inverse_roots) @ eigenvectors.T
    return multiply_matrices(x, whitening.float())
