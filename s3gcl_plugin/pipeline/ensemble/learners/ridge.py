"""Ridge regression, on dense or sparse rows of any width."""

from collections.abc import Sequence
from itertools import islice
from typing import Self

import torch
from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.tensors.ridge import iterate_ridge
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

_L2_PENALTY = 0.3  # for centred rows of unit length
_MAX_STEPS = 40
_EARLY_STOPPING_STEPS = 4
_MIN_RELATIVE_GAIN = 1e-4


class RidgeLearner(BaseLearner):
    """Computes `x @ weight + bias`, where `x` may be sparse.

    Args:
        weight: The weights [F, C].
        bias: The bias [C].
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_tensors(weight=weight, bias=bias)

    @classmethod
    def fit(cls, x: Features, targets: FoldTargets) -> list[Self]:
        """Fit all folds at once by conjugate gradients, with out-of-fold early stopping.

        Early stopping acts as a stronger penalty, so one run covers a range of penalties. The
        stopping criterion ignores the scale of the outputs, which the meta-learner sets.
        """
        residuals = targets.values - targets.prior
        column_sums = x.T @ residuals.new_ones(len(x), 1)
        mean = column_sums[:, 0] / len(x)
        penalty = _L2_PENALTY * _compute_total_variance(x, mean)
        train_mask = targets.train_mask.expand_as(residuals).flatten(1).float()
        iterates = iterate_ridge(x, mean, residuals.flatten(1), train_mask, penalty)

        expected = targets.select_out_of_fold(residuals)
        best_score = -torch.inf
        best_step = 0
        best_weights = mean.new_zeros(len(mean), train_mask.size(1))
        for step, (weights, outputs) in enumerate(islice(iterates, _MAX_STEPS)):
            predicted = targets.select_out_of_fold(outputs.view(residuals.shape))
            score = float((predicted * expected).sum() / (predicted.norm() + 1e-30))
            if score > best_score + _MIN_RELATIVE_GAIN * abs(score):
                best_score = score
                best_step = step
                best_weights = weights
            elif step >= best_step + _EARLY_STOPPING_STEPS:
                break

        fold_weights = best_weights.chunk(targets.fold_count, 1)
        return [cls(weight.contiguous(), bias=-mean @ weight) for weight in fold_weights]

    @classmethod
    def average(cls, learners: Sequence[Self]) -> Self:
        weights = torch.stack([learner.weight for learner in learners])
        biases = torch.stack([learner.bias for learner in learners])
        return cls(weights.mean(0), biases.mean(0))

    def forward(self, x: Features) -> Tensor:
        return (x @ self.weight).float() + self.bias


def _compute_total_variance(x: Features, mean: Tensor) -> Tensor:
    """Return the sum of the variances of the columns of `x`, whose means are `mean`."""
    values = x.values if isinstance(x, SparseMatrix) else x
    mean_square = torch.linalg.vector_norm(values).square() / len(x)
    return (mean_square - mean.square().sum()).clamp(min=1e-6)
