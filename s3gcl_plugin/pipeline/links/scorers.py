"""Scorers of the node pairs of one graph, which also rank each node's non-adjacent targets."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from s3gcl_plugin.graph.operators import build_adjacency
from s3gcl_plugin.graph.selection import score_pairs
from s3gcl_plugin.pipeline.links.candidates import LinkGraph
from s3gcl_plugin.pipeline.links.ranker import Ranker
from s3gcl_plugin.pipeline.links.ranking import RECALL_CUTOFF, rank_candidates

_ELEMENT_CHUNK_SIZE = 2**22
_MIN_MATMUL_ROWS = 64


class Scorer(Protocol):
    """Scores links, higher for more probable ones."""

    def score_pairs(self, pairs: Tensor) -> Tensor:
        """Return the score [P] of each of `pairs` [2, P]."""

    def rank_targets(self, sources: Tensor) -> Iterable[Sequence[Tensor]]:
        """Yield batches of `sources` with their top `RECALL_CUTOFF` targets, on the CPU."""


@dataclass(frozen=True, eq=False)
class EmbeddingScorer:
    """Scores a pair by the dot product of its embeddings, or by a decoder.

    Attributes:
        z: The embeddings [N, D].
        known_edges: The edges [2, E] that the ranking excludes.
        decode: Maps the embeddings [P, D] of the two endpoints to scores [P].
    """

    z: Tensor
    known_edges: Tensor
    decode: Callable[[Tensor, Tensor], Tensor] | None = None

    def score_pairs(self, pairs: Tensor) -> Tensor:
        if self.decode is None:
            return score_pairs(self.z, pairs)
        source_z, target_z = self.z[pairs]
        return self.decode(source_z, target_z).flatten()

    def rank_targets(self, sources: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        num_nodes = len(self.z)
        adjacency = build_adjacency(self.known_edges, None, num_nodes, self_loops=True)
        if self.decode is None:
            batch_size = max(_ELEMENT_CHUNK_SIZE // num_nodes, _MIN_MATMUL_ROWS)
        else:
            batch_size = max(_ELEMENT_CHUNK_SIZE // self.z.numel(), 1)
        for nodes in sources.to(self.z.device).split(batch_size):
            scores = self._score_all_targets(nodes)
            excluded = adjacency[nodes].pattern
            scores[excluded.row, excluded.col] = -torch.inf
            targets = scores.topk(min(RECALL_CUTOFF, num_nodes)).indices
            yield nodes.cpu(), targets.cpu()

    def _score_all_targets(self, sources: Tensor) -> Tensor:
        if self.decode is None:
            return self.z[sources] @ self.z.T
        all_nodes = torch.arange(len(self.z), device=self.z.device)
        pairs = torch.cartesian_prod(sources, all_nodes).T
        return self.score_pairs(pairs).view(len(sources), -1)


@dataclass(frozen=True, eq=False)
class RankingScorer:
    """Scores a pair of `graph` by a fitted `ranker`, averaged over both directions."""

    graph: LinkGraph
    ranker: Ranker

    def score_pairs(self, pairs: Tensor) -> Tensor:
        directed_pairs = torch.cat([pairs, pairs.flip(0)], 1).cpu()
        logits = self.ranker(self.graph.compute_pair_features(directed_pairs))
        return logits.view(2, -1).mean(0).to(pairs.device)

    def rank_targets(self, sources: Tensor) -> Iterable[Sequence[Tensor]]:
        return rank_candidates(self.graph, self.ranker, sources, RECALL_CUTOFF)
