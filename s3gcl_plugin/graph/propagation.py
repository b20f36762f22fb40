"""Message passing without parameters: means, maxima and diffusion."""

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import add_self_loops
from s3gcl_plugin.tensors.sparse import SparseMatrix

_DAMPING = 0.85
_STEPS = 10
_COLUMN_CHUNK_SIZE = 64
_KNN_WEIGHT = 0.75  # of a node's k edges together, where a typical edge has 1


def compute_hop_means(graph: Graph, x: Tensor, hops: int) -> list[Tensor]:
    """Return `x` [N, F], followed by its means over random walks of 1 to `hops` steps."""
    means = [x]
    for _ in range(hops):
        means.append(graph.mean_operator @ means[-1])
    return means


def compute_connected_mean(graph: Graph, x: Tensor) -> Tensor:
    """Return the mean [F] of `x` [N, F] over the nodes that have an edge, or 0 if none has."""
    is_connected = (graph.degree > 0).to(x.dtype)
    return F.normalize(is_connected, p=1, dim=0) @ x


def compute_neighbor_max(graph: Graph, x: Tensor) -> Tensor:
    """Return the maximum of `x` [N, F] over each node's neighbours, or an isolated node's row."""
    pattern = graph.mean_operator.pattern
    return F.embedding_bag(pattern.col, x, pattern.row_start[:-1], mode="max")


def diffuse_signals(operator: SparseMatrix, x: Tensor, damping: float, steps: int) -> Tensor:
    """Return h after `steps` of h ← `damping` × `operator` h + (1 - `damping`) x, from h = x.

    That is personalised PageRank by power iteration.
    """
    state = x
    for _ in range(steps):
        state = (operator @ state).lerp_(x, 1 - damping)
    return state


def diffuse_embeddings(graph: Graph, z: Tensor, knn_index: Tensor | None = None) -> Tensor:
    """Return the diffusion of `z` [N, D] by a random walk on `graph` with self-loops.

    The walk also follows light edges, in both directions, from each node to those in its row of
    `knn_index` [N, k]. They connect the small components of a sparse graph to similar nodes.
    """
    matrix = add_self_loops(graph.adjacency)
    if knn_index is not None:
        k = knn_index.size(1)
        source = torch.arange(len(z), device=z.device).repeat_interleave(k)
        target = knn_index.flatten()
        weights = matrix.values.new_full((2 * len(source),), _KNN_WEIGHT / max(k, 1))
        matrix = SparseMatrix.from_entries(
            torch.cat([matrix.pattern.row, source, target]),
            torch.cat([matrix.pattern.col, target, source]),
            torch.cat([matrix.values, weights]),
            matrix.shape,
        )
    transition = matrix.normalize_row_sums()
    chunks = [
        diffuse_signals(transition, columns.contiguous(), _DAMPING, _STEPS)
        for columns in z.split(_COLUMN_CHUNK_SIZE, 1)
    ]
    return torch.cat(chunks, 1)
