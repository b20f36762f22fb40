"""Growing many regression trees at once, level by level, from histograms of binned columns."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_DEPTH = 4
_LAST_WIDTH = 2 ** (_DEPTH - 1)  # the nodes in the last level of splits, of which one is not split
_MIN_BINS = 8
_MAX_BINS = 64
_MIN_BIN_ROWS = 6
_L2_PENALTY = 5.0
_NO_SPLIT = torch.finfo(torch.float32).max  # the threshold that sends every row to the left child


class BinnedColumns(NamedTuple):
    """F columns of n rows, each cut into B bins at its quantiles.

    Attributes:
        values: The columns [F, n].
        order: Each column's row indices [F, n], by ascending value.
        thresholds: The upper bound [F, B] of each bin.
        bin_starts: The index [F, B] in `order` at which each bin starts.
    """

    values: Tensor
    order: Tensor
    thresholds: Tensor
    bin_starts: Tensor

    @classmethod
    def from_rows(cls, x: Tensor) -> BinnedColumns:
        """Bin the columns of `x` [n, F]. A threshold is midway between two distinct values."""
        values = x.T.contiguous()
        sorted_values, order = values.sort(stable=True)
        row_count = len(x)
        bin_count = min(max(row_count // _MIN_BIN_ROWS, _MIN_BINS), _MAX_BINS, row_count)
        quantile_index = torch.arange(1, bin_count + 1) * row_count // bin_count - 1
        lower = sorted_values[:, quantile_index]
        bin_ends = torch.searchsorted(sorted_values, lower, right=True)
        upper = sorted_values.gather(1, bin_ends.clamp(max=row_count - 1))
        midpoints = lower / 2 + upper / 2
        thresholds = midpoints.where(midpoints < upper, lower)  # a midpoint may round up
        return cls(values, order.int(), thresholds, F.pad(bin_ends[:, :-1], (1, 0)))

    def sum_left_of_thresholds(self, row_values: Tensor, column_index: Tensor) -> Tensor:
        """Sum `row_values` [..., n] up to each threshold of each column, as [columns, B, ...]."""
        column_count = len(column_index)
        bin_count = self.thresholds.size(1)
        column_starts = row_values.size(-1) * torch.arange(column_count)
        offsets = self.bin_starts[column_index] + column_starts[:, None]
        rows = self.order.index_select(0, column_index).flatten()
        table = row_values.flatten(0, -2).T.contiguous()
        bin_sums = F.embedding_bag(rows, table, offsets.flatten().int(), mode="sum")
        # This product is a cumulative sum, and several times as fast as `cumsum`.
        triangle = bin_sums.new_ones(bin_count, bin_count).tril()
        left_sums = triangle @ bin_sums.view(column_count, bin_count, -1)
        return left_sums.unflatten(2, row_values.shape[:-1])


class Trees(NamedTuple):
    """T complete binary trees, with their S splits in level order, and L leaves.

    In a level of W nodes, the children of node i are the nodes i and i + W of the next level.

    Attributes:
        feature: The column [T, S] that each split reads.
        threshold: The largest value [T, S] that goes to the left child.
        leaf_values: The value [T, L] of each leaf.
    """

    feature: Tensor
    threshold: Tensor
    leaf_values: Tensor

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the trees as a `BoostedTreesLearner` stores them, with an even number of splits.

        Each tree loses one of its last splits that is unused, and that split's right leaf.
        """
        tree_count, split_count = self.feature.shape
        leaves = torch.arange(split_count + 1)
        paths = torch.zeros(len(leaves), split_count, dtype=torch.int8)
        for level in range(_DEPTH):
            width = 2**level
            goes_right = leaves // width % 2
            paths[leaves, width - 1 + leaves % width] = (1 - 2 * goes_right).to(paths.dtype)

        unused_node = self.threshold[:, -_LAST_WIDTH:].argmax(1, keepdim=True)
        split_index = leaves[:-1].expand(tree_count, -1)
        kept_splits = split_index[split_index != unused_node + _LAST_WIDTH - 1].view(tree_count, -1)
        leaf_index = leaves.expand(tree_count, -1)
        kept_leaves = leaf_index[leaf_index != unused_node + _LAST_WIDTH].view(tree_count, -1)
        return {
            "feature": self.feature.gather(1, kept_splits),
            "threshold": self.threshold.gather(1, kept_splits),
            "leaf_paths": paths[kept_leaves[:, :, None], kept_splits[:, None]],
            "leaf_values": self.leaf_values.gather(1, kept_leaves),
        }


def grow_trees(
    columns: BinnedColumns,
    column_index: Tensor,
    gradient: Tensor,
    hessian: Tensor,
    min_hessian: Tensor,
) -> tuple[Trees, Tensor]:
    """Grow T trees whose leaves are L2-penalised Newton steps (Chen and Guestrin 2016).

    Args:
        columns: The n rows.
        column_index: The columns that may be split.
        gradient: The gradient [T, n] of each tree's loss, which is 0 outside its training rows.
        hessian: The second derivative [T, n], likewise.
        min_hessian: The smallest sum [T] of `hessian` in a leaf.

    Returns:
        The trees, and their outputs [T, n].
    """
    derivatives = torch.stack([gradient, hessian])[:, None]
    node_mask = gradient.new_empty(2**_DEPTH, *gradient.shape)  # 1 where a row is in a node
    node_mask[0] = 1
    left_sums = columns.sum_left_of_thresholds(derivatives, column_index)
    features = []
    thresholds = []
    for level in range(1, _DEPTH + 1):
        column, bin_index, gain = _find_best_splits(left_sums, min_hessian)
        if level == _DEPTH:
            gain.scatter_(0, gain.argmin(0, keepdim=True), 0)
        feature = column_index[column]
        threshold = columns.thresholds[feature, bin_index].where(gain > 0, _NO_SPLIT)
        features.append(feature)
        thresholds.append(threshold)

        split_values = F.embedding(feature, columns.values)
        left_mask, right_mask = node_mask[: 2**level].chunk(2)
        torch.mul(split_values.gt_(threshold[:, :, None]), left_mask, out=right_mask)
        left_mask.sub_(right_mask)
        if level < _DEPTH:
            # A right child's sums are its parent's minus its sibling's.
            child_sums = columns.sum_left_of_thresholds(derivatives * left_mask, column_index)
            left_sums = torch.cat([child_sums, left_sums - child_sums], 3)

    leaf_gradient, leaf_hessian = torch.einsum("dtn,ltn->dtl", derivatives[:, 0], node_mask)
    leaf_values = -leaf_gradient / (leaf_hessian + _L2_PENALTY)
    trees = Trees(torch.cat(features).T, torch.cat(thresholds).T, leaf_values)
    return trees, torch.einsum("tl,ltn->tn", leaf_values, node_mask)


def _find_best_splits(left_sums: Tensor, min_hessian: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each node's best column and bin, and that split's reduction of the loss.

    `left_sums` [columns, B, 2, nodes, T] sums the gradient and the Hessian. Results are [nodes, T].
    """
    totals = left_sums[0, -1]
    left_gradient, left_hessian = left_sums.unbind(2)
    right_gradient, right_hessian = (totals - left_sums).unbind(2)
    gain = left_gradient.square().div_(left_hessian + _L2_PENALTY)
    gain.addcdiv_(right_gradient.square(), right_hessian + _L2_PENALTY)
    gain.mul_(left_hessian.minimum(right_hessian).gt_(min_hessian))

    best_gain, column = gain.amax(1).max(0)
    column_gain = gain.take_along_dim(column[None, None], 0)[0]
    unsplit_gain = totals[0].square() / (totals[1] + _L2_PENALTY)
    return column, column_gain.max(0).indices, best_gain - unsplit_gain
