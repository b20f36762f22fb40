"""Learning to rank candidate links on held-out edges, and measuring the recall."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.pipeline.links.candidates import LinkGraph
from s3gcl_plugin.pipeline.links.ranker import Ranker
from s3gcl_plugin.pipeline.links.sparse_rows import build_symmetric_matrix, gather_entries
from s3gcl_plugin.tensors.randomness import sample_permutation, use_seed

RECALL_CUTOFF = 20
"""The K of the reported recall@K."""
HELD_OUT_RATIO = 0.1
"""The fraction of the edges, or of the nodes, that one fold holds out."""
_MAX_SOURCES = 5000
_MIN_HELD_OUT_EDGES = 4000  # over all folds
_MAX_FOLDS = 6


class RankedTargets(NamedTuple):
    """`sources` [B], with `targets` and `scores` [B, K], best first. A target of -1 is padding."""

    sources: Tensor
    targets: Tensor
    scores: Tensor


class HeldOutEdges:
    """The edges that were held out of a graph.

    Args:
        edges: [2, H], each undirected edge once.
        num_nodes: The number of nodes of the graph.
        source_mask: The mask [N] of the nodes that may be among `sources`. The default is all.

    Attributes:
        degree: The number [N] of each node's held-out edges.
        sources: The nodes that have a held-out edge, or a fixed sample of them.
    """

    def __init__(self, edges: Tensor, num_nodes: int, source_mask: Tensor | None = None) -> None:
        self._adjacency = build_symmetric_matrix(edges.numpy(), num_nodes)
        self.degree = torch.from_numpy(np.diff(self._adjacency.indptr))
        is_source = self.degree > 0
        if source_mask is not None:
            is_source &= source_mask
        sources = is_source.nonzero().flatten()
        with use_seed(0):
            order = sample_permutation(len(sources), sources.device)
        self.sources = sources[order[:_MAX_SOURCES]]

    def get_hit_mask(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Return which of the `targets` [B, L] of `sources` are held-out edges."""
        adjacency = self._adjacency[sources.numpy()]
        entries = gather_entries(adjacency, np.arange(len(sources)), targets.clamp(min=0).numpy())
        return torch.from_numpy(entries > 0) & (targets >= 0)

    def compute_recall(self, batches: Iterable[Sequence[Tensor]]) -> float:
        """Return the mean recall of the nodes in `batches` of sources [B] and targets [B, K]."""
        recalls = []
        for sources, targets, *_ in batches:
            hit_counts = self.get_hit_mask(sources, targets).sum(1)
            recalls.append(hit_counts / self.degree[sources])
        return float(torch.cat(recalls).mean())


Fold = tuple[LinkGraph, HeldOutEdges]
"""An observed graph, and the edges that were held out of it."""


@torch.inference_mode(False)
def fit_ranker(folds: Iterable[Fold]) -> Ranker:
    """Fit a ranker on the candidates of one or more `folds`."""
    positives = []
    weights = []
    negatives = []
    for graph, held_out in folds:
        candidate_batches = graph.generate_candidates(held_out.sources, RECALL_CUTOFF)
        for sources, targets, features in candidate_batches:
            hit_mask = held_out.get_hit_mask(sources, targets)
            positives.append(features[hit_mask])
            negatives.append(features[~hit_mask & (targets >= 0)])
            # Recall is a mean over nodes, so a hub's many edges must not outweigh the others'.
            pair_weights = hit_mask / held_out.degree[sources, None]
            weights.append(pair_weights[hit_mask])
        ranker = Ranker(graph.num_pair_features)
        del graph  # free its memory before the next one is built
    if not positives:
        return ranker
    return ranker.fit(torch.cat(positives), torch.cat(weights), torch.cat(negatives))


def generate_edge_folds(
    edges: Tensor,
    views: Sequence[Tensor],
    target_mask: Tensor,
    eligible_index: Tensor | None = None,
) -> Iterator[Fold]:
    """Yield a fold that holds out a tenth of `edges` [2, E], or several folds of a small graph.

    Only the edges in `eligible_index` are held out. It must exclude any that trained the `views`.
    """
    num_edges = edges.size(1)
    if eligible_index is None:
        eligible_index = torch.arange(num_edges)
    order = sample_permutation(len(eligible_index), edges.device)
    fold_size = max(round(HELD_OUT_RATIO * num_edges), 1)
    fold_indices = eligible_index[order].split(fold_size)
    num_folds = _choose_num_folds(len(fold_indices[0]))
    for fold_index in fold_indices[:num_folds]:
        held_out_mask = edges.new_zeros(num_edges, dtype=torch.bool)
        held_out_mask[fold_index] = True
        held_out = HeldOutEdges(edges[:, held_out_mask], len(target_mask))
        yield LinkGraph(edges[:, ~held_out_mask], views, target_mask), held_out


def generate_node_folds(
    edges: Tensor, views: Sequence[Tensor], target_mask: Tensor
) -> Iterator[Fold]:
    """Yield folds that hold out all edges of a tenth of the nodes, to simulate cold-start nodes."""
    num_nodes = len(target_mask)
    node_folds = sample_permutation(num_nodes, edges.device) % round(1 / HELD_OUT_RATIO)
    for fold in range(_choose_num_folds(HELD_OUT_RATIO * edges.size(1))):
        cold_start_mask = node_folds == fold
        cold_endpoint_counts = cold_start_mask[edges].sum(0)
        observed_edges = edges[:, cold_endpoint_counts == 0]
        held_out = HeldOutEdges(edges[:, cold_endpoint_counts == 1], num_nodes, cold_start_mask)
        yield LinkGraph(observed_edges, views, target_mask & ~cold_start_mask), held_out


def rank_candidates(
    graph: LinkGraph,
    ranker: Ranker,
    sources: Tensor,
    top: int,
    cold_start_ranker: Ranker | None = None,
) -> Iterator[RankedTargets]:
    """Yield the `top` most probable targets of `sources`, in batches.

    `cold_start_ranker` replaces `ranker` for the sources that have no edge.
    """
    for nodes, targets, features in graph.generate_candidates(sources, top):
        logits = ranker(features)
        if cold_start_ranker is not None:
            is_isolated = graph.degree[nodes] == 0
            logits[is_isolated] = cold_start_ranker(features[is_isolated])
        logits.masked_fill_(targets < 0, -torch.inf)
        top_logits, top_index = logits.topk(min(top, targets.size(1)))
        yield RankedTargets(nodes, targets.gather(1, top_index), top_logits.sigmoid())


def _choose_num_folds(edges_per_fold: float) -> int:
    return min(math.ceil(_MIN_HELD_OUT_EDGES / max(edges_per_fold, 1)), _MAX_FOLDS)
