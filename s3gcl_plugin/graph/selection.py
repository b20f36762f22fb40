"""Selection of node pairs by the dot product of their embeddings, with no N × N matrix.

A tensor of `pairs` or `edges` is [2, P], and lists each pair once, the smaller node first.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from s3gcl_plugin.graph.knn import (
    MAX_EXACT_ROWS,
    can_score_all_pairs,
    find_nearest_neighbors,
    iterate_score_blocks,
)

_PAIR_CHUNK_SIZE = 2**15


class _Candidates(NamedTuple):
    """Encoded non-edges, with each one's score and its best rank in an endpoint's kNN list."""

    keys: Tensor
    scores: Tensor
    ranks: Tensor


def encode_pairs(pairs: Tensor, num_nodes: int) -> Tensor:
    """Return one integer key for each pair, which does not depend on the order of its nodes."""
    return pairs.amin(0) * num_nodes + pairs.amax(0)


def score_pairs(z: Tensor, pairs: Tensor) -> Tensor:
    """Return the dot product of each pair's rows of `z` [N, D]."""
    chunks = pairs.split(_PAIR_CHUNK_SIZE, 1)
    return torch.cat([(z[source] * z[target]).sum(1) for source, target in chunks])


def compute_score_range(z: Tensor) -> tuple[float, float]:
    """Return the minimum and maximum score. On a large graph, the minimum is that of a sample."""
    stride = 1 if can_score_all_pairs(z) else math.ceil((len(z) / MAX_EXACT_ROWS) ** 2)
    min_score = min(block.min() for _, block in iterate_score_blocks(z[::stride], z))
    max_score = z.square().sum(1).max()
    return min_score.item(), max_score.item()


def select_worst_edges(z: Tensor, edges: Tensor, count: int) -> Tensor:
    """Return the `count` pairs of `edges` with the lowest scores."""
    scores = score_pairs(z, edges)
    return edges[:, scores.topk(count, largest=False).indices]


def select_best_non_edges(z: Tensor, edges: Tensor, count: int) -> Tensor:
    """Return the `count` pairs outside `edges` with the highest scores, in descending order.

    On a large graph they are selected among each node's approximate nearest neighbours.
    """
    if can_score_all_pairs(z):
        keys = _find_best_non_edges_exactly(z, edges, count)
    else:
        candidates = _find_candidates(z, edges, count, oversampling=2)
        keys = candidates.keys[candidates.scores.topk(count).indices]
    return _decode_pairs(keys, len(z))


def select_nearest_non_edges(z: Tensor, edges: Tensor, count: int) -> Tensor:
    """Return `count` pairs outside `edges`, ordered by their kNN rank and then by their score.

    Every node's nearest neighbour comes first, then its second nearest, and so on. Existing edges
    count towards the ranks. Unlike :func:`select_best_non_edges`, this distributes the pairs
    evenly over the nodes.
    """
    keys, scores, ranks = _find_candidates(z, edges, count)
    ranks[scores == 0] = len(z)  # a zero row's neighbours are arbitrary, so they come last
    score_order = scores.argsort(descending=True, stable=True)
    order = score_order[ranks[score_order].argsort(stable=True)]
    return _decode_pairs(keys[order[:count]], len(z))


def _find_best_non_edges_exactly(z: Tensor, edges: Tensor, count: int) -> Tensor:
    """Return the keys of the `count` best non-edges, by a running top-k over blocks of scores."""
    keys = edges.new_empty(0)
    scores = z.new_empty(0)
    nodes = torch.arange(len(z), device=z.device)
    for start, block in iterate_score_blocks(z, z):
        stop = start + len(block)
        is_lower_triangle = nodes <= nodes[start:stop, None]
        block.masked_fill_(is_lower_triangle, -torch.inf)
        source, target = edges[:, (edges[0] >= start) & (edges[0] < stop)]
        block[source - start, target] = -torch.inf

        is_full = count > 0 and len(scores) == count
        threshold = scores.min() if is_full else -torch.inf
        flat_index = (block.view(-1) > threshold).nonzero().flatten()
        keys = torch.cat([keys, flat_index + start * len(z)])
        scores = torch.cat([scores, block.take(flat_index)])
        scores, order = scores.topk(min(count, len(scores)))
        keys = keys[order]
    return keys


def _find_candidates(z: Tensor, edges: Tensor, count: int, oversampling: int = 1) -> _Candidates:
    """Return the non-edges of a kNN graph, doubling k until there are at least `count`."""
    num_nodes = len(z)
    edge_keys = encode_pairs(edges, num_nodes)
    k = 2 * oversampling * math.ceil(count / num_nodes) + 2
    while True:
        scores, neighbors = find_nearest_neighbors(z, k)
        nodes = torch.arange(num_nodes, device=z.device)[:, None].expand_as(neighbors)
        # Rank-major order, so that a pair's first occurrence has its best rank.
        pairs = torch.stack([nodes.T, neighbors.T])
        keys, order = encode_pairs(pairs, num_nodes).flatten().sort(stable=True)
        is_first_occurrence = keys.diff(prepend=keys[:1] - 1) > 0
        is_candidate = is_first_occurrence & ~torch.isin(keys, edge_keys)
        keys = keys[is_candidate]
        order = order[is_candidate]
        if len(keys) >= count or k >= num_nodes - 1:
            return _Candidates(keys, scores.T.flatten()[order], ranks=order // num_nodes)
        k *= 2


def _decode_pairs(keys: Tensor, num_nodes: int) -> Tensor:
    return torch.stack([keys // num_nodes, keys % num_nodes])
