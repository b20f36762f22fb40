"""The base learner whose input is already a prediction."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.tensors.sparse import Features


class IdentityLearner(BaseLearner):
    """Passes its input [N, C] to the meta-learner. It has no parameters."""

    @classmethod
    def fit(cls, x: Features, targets: FoldTargets) -> list[Self]:
        return [cls() for _ in range(targets.fold_count)]

    @classmethod
    def average(cls, learners: Sequence[Self]) -> Self:
        return learners[0]

    def forward(self, x: Tensor) -> Tensor:
        return x
