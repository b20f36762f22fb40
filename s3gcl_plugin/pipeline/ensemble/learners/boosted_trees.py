"""Gradient-boosted trees as tensors, which run without a tree library and export to ONNX."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple, Self

import torch
from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.pipeline.ensemble.learners.boosting import LEARNING_RATE, grow_fold_trees
from s3gcl_plugin.tensors.batching import map_batches
from s3gcl_plugin.tensors.sparse import Features

_MAX_TREES = 1000  # latency is linear in the trees, and further folds add little accuracy
# Trees are evaluated in chunks that fit in the CPU cache. With few rows, a chunk has more trees.
_MIN_TREE_CHUNK_SIZE = 16
_TREE_ROW_CHUNK_SIZE = 2**15


class BoostedTreesLearner(BaseLearner):
    """A sum of T trees, each with up to S splits and L leaves.

    S is even, and a split's index is greater than its parent's.

    Args:
        feature: The column [T, S] that each split reads.
        threshold: The largest value [T, S] that goes to the left child.
        leaf_paths: [T, L, S]. 1 where the path to a leaf goes left at a split, -1 where it goes
            right, and 0 elsewhere.
        leaf_values: The value [T, L] of each leaf.
        output_weights: The weight [T, C] of each tree in each output.
    """

    feature: Tensor
    threshold: Tensor
    leaf_paths: Tensor
    leaf_values: Tensor
    output_weights: Tensor

    def __init__(
        self,
        feature: Tensor,
        threshold: Tensor,
        leaf_paths: Tensor,
        leaf_values: Tensor,
        output_weights: Tensor,
    ) -> None:
        super().__init__()
        self.register_tensors(
            feature=feature,
            threshold=threshold,
            leaf_paths=leaf_paths,
            leaf_values=leaf_values,
            output_weights=output_weights,
        )
        self._tables: _LookupTables | None = None  # many fits are averaged before they predict

    @classmethod
    def fit(cls, x: Features, targets: FoldTargets, base_rate: float = LEARNING_RATE) -> list[Self]:
        """Boost all folds at once, with out-of-fold early stopping."""
        return [cls(**tensors) for tensors in grow_fold_trees(x, targets, base_rate)]

    @classmethod
    def average(cls, learners: Sequence[Self]) -> Self:
        """Average as many of `learners` as fit within `_MAX_TREES`, and at least one."""
        learner_count = max(_MAX_TREES // learners[0].tree_count, 1)
        states = [learner.state_dict() for learner in learners[:learner_count]]
        tensors = {name: torch.cat([state[name] for state in states]) for name in states[0]}
        tensors["leaf_values"] /= len(states)
        return cls(**tensors)

    @property
    def tree_count(self) -> int:
        """The number of trees, T."""
        return len(self.leaf_values)

    def forward(self, x: Tensor) -> Tensor:
        if torch.compiler.is_exporting():
            # The operators that build the tables make a smaller file than the tables do.
            return self._sum_trees(self._build_tables(), x.T.float(), slice(None)).T

        if self._tables is None:
            self._tables = self._build_tables()
        tables = self._tables
        chunk_size = max(_MIN_TREE_CHUNK_SIZE, _TREE_ROW_CHUNK_SIZE // max(len(x), 1))
        starts = range(0, self.tree_count, chunk_size)
        chunks = [slice(start, start + chunk_size) for start in starts]

        def predict_batch(rows: Tensor) -> Tensor:
            columns = rows.T.to(self.threshold.dtype).contiguous()
            chunk_sums = (self._sum_trees(tables, columns, chunk) for chunk in chunks)
            return reduce(torch.add, chunk_sums).T

        return map_batches(predict_batch, x, self.feature[:chunk_size].numel())

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._tables = None  # they are rebuilt on the new device and with the new dtype
        return super()._apply(fn, recurse)

    def _sum_trees(self, tables: _LookupTables, columns: Tensor, trees: slice) -> Tensor:
        """Return the summed outputs [C, N] of `trees` for the transposed rows `columns` [F, N]."""
        feature = tables.feature[:, :, trees]
        split_inputs = columns.index_select(0, feature.flatten()).unflatten(0, feature.shape)
        goes_left = split_inputs.le_(tables.threshold[:, :, trees])
        upper_code, lower_code = torch.einsum("b,bhtn->htn", tables.bit_values, goes_left).int()
        subtree_index = (upper_code + tables.tree_offsets[trees]).flatten()
        leaf_index = tables.subtree_offsets.index_select(0, subtree_index)
        leaf_index.add_(lower_code.flatten())
        leaf_values = tables.leaf_values.index_select(0, leaf_index).view_as(lower_code)
        return torch.einsum("tc,tn->cn", self.output_weights[trees], leaf_values)

    def _build_tables(self) -> _LookupTables:
        device = self.leaf_paths.device
        upper_paths, lower_paths = self.leaf_paths.float().chunk(2, 2)
        tree_count, leaf_count, bit_count = upper_paths.shape
        code_count = 2**bit_count
        bit_values = 2 ** torch.arange(bit_count, device=device)
        codes = torch.arange(code_count, device=device)
        code_bits = (codes[:, None] // bit_values % 2).float()

        # The upper splits select one subtree, which is identified by its first leaf.
        subtree = _find_reachable_leaves(upper_paths, code_bits).argmax(2)
        is_same_subtree = (upper_paths[:, None] == upper_paths[:, :, None]).all(3)
        subtree_values = is_same_subtree * self.leaf_values[:, None]
        lower_reachable = _find_reachable_leaves(lower_paths, code_bits).to(subtree_values.dtype)

        tree_index = torch.arange(tree_count, device=device)[:, None]
        subtree_offsets = (tree_index * leaf_count + subtree) * code_count
        return _LookupTables(
            feature=self.feature.unflatten(1, (2, -1)).permute(2, 1, 0),
            threshold=self.threshold.unflatten(1, (2, -1)).permute(2, 1, 0)[..., None],
            bit_values=bit_values.to(self.threshold.dtype),
            tree_offsets=(tree_index * code_count).int(),
            subtree_offsets=subtree_offsets.int().flatten(),
            leaf_values=torch.einsum("tkl,tcl->tkc", subtree_values, lower_reachable).flatten(),
        )


class _LookupTables(NamedTuple):
    """Trees as two table lookups. Each half of a tree's splits gives a code, one bit per split.

    Attributes:
        feature: The columns [bits, 2, T] that the splits read.
        threshold: Their thresholds [bits, 2, T, 1].
        bit_values: The powers of two [bits].
        tree_offsets: Each tree's offset [T, 1] in `subtree_offsets`. The upper code is added.
        subtree_offsets: Each subtree's offset in `leaf_values`. The lower code is added.
        leaf_values: The leaf's value, for each tree, subtree and lower code.
    """

    feature: Tensor
    threshold: Tensor
    bit_values: Tensor
    tree_offsets: Tensor
    subtree_offsets: Tensor
    leaf_values: Tensor


def _find_reachable_leaves(paths: Tensor, code_bits: Tensor) -> Tensor:
    """Return [T, codes, L], with 1 where a code agrees with every split on a leaf's path."""
    # The product reaches a path's count of left branches only if the code takes all of those, and
    # goes left at none of its right branches.
    products = torch.einsum("tls,cs->tcl", paths, code_bits)
    left_counts = paths.relu().sum(2)
    return (products == left_counts[:, None]).float()
