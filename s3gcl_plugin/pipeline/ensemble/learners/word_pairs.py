"""Ridge regression on hashed word pairs, which approximates a squared cosine kernel."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any, Self

import torch
from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.pipeline.ensemble.learners.ridge import RidgeLearner
from s3gcl_plugin.tensors.batching import map_batches, split_batches
from s3gcl_plugin.tensors.sparse import Features, Pattern, SparseMatrix

_BUCKET_COUNT = 2**19 - 1  # a prime
_MAX_WORDS = 32  # per row
_MAX_PAIRS = 1_500_000  # in all training rows
_TIE_BREAK = 4e-7  # a few float32 rounding errors


class WordPairLearner(BaseLearner):
    """A linear function of the pairwise products of each row's largest entries.

    Args:
        word_count: The number of entries of a row that are paired.
        bucket_to_row: Each hash bucket's row in the weights. Row 0 is zero, for unknown pairs.
        ridge: The regression on the products.
    """

    bucket_to_row: Tensor

    def __init__(self, word_count: int, bucket_to_row: Tensor, ridge: RidgeLearner) -> None:
        super().__init__()
        self.word_count = word_count
        self.register_tensors(bucket_to_row=bucket_to_row)
        self.ridge = ridge

    def get_config(self) -> dict[str, Any]:
        return {"word_count": self.word_count, "ridge": self.ridge}

    @classmethod
    def fit(cls, x: Features, targets: FoldTargets) -> list[Self]:
        """Fit on the word pairs that occur at least twice in `x`."""
        word_budget = max(math.isqrt(2 * _MAX_PAIRS // len(x)), 2)
        word_count = min(word_budget, _MAX_WORDS, x.shape[1])
        hashed = [hash_word_pairs(batch, word_count) for batch in split_batches(x, word_count**2)]
        buckets, products = map(torch.cat, zip(*hashed, strict=True))

        is_present = products > 0
        is_repeated = buckets[is_present].bincount(minlength=_BUCKET_COUNT) > 1
        bucket_to_row = is_repeated.cumsum(0) * is_repeated
        is_kept = is_repeated[buckets] & is_present
        row, pair = is_kept.nonzero().T.contiguous()
        column = bucket_to_row[buckets[row, pair]]
        shape = len(x), int(bucket_to_row.max()) + 1
        features = SparseMatrix(Pattern(row, column, shape), products[row, pair])

        ridges = RidgeLearner.fit(features, targets)
        return [cls(word_count, bucket_to_row.int(), ridge) for ridge in ridges]

    @classmethod
    def average(cls, learners: Sequence[Self]) -> Self:
        first = learners[0]  # all folds share the feature map
        ridge = RidgeLearner.average([learner.ridge for learner in learners])
        return cls(first.word_count, first.bucket_to_row, ridge)

    def forward(self, x: Features) -> Tensor:
        return map_batches(self._sum_pair_weights, x, self.word_count**2) + self.ridge.bias

    def _sum_pair_weights(self, x: Features) -> Tensor:
        buckets, products = hash_word_pairs(x, self.word_count)
        weight_rows = self.bucket_to_row[buckets].long()
        return torch.einsum("np,npc->nc", products, self.ridge.weight[weight_rows])


def hash_word_pairs(x: Features, word_count: int) -> tuple[Tensor, Tensor]:
    """Pair the `word_count` largest positive entries of each row of `x`.

    Returns:
        Each pair's hash bucket and the product of its two values, both [N, pairs].
    """
    if isinstance(x, SparseMatrix):
        values, columns = _pad_sparse_rows(x, word_count)
    else:
        values = x
        columns = torch.arange(x.shape[1], device=x.device).expand_as(x)

    # torch and onnxruntime order ties differently, so the lower column is ranked first.
    ranking_keys = values * (1 - _TIE_BREAK * columns.float())
    top_index = ranking_keys.topk(word_count).indices
    top_values = values.gather(1, top_index).relu()
    top_columns = columns.gather(1, top_index)

    pairs = list(combinations_with_replacement(range(word_count), 2))
    first, second = torch.tensor(pairs, device=values.device).T
    buckets = _hash_column_pair(top_columns[:, first], top_columns[:, second])
    products = top_values[:, first] * top_values[:, second]
    return buckets, products


def _hash_column_pair(first: Tensor, second: Tensor) -> Tensor:
    """Return a symmetric hash of two column indices. Saved models depend on its constants."""
    return ((first + 7919) * (second + 7919) * 31 + (first + second) * 104_729) % _BUCKET_COUNT


def _pad_sparse_rows(x: SparseMatrix, min_length: int) -> tuple[Tensor, Tensor]:
    """Return the values and the column indices of each row, zero-padded to a common length."""
    row = x.pattern.row
    row_start = x.pattern.row_start
    length = max([*row_start.diff().tolist(), min_length])
    index_in_row = torch.arange(len(row), device=row.device) - row_start[row]
    values = x.values.new_zeros(len(x), length).index_put_((row, index_in_row), x.values)
    columns = row.new_zeros(len(x), length).index_put_((row, index_in_row), x.pattern.col)
    return values, columns
