"""View weighting: a label-free test of whether edges or features better identify similar nodes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.knn import iterate_score_blocks
from s3gcl_plugin.graph.operators import build_adjacency
from s3gcl_plugin.methods.gsr.options import GSROptions
from s3gcl_plugin.methods.gsr.views import (
    GRAPH_FREE_VIEW,
    REWEIGHTED_VIEW,
    compute_leading_components,
)
from s3gcl_plugin.methods.scaling import scale_for_gcn
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import sample_permutation
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

_FEATURE_RANK = 32
_NEIGHBOR_COUNT = 10
_MAX_ANCHORS = 2048
_MIN_STANDARD_ERRORS = 3
_MAX_ADDED_EDGES_PER_NODE = 8
_MAX_ADD_RATIO = 2
_REWEIGHTED_VIEW_WEIGHT = 1 / 3  # a quarter of the total, as the other weights sum to 1


@dataclass(frozen=True)
class NeighborScores:
    """How well a node's held-out features are predicted by its neighbours.

    Attributes:
        edges: The score of its neighbours in the graph.
        features: The score of its nearest neighbours in feature space.
    """

    edges: float
    features: float

    def choose_add_ratio(self) -> float:
        """Return the features' fraction of the total score, or 0 unless both scores are positive.

        Features that are independent of the edges may cluster by something irrelevant.
        """
        if not self.features or not self.edges:
            return 0.0
        return self.features / (self.features + self.edges)

    def choose_max_add_ratio(self, edges_per_node: float) -> float:
        """Return the largest ratio that labels may select: 2, or less in a dense graph.

        There, so many edges would dilute each node's own features. So the limit is a number of
        edges for each node, or if more, the features' fraction of the total score.
        """
        feature_fraction = self.features / (self.features + self.edges) if self.features else 0.0
        density_limit = _MAX_ADDED_EDGES_PER_NODE / edges_per_node
        return max(feature_fraction, min(_MAX_ADD_RATIO, density_limit))

    def choose_view_weights(self, options: GSROptions) -> list[float]:
        """Give the graph-free view the weight `features / edges`, and at most 1.

        The other views, which all depend on the edges, share the remainder equally. Noise lowers
        the score `edges`, but affects the reweighted view little. So if that score is positive,
        this view gets an additional weight.
        """
        fixed_views = [None for _ in options.views] + list(options.fixed_views)
        view_count = len(fixed_views)
        graph_free_count = fixed_views.count(GRAPH_FREE_VIEW)
        if graph_free_count in (0, view_count) or self.edges == self.features == 0:
            return [1 / view_count] * view_count
        graph_free_total = self.features / max(self.features, self.edges)
        graph_free_weight = graph_free_total / graph_free_count
        other_weight = (1 - graph_free_total) / (view_count - graph_free_count)
        weights = [
            graph_free_weight if name == GRAPH_FREE_VIEW else other_weight for name in fixed_views
        ]
        if self.edges and REWEIGHTED_VIEW in fixed_views:
            weights[fixed_views.index(REWEIGHTED_VIEW)] += _REWEIGHTED_VIEW_WEIGHT
        return weights


def compute_neighbor_scores(graph: Graph) -> Tensor:
    """Return the two fields of :class:`NeighborScores`.

    Half of the columns are held out, as a proxy for labels. The feature neighbours are the nearest
    by the other half. A score is the mean cosine of a node's held-out half with its neighbours',
    or 0 unless that is significantly above chance. The halves then swap roles.
    """
    device = graph.x.device
    anchors = sample_permutation(graph.num_nodes, device)[:_MAX_ANCHORS]
    column_groups = _group_exclusive_columns(graph.x[anchors])
    group_count = int(column_groups[-1]) + 1
    if group_count == 1:
        return graph.weights.new_zeros(2)
    group_order = sample_permutation(group_count, device)
    first_half_mask = group_order[column_groups] % 2 == 0
    first_half = _embed_columns(graph.x, first_half_mask)
    second_half = _embed_columns(graph.x, ~first_half_mask)
    adjacency = build_adjacency(graph.edge_index, graph.edge_weight, graph.num_nodes)
    neighbor_mean = adjacency.normalize_row_sums()[anchors]

    scores = graph.weights.new_zeros(2, len(anchors))
    for observed, held_out in (first_half, second_half), (second_half, first_half):
        centered = held_out - held_out.mean(0)  # so that random neighbours score 0
        edge_prediction = neighbor_mean @ centered
        feature_prediction = centered[_find_feature_neighbors(observed, anchors)].mean(1)
        predictions = torch.stack([edge_prediction, feature_prediction])
        scores += (predictions * held_out[anchors]).sum(2) / 2
    deviation, mean = torch.std_mean(scores, 1)
    min_mean = _MIN_STANDARD_ERRORS * deviation / len(anchors) ** 0.5
    return mean.where(mean > min_mean, 0)


def _group_exclusive_columns(x: Features) -> Tensor:
    """Return a group index [F] that consecutive, mutually exclusive columns share.

    A one-hot code is such a group. Split between the halves, its columns would predict each other.
    """
    sparse = x if isinstance(x, SparseMatrix) else SparseMatrix.from_dense(x)
    pattern = sparse.pattern
    is_same_row = pattern.row[:-1] == pattern.row[1:]
    previous_column = pattern.col[:-1].where(is_same_row, -1)
    # For each column, the last earlier column that is non-zero in one of the same rows.
    last_conflicts = pattern.col.new_full((x.shape[1],), -1)
    last_conflicts.scatter_reduce_(0, pattern.col[1:], previous_column, "amax")

    groups = []
    group = 0
    group_start = 0
    for column, last_conflict in enumerate(last_conflicts.tolist()):
        if last_conflict >= group_start:
            group += 1
            group_start = column
        groups.append(group)
    return last_conflicts.new_tensor(groups)


def _embed_columns(x: Features, column_mask: Tensor) -> Tensor:
    """Return the leading components of some columns, as rows of unit length."""
    if isinstance(x, SparseMatrix):
        x = x.with_values(x.values * column_mask[x.pattern.col])
    else:
        x = x[:, column_mask]
    # Each half is scaled on its own, or the norm of the whole row would leak between the halves.
    scaled = scale_for_gcn(x, "balanced")
    return normalize_rows(compute_leading_components(scaled, _FEATURE_RANK))


def _find_feature_neighbors(z: Tensor, anchors: Tensor) -> Tensor:
    neighbor_count = min(_NEIGHBOR_COUNT, len(z) - 1)
    neighbors = []
    for start, scores in iterate_score_blocks(z[anchors], z):
        block_anchors = anchors[start : start + len(scores), None]
        scores.scatter_(1, block_anchors, -torch.inf)
        neighbors.append(scores.topk(neighbor_count).indices)
    return torch.cat(neighbors)
