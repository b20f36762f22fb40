"""DeepWalk, as the matrix factorisation that its skip-gram training performs implicitly."""

import torch
from torch import Tensor

from s3gcl_plugin.graph.positives import structural_positives
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.tensors.sparse import Pattern, SparseMatrix


def sample_random_walks(
    edge_index: Tensor,
    edge_weight: Tensor | None,
    num_nodes: int,
    walks_per_node: int,
    walk_length: int,
) -> Tensor:
    """Return random walks [N, walks_per_node, walk_length], without their start nodes.

    A step follows an edge in proportion to its weight. A walk stays at an isolated node.
    """
    neighbors = structural_positives(edge_index, edge_weight, num_nodes, include_self=False)
    nodes = torch.arange(num_nodes, device=edge_index.device).repeat_interleave(walks_per_node)
    steps = []
    for _ in range(walk_length):
        nodes = neighbors.sample(nodes)
        steps.append(nodes)
    return torch.stack(steps, 1).view(num_nodes, walks_per_node, walk_length)


def compute_deepwalk_embedding(walks: Tensor, dim: int) -> Tensor:
    """Return an embedding [N, min(dim, N)] from the `walks` of :func:`sample_random_walks`.

    It is the truncated SVD of the positive pointwise mutual information (PMI) between a node and
    the nodes on its walks (Qiu et al. 2018). The walk length is thus the skip-gram's window.
    """
    num_nodes = len(walks)
    context = walks.flatten(1).sort().values
    nodes = torch.arange(num_nodes, device=walks.device)
    pair_keys = context + num_nodes * nodes[:, None]
    pair_keys, pair_counts = pair_keys.unique_consecutive(return_counts=True)
    row = pair_keys // num_nodes
    col = pair_keys % num_nodes
    visit_counts = torch.bincount(context.flatten(), minlength=num_nodes)
    probability_ratio = (num_nodes * pair_counts).float() / visit_counts[col]
    positive_pmi = probability_ratio.log_().clamp_(min=0)
    matrix = SparseMatrix(Pattern(row, col, (num_nodes, num_nodes)), positive_pmi)
    return matrix @ compute_singular_vectors(matrix, dim)
