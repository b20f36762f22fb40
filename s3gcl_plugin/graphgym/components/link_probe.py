"""Link prediction: `probe.head` on a label-free method's embeddings, and any network's recall."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.models.head import GNNEdgeHead

from s3gcl_plugin.evaluation.logistic import fit_logistic_path
from s3gcl_plugin.graph.operators import build_mean_operator, simplify_edges
from s3gcl_plugin.graph.selection import encode_pairs
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.pipeline.links.candidates import LinkGraph
from s3gcl_plugin.pipeline.links.ranking import (
    RECALL_CUTOFF,
    HeldOutEdges,
    fit_ranker,
    generate_edge_folds,
)
from s3gcl_plugin.pipeline.links.scorers import EmbeddingScorer, RankingScorer, Scorer
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import use_seed

RECALL_METRIC = f"recall_at_{RECALL_CUTOFF}"
"""The metric's name in `stats.json`."""
_MAX_CALIBRATION_PAIRS = 4000
_CALIBRATION_PENALTY = 0.01


class LinkProbe:
    """The link head on a method's embeddings. It is refitted whenever they change.

    It is a logistic regression on a pair's score: the cosine similarity with `probe.head linear`,
    and the output of the learned ranker with `blend`.

    Args:
        train_graph: The training graph, with its labelled pairs.
        method: The method that embeds the nodes.
        embed_graph: Returns that method's embeddings of a graph.

    Attributes:
        scorer: The scorer of the graph that was last evaluated.
    """

    scorer: Scorer

    def __init__(
        self, train_graph: Data, method: Method, embed_graph: Callable[[Data], Tensor]
    ) -> None:
        self.train_graph = train_graph
        self.method = method
        self.embed_graph = embed_graph
        self._checksum: Tensor | None = None

    @torch.no_grad()
    def predict_split(self, graph: Data) -> tuple[Tensor, Tensor]:
        """Return the logits and the labels of the pairs of `graph.split`."""
        z = self.embed_graph(self.train_graph)
        checksum = z.sum(0)
        if self._checksum is None or not checksum.equal(self._checksum):
            if cfg.probe.head == "blend":
                self._fit_ranker(z)
            self._fit_calibration(z)
            self._checksum = checksum
        self.scorer = self._build_scorer(graph, self.embed_graph(graph))
        scores = self.scorer.score_pairs(graph[f"{graph.split}_edge_index"])
        logits = scores * self.slope + self.intercept
        return logits, graph[f"{graph.split}_edge_label"]

    def _fit_ranker(self, z: Tensor) -> None:
        """Fit the ranker to recover supervision edges, which the embeddings were not trained on."""
        num_nodes = len(z)
        supervision_edges = _get_positive_pairs(self.train_graph, "train")
        message_edges = get_known_edges(self.train_graph).cpu()
        edges = _deduplicate_edges(torch.cat([message_edges, supervision_edges], 1), num_nodes)
        edge_codes = encode_pairs(edges, num_nodes)
        is_supervision = torch.isin(edge_codes, encode_pairs(supervision_edges, num_nodes))
        supervision_index = is_supervision.nonzero()[:, 0]

        views = self._split_embeddings(z)
        node_mask = torch.ones(num_nodes, dtype=torch.bool)
        with use_seed(cfg.seed):
            folds = generate_edge_folds(edges, views, node_mask, supervision_index)
            self.ranker = fit_ranker(folds)

    def _fit_calibration(self, z: Tensor) -> None:
        """Fit the `slope` and the `intercept` that map a score to a logit."""
        stride = len(self.train_graph.train_edge_label) // _MAX_CALIBRATION_PAIRS + 1
        pairs = self.train_graph.train_edge_index[:, ::stride]
        labels = self.train_graph.train_edge_label[::stride].long()
        scores = self._build_scorer(self.train_graph, z).score_pairs(pairs)

        x = (scores - scores.mean())[:, None]
        targets = F.one_hot(labels, 2).float()
        weight, bias = next(fit_logistic_path(x, targets, x.T @ x, [_CALIBRATION_PENALTY]))
        self.slope = (weight[0, 1] - weight[0, 0]).abs()  # calibration must not reverse the ranking
        self.intercept = bias[1] - bias[0] - self.slope * scores.mean()

    def _build_scorer(self, graph: Data, z: Tensor) -> Scorer:
        num_nodes = len(z)
        known_edges = get_known_edges(graph)
        if cfg.probe.head == "blend":
            edges = _deduplicate_edges(known_edges, num_nodes)
            node_mask = torch.ones(num_nodes, dtype=torch.bool)
            link_graph = LinkGraph(edges, self._split_embeddings(z), node_mask)
            return RankingScorer(link_graph, self.ranker)

        mean_operator = build_mean_operator(graph.edge_index, graph.edge_weight, num_nodes)
        propagated = z
        for _ in range(self.method.hops):
            propagated = mean_operator @ propagated
            z = z + propagated
        return EmbeddingScorer(normalize_rows(z), known_edges)

    def _split_embeddings(self, z: Tensor) -> list[Tensor]:
        """Return each of the method's parts of `z` on the CPU, with rows of unit norm."""
        parts = z.cpu().split(list(self.method.parts), 1)
        return [normalize_rows(part) for part in parts]


@torch.no_grad()
def compute_link_metrics(network: Any, batch: Data) -> dict[str, float]:
    """Return the recall on a `batch` that `network` has just scored, if it can rank all nodes."""
    scorer = _get_network_scorer(network, batch) if "known_edge_index" in batch else None
    if scorer is None:
        return {}
    held_out_edges = HeldOutEdges(_get_positive_pairs(batch, batch.split), batch.num_nodes)
    ranking = scorer.rank_targets(held_out_edges.sources)
    return {RECALL_METRIC: held_out_edges.compute_recall(ranking)}


def get_known_edges(graph: Data) -> Tensor:
    """Return the edges before any transform, which may have added held-out ones by chance."""
    return graph.get("known_edge_index", graph.edge_index)


def _get_network_scorer(network: Any, batch: Data) -> Scorer | None:
    link_probe = getattr(network, "link_probe", None)
    if link_probe is not None:
        return link_probe.scorer
    head = getattr(network, "post_mp", None)
    if not isinstance(head, GNNEdgeHead):
        return None

    z = batch.x  # stock layers write their output to the batch
    known_edges = get_known_edges(batch)
    if cfg.model.edge_decoding == "dot":
        return EmbeddingScorer(z, known_edges)
    if cfg.model.edge_decoding != "concat":
        return EmbeddingScorer(normalize_rows(z), known_edges)
    if batch.split == "test":  # decoding all pairs is too slow for every validation epoch
        return EmbeddingScorer(z, known_edges, head.decode_module)
    return None


def _get_positive_pairs(graph: Data, split: str) -> Tensor:
    is_positive = graph[f"{split}_edge_label"] == 1
    return graph[f"{split}_edge_index"][:, is_positive].cpu()


def _deduplicate_edges(edge_index: Tensor, num_nodes: int) -> Tensor:
    """Return each undirected edge once, on the CPU, with the smaller node first."""
    edges, _ = simplify_edges(edge_index.cpu(), None, num_nodes)
    return edges[:, edges[0] < edges[1]]
