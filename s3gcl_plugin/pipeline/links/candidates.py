"""The candidate targets of each node, and the features of each pair."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.graph.index import score_candidates
from s3gcl_plugin.graph.knn import build_search
from s3gcl_plugin.graph.operators import normalize_symmetric
from s3gcl_plugin.pipeline.links.paths import PathCounter, PathScores
from s3gcl_plugin.pipeline.links.sparse_rows import gather_entries, select_top_columns
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import sample_normal, use_seed
from s3gcl_plugin.tensors.sparse import SparseMatrix

_MIN_CANDIDATES = 40  # by resource allocation; twice as many by three-hop paths and by similarity
_MIN_POPULAR_CANDIDATES = 20
_ENTRIES_PER_CANDIDATE = 40  # an allowance for the pair features in a batch's size
_NUM_STRUCTURAL_FEATURES = 12  # six path scores, and three statistics of each endpoint
_NUM_FEATURES_PER_VIEW = 4  # the similarities of the endpoints' raw and smoothed rows
_POSITIONAL_CHANNELS = 64
_POSITIONAL_STEPS = 4
_POSITIONAL_WEIGHT = 0.5  # the encoding is noisy, and would dominate the nearest-neighbour search


class Candidates(NamedTuple):
    """`sources` [B], their `targets` [B, L] padded with -1, and the pairs' `features` [B, L, F]."""

    sources: Tensor
    targets: Tensor
    features: Tensor


class LinkGraph:
    """The observed graph, from which candidate links and their features are computed.

    Args:
        edges: [2, E], each undirected edge once.
        views: Any number of node representations [N, D], with rows of unit length.
        target_mask: The mask [N] of the nodes that may be a link's target.

    Attributes:
        representations: The raw and the smoothed rows of each view, and of a positional encoding.
        node_statistics: [N, 3]. A node's log degree, its neighbours' mean log degree, and its
            clustering coefficient.
        num_pair_features: The number of features of a pair.
    """

    def __init__(self, edges: Tensor, views: Sequence[Tensor], target_mask: Tensor) -> None:
        self.target_mask = target_mask
        self.paths = PathCounter(edges.numpy(), len(target_mask))
        self.degree = torch.from_numpy(self.paths.degree)
        self.node_statistics = _compute_node_statistics(self.paths)

        adjacency = normalize_symmetric(SparseMatrix.from_scipy(self.paths.adjacency))
        views = [*views, _compute_positional_encoding(adjacency)]
        self.representations = [(view, _smooth_rows(view, adjacency)) for view in views]
        self.num_pair_features = _NUM_STRUCTURAL_FEATURES + _NUM_FEATURES_PER_VIEW * len(views)

        nodes_by_degree = self.degree.argsort(descending=True, stable=True)
        self._targets_by_degree = nodes_by_degree[target_mask[nodes_by_degree]]

    def generate_candidates(self, sources: Tensor, top: int) -> Iterator[Candidates]:
        """Yield `sources` in batches, each with at least `top` targets if the graph has as many.

        No target is the source itself, or one of its neighbours.
        """
        if not len(sources):
            return
        count = max(_MIN_CANDIDATES, top)
        target_index = self.target_mask.nonzero().flatten()
        search = build_search(self._build_search_vectors(target_index), 2 * count, len(sources))
        for batch in self.paths.split_batches(sources.numpy(), _ENTRIES_PER_CANDIDATE * count):
            nodes = torch.from_numpy(batch)
            path_scores = self.paths.compute_scores(batch)
            _, nearest_index = search(self._build_search_vectors(nodes))
            candidate_lists = [
                torch.from_numpy(select_top_columns(path_scores.resource_allocation, count)),
                torch.from_numpy(select_top_columns(path_scores.three_hop, 2 * count)),
                target_index[nearest_index],
                self.select_popular_targets(nodes, max(_MIN_POPULAR_CANDIDATES, top)),
            ]
            targets = self._deduplicate_targets(nodes, torch.cat(candidate_lists, 1))
            score_rows = np.arange(len(batch))
            features = self._compute_features(nodes, targets.clamp(min=0), path_scores, score_rows)
            yield Candidates(nodes, targets, features)

    def compute_pair_features(self, pairs: Tensor) -> Tensor:
        """Return the features [P, F] of any `pairs` [2, P] of a source and a target."""
        order = pairs[0].argsort(stable=True)
        sources, targets = pairs[:, order].contiguous()
        feature_batches = []
        start = 0
        for batch in self.paths.split_batches(sources.unique().numpy()):
            stop = int(torch.searchsorted(sources, int(batch[-1]), right=True))
            batch_sources = sources[start:stop]
            batch_targets = targets[start:stop, None]
            path_scores = self.paths.compute_scores(batch)
            score_rows = batch.searchsorted(batch_sources.numpy())
            features = self._compute_features(batch_sources, batch_targets, path_scores, score_rows)
            feature_batches.append(features[:, 0])
            start = stop
        return torch.cat(feature_batches)[order.argsort()]

    def select_popular_targets(self, sources: Tensor, count: int) -> Tensor:
        """Return each source's valid targets [B, count] of highest degree, padded with -1."""
        num_targets = len(self._targets_by_degree)
        count = min(count, num_targets)
        selected = torch.full((len(sources), count), -1)
        incomplete_rows = torch.arange(len(sources))
        depth = count
        while len(incomplete_rows):  # a hub may be adjacent to most of the popular nodes
            depth *= 2
            targets = self._targets_by_degree[:depth].expand(len(incomplete_rows), -1)
            targets = targets.where(self._get_valid_mask(sources[incomplete_rows], targets), -1)
            padding_last = (targets < 0).byte().argsort(stable=True)
            selected[incomplete_rows] = targets.gather(1, padding_last[:, :count])
            if depth >= num_targets:
                break
            incomplete_rows = incomplete_rows[selected[incomplete_rows, -1] < 0]
        return selected

    def _build_search_vectors(self, nodes: Tensor) -> Tensor:
        *views, positional = (rows.index_select(0, nodes) for _, rows in self.representations)
        return torch.cat([*views, positional.mul_(_POSITIONAL_WEIGHT)], 1)

    def _get_valid_mask(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Return which `targets` [B, L] are allowed, and are not the source or adjacent to it."""
        adjacency = self.paths.adjacency[sources.numpy()]
        entries = gather_entries(adjacency, np.arange(len(sources)), targets.clamp(min=0).numpy())
        is_adjacent = torch.from_numpy(entries > 0)
        is_allowed = (targets >= 0) & self.target_mask[targets]
        return is_allowed & (targets != sources[:, None]) & ~is_adjacent

    def _deduplicate_targets(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Keep each valid target once, and move the padding to the end of each row."""
        targets = _sort_rows(targets)
        is_first = targets.diff(prepend=targets[:, :1] - 1) > 0
        targets = targets.where(is_first & self._get_valid_mask(sources, targets), -1)
        target_counts = (targets >= 0).sum(1)
        width = max(int(target_counts.max()), 1)
        return _sort_rows(targets).flip(1)[:, :width].contiguous()

    def _compute_features(
        self, sources: Tensor, targets: Tensor, path_scores: PathScores, score_rows: np.ndarray
    ) -> Tensor:
        """Return the features [B, L, F]. `score_rows` [B] index `path_scores` for `sources`."""
        common_neighbors, resource_allocation, clustering, three_hop = (
            torch.from_numpy(gather_entries(matrix, score_rows, targets.numpy()))
            for matrix in path_scores
        )
        degree_product = self.degree[sources, None] * self.degree[targets]
        mean_degree = degree_product.clamp(min=1).sqrt()
        # Each factor brings typical scores near 1, where `log1p` stops being linear.
        scaled_scores = [
            common_neighbors,
            10 * common_neighbors / mean_degree,
            100 * resource_allocation,
            10 * clustering,
            10 * three_hop,
            1000 * three_hop / mean_degree,
        ]
        target_statistics = self.node_statistics[targets].mT
        source_statistics = self.node_statistics[sources, :, None].expand_as(target_statistics)
        features = [torch.stack(scaled_scores, 1).log1p_(), target_statistics, source_statistics]
        for raw_and_smoothed in self.representations:
            queries = torch.stack([rows.index_select(0, sources) for rows in raw_and_smoothed], 1)
            features += [score_candidates(queries, rows, targets) for rows in raw_and_smoothed]
        return torch.cat(features, 1).mT.contiguous()


def _sort_rows(matrix: Tensor) -> Tensor:
    return torch.from_numpy(np.sort(matrix.numpy()))  # torch's sort also computes the permutation


def _compute_node_statistics(paths: PathCounter) -> Tensor:
    log_degree = np.log1p(paths.degree)
    neighbor_log_degree = paths.adjacency @ log_degree / paths.degree.clip(min=1)
    statistics = np.stack([log_degree, neighbor_log_degree, paths.clustering_coefficient], 1)
    return torch.from_numpy(statistics)


def _smooth_rows(rows: Tensor, adjacency: SparseMatrix) -> Tensor:
    one_hop = adjacency @ rows
    two_hop = adjacency @ one_hop
    return normalize_rows(two_hop.add_(one_hop).add_(rows))


def _compute_positional_encoding(adjacency: SparseMatrix) -> Tensor:
    """Return a random projection of lazy random walks, which reach further than the paths."""
    with use_seed(0):
        rows = sample_normal(len(adjacency), _POSITIONAL_CHANNELS, like=adjacency.values)
    for _ in range(_POSITIONAL_STEPS):
        rows = (adjacency @ rows).add_(rows)
    return normalize_rows(adjacency @ rows)
