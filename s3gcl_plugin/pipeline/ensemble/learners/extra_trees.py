"""Extremely randomised trees (Geurts et al. 2006) as tensors, with one tree for all outputs."""

import math
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.tensors.batching import map_batches
from s3gcl_plugin.tensors.randomness import sample_uniform
from s3gcl_plugin.tensors.sparse import Features

_TREES_PER_FOLD = 24
_MAX_TREE_ROWS = 1024
_ROW_FRACTION = 0.8
_CANDIDATE_COUNT = 16  # random splits, of which a node takes the best
_MIN_LEAF_ROWS = 3
_MAX_DEPTH = 7
_SHRINKAGE = 5.0  # in rows
_PRIOR_WEIGHT = 0.1  # keeps the logarithm of a predicted probability finite


class ExtraTreesLearner(BaseLearner):
    """The mean of T complete binary trees, in which the children of node i are 2 i and 2 i + 1.

    Args:
        feature: The column [T, L] that each split reads. The root is node 1.
        threshold: The largest value [T, L] that goes to the left child.
        leaf_values: The mean label minus the prior [T, L, C] in each of the L leaves.
    """

    feature: Tensor
    threshold: Tensor
    leaf_values: Tensor

    def __init__(self, feature: Tensor, threshold: Tensor, leaf_values: Tensor) -> None:
        super().__init__()
        self.register_tensors(feature=feature, threshold=threshold, leaf_values=leaf_values)

    @classmethod
    def fit(cls, x: Features, targets: FoldTargets) -> list[Self]:
        """Grow each tree on a sample of its fold's training rows."""
        x = x.to_dense().contiguous()
        depth = _choose_depth(len(x))
        forests = []
        for fold in range(targets.fold_count):
            train_rows = targets.rows[targets.fold != fold]
            sample_size = min(math.ceil(_ROW_FRACTION * len(train_rows)), _MAX_TREE_ROWS)
            keys = _sample_uniform(_TREES_PER_FOLD, len(train_rows))
            rows = train_rows[keys.topk(sample_size, sorted=False).indices]
            residuals = targets.values[:, fold] - targets.prior
            tensors = _grow_trees(x, residuals, rows, depth)
            forests.append(cls(*tensors))
        return forests

    @classmethod
    def average(cls, learners: Sequence[Self]) -> Self:
        states = [learner.state_dict() for learner in learners]
        return cls(**{name: torch.cat([state[name] for state in states]) for name in states[0]})

    def forward(self, x: Tensor) -> Tensor:
        return map_batches(self._predict_batch, x, 4 * len(self.feature))

    def compute_terms(self, x: Features, target: Target, prior: Tensor) -> list[Tensor]:
        """Return the prediction on the link scale, so a weight of 1 reproduces it."""
        predicted = prior + (1 - _PRIOR_WEIGHT) * self(x)
        return [target.apply_link(predicted) - target.apply_link(prior)]

    def _predict_batch(self, x: Tensor) -> Tensor:
        tree_count, leaf_count = self.feature.shape
        columns = x.T.contiguous()
        node = torch.ones(tree_count, len(x), dtype=torch.long)
        for _ in range(leaf_count.bit_length() - 1):
            values = columns.gather(0, self.feature.gather(1, node))
            goes_right = values > self.threshold.gather(1, node)
            node = node.mul_(2).add_(goes_right)
        tree_offsets = leaf_count * (torch.arange(tree_count)[:, None] - 1)
        return F.embedding_bag((node + tree_offsets).T, self.leaf_values.flatten(0, 1), mode="mean")


def _choose_depth(row_count: int) -> int:
    return min(max(row_count.bit_length() - 3, 1), _MAX_DEPTH)


def _sample_uniform(*shape: int) -> Tensor:
    return sample_uniform(math.prod(shape), torch.device("cpu"), torch.float32).view(shape)


def _grow_trees(
    x: Tensor, residuals: Tensor, rows: Tensor, depth: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the arguments of an :class:`ExtraTreesLearner`, with a tree for each row of `rows`.

    A node's value moves from its parent's by less than their means differ, and the less the fewer
    rows the parent has. That is hierarchical shrinkage (Agarwal et al. 2022).
    """
    tree_count, sample_size = rows.shape
    table = F.pad(residuals, (0, 1), value=1.0)  # so the last entry of a sum is its row count
    sums = F.embedding_bag(rows, table, mode="sum")  # [nodes of this level in all trees, C + 1]
    values = _compute_means(sums)
    node = torch.arange(tree_count).repeat_interleave(sample_size)
    rows = rows.flatten()
    features = [rows.new_zeros(tree_count, 1)]
    thresholds = [x.new_zeros(tree_count, 1)]
    for _ in range(depth):
        feature, threshold, left_sums = _split_nodes(x, table, rows, node, sums)
        split_values = x.take(rows * x.size(1) + feature[node])
        node = 2 * node + (split_values > threshold[node])
        features.append(feature.view(tree_count, -1))
        thresholds.append(_center_thresholds(split_values, node, len(sums)).view(tree_count, -1))

        node, order = node.sort(stable=True)
        rows = rows[order]
        child_sums = torch.stack([left_sums, sums - left_sums], 1)
        step = _compute_means(child_sums) - _compute_means(sums)[:, None]
        row_counts = sums[:, None, -1:]
        values = (values[:, None] + step * row_counts / (row_counts + _SHRINKAGE)).flatten(0, 1)
        sums = child_sums.flatten(0, 1)
    return torch.cat(features, 1), torch.cat(thresholds, 1), values.unflatten(0, (tree_count, -1))


def _split_nodes(
    x: Tensor, table: Tensor, rows: Tensor, node: Tensor, sums: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each node's best random split: its column, its threshold and its left child's sums.

    `rows` is sorted by `node`. A threshold is midway between two random rows of its node.
    """
    row_counts = sums[:, -1].long()
    starts = row_counts.cumsum(0) - row_counts
    column_draws, *row_draws = _sample_uniform(3, _CANDIDATE_COUNT, len(sums))
    feature = (column_draws * x.size(1)).long()
    threshold = x.new_zeros(feature.shape)
    for draws in row_draws:
        index = (starts + (draws * row_counts).long()).clamp(max=len(rows) - 1)
        threshold += x[rows[index], feature] / 2

    row_features = F.embedding(node, feature.T.contiguous())  # [rows, candidates]
    row_thresholds = F.embedding(node, threshold.T.contiguous())
    split_values = x.index_select(0, rows).gather(1, row_features)
    left_masks = split_values.le_(row_thresholds).T.contiguous()
    candidate_sums = [
        F.embedding_bag(rows, table, starts, mode="sum", per_sample_weights=left_mask)
        for left_mask in left_masks
    ]
    left_sums = torch.stack(candidate_sums)
    left_counts = left_sums[..., -1]
    right_counts = sums[:, -1] - left_counts
    # The reduction of the squared error, up to a factor that all candidates of a node share.
    node_means = sums / sums[:, -1:].clamp(min=1)
    centered_sums = left_sums.addcmul(left_counts[..., None], node_means, value=-1)
    gain = torch.linalg.vecdot(centered_sums, centered_sums) / (left_counts * right_counts)
    is_valid = left_counts.minimum(right_counts) >= _MIN_LEAF_ROWS
    best_candidate = gain.where(is_valid, -1).max(0).indices
    best = (best_candidate, torch.arange(len(sums)))
    is_split = is_valid[best]
    threshold = threshold[best].where(is_split, torch.finfo(x.dtype).max)
    return feature[best], threshold, left_sums[best].where(is_split[:, None], sums)


def _center_thresholds(split_values: Tensor, child: Tensor, node_count: int) -> Tensor:
    """Return the midpoint between each node's two children, or a maximum if it is not split.

    A threshold that equalled a repeated value would misdirect that value after a slight shift.
    """
    signed_values = split_values.where((child & 1) == 0, -split_values)
    maxima = split_values.new_full((2 * node_count,), -torch.inf)
    maxima.scatter_reduce_(0, child, signed_values, "amax")
    left_max, negated_right_min = maxima.view(node_count, 2).T
    midpoints = left_max / 2 - negated_right_min / 2
    return midpoints.nan_to_num()


def _compute_means(sums: Tensor) -> Tensor:
    return sums[..., :-1] / sums[..., -1:].clamp(min=1)
