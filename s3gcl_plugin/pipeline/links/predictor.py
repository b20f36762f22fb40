"""Predicting the missing links of a user's graph, and measuring their recall."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.pipeline.links.candidates import LinkGraph
from s3gcl_plugin.pipeline.links.paths import PathCounter
from s3gcl_plugin.pipeline.links.ranking import (
    HELD_OUT_RATIO,
    RECALL_CUTOFF,
    HeldOutEdges,
    RankedTargets,
    fit_ranker,
    generate_edge_folds,
    generate_node_folds,
    rank_candidates,
)
from s3gcl_plugin.pipeline.links.sparse_rows import select_top_columns
from s3gcl_plugin.progress import progress_logger
from s3gcl_plugin.tensors.randomness import sample_permutation, use_seed

_MIN_TEST_EDGES = 20


class Recalls(NamedTuple):
    """The recall@20 on held-out edges of the learned ranking and of two baselines.

    Attributes:
        nodes: The number of nodes that each recall is averaged over.
    """

    learned: float
    adamic_adar: float
    popularity: float
    nodes: int

    def __str__(self) -> str:
        return (
            f"Recall@{RECALL_CUTOFF} with a tenth of the edges held out, over {self.nodes:,} "
            f"nodes: {self.learned:.1%}. Adamic-Adar finds {self.adamic_adar:.1%}, and popularity "
            f"{self.popularity:.1%}."
        )


class LinkPredictor:
    """Learns to rank the missing links of a graph. The arguments are those of :class:`LinkGraph`.

    A tenth of the edges is held out of training. :meth:`predict` uses all edges.

    Attributes:
        ranker: The fitted ranker.
        recalls: The recalls on the held-out edges, or `None` if there are too few.
    """

    def __init__(self, edges: Tensor, views: Sequence[Tensor], target_mask: Tensor) -> None:
        self.edges = edges
        self.views = views
        self.target_mask = target_mask
        progress_logger.info("Learning to rank links.")
        num_test_edges = int(HELD_OUT_RATIO * edges.size(1))
        with use_seed(0):
            order = sample_permutation(edges.size(1), edges.device)
            test_edges = edges[:, order[:num_test_edges]]
            train_edges = edges[:, order[num_test_edges:]]
            self.ranker = fit_ranker(generate_edge_folds(train_edges, views, target_mask))
        self.recalls: Recalls | None = None
        if num_test_edges >= _MIN_TEST_EDGES:
            self.recalls = self._compute_recalls(train_edges, test_edges)

    def predict(self, sources: Tensor, top: int) -> Iterator[RankedTargets]:
        """Yield the `top` most probable targets of `sources`, in batches and in their order."""
        degree = self.edges.flatten().bincount(minlength=len(self.target_mask))
        cold_start_ranker = None
        if (degree[sources] == 0).any():
            progress_logger.info("Learning to rank links for cold-start nodes.")
            with use_seed(0):
                folds = generate_node_folds(self.edges, self.views, self.target_mask)
                cold_start_ranker = fit_ranker(folds)
        graph = LinkGraph(self.edges, self.views, self.target_mask)
        yield from rank_candidates(graph, self.ranker, sources, top, cold_start_ranker)

    def _compute_recalls(self, train_edges: Tensor, test_edges: Tensor) -> Recalls:
        progress_logger.info("Scoring the ranking on held-out edges.")
        graph = LinkGraph(train_edges, self.views, self.target_mask)
        held_out = HeldOutEdges(test_edges, len(self.target_mask))
        sources = held_out.sources
        learned_batches = rank_candidates(graph, self.ranker, sources, RECALL_CUTOFF)
        adamic_adar_batches = _rank_by_adamic_adar(graph.paths, sources)
        popular_targets = graph.select_popular_targets(sources, RECALL_CUTOFF)
        return Recalls(
            learned=held_out.compute_recall(learned_batches),
            adamic_adar=held_out.compute_recall(adamic_adar_batches),
            popularity=held_out.compute_recall([(sources, popular_targets)]),
            nodes=len(sources),
        )


def _rank_by_adamic_adar(paths: PathCounter, sources: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    # The fan-out is not limited here, so a row may hold all neighbours of the largest hub.
    max_degree = int(paths.degree.max())
    for batch in paths.split_batches(sources.numpy(), extra_row_size=max_degree):
        scores = paths.compute_adamic_adar(batch)
        neighbor_scores = scores.multiply(paths.adjacency[batch])
        scores = scores - neighbor_scores
        entry_sources = batch.repeat(np.diff(scores.indptr))
        scores.data[scores.indices == entry_sources] = 0
        scores.eliminate_zeros()
        targets = select_top_columns(scores, RECALL_CUTOFF)
        yield torch.from_numpy(batch), torch.from_numpy(targets)
