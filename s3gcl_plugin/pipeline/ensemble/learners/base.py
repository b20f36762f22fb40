"""The interface of a base learner."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

from torch import Tensor

from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.heads.stored import StoredModule
from s3gcl_plugin.tensors.sparse import Features


class BaseLearner(StoredModule, ABC):
    """A fitted function whose `forward` maps rows [N, F] to outputs [N, C]."""

    @classmethod
    @abstractmethod
    def fit(cls, x: Features, targets: FoldTargets) -> list[Self]:
        """Return one learner per fold, fitted on the rows of `x` [n, F] outside that fold."""

    @classmethod
    @abstractmethod
    def average(cls, learners: Sequence[Self]) -> Self:
        """Return a single learner that predicts the mean of the outputs of `learners`."""

    def compute_terms(self, x: Features, target: Target, prior: Tensor) -> list[Tensor]:
        """Return the terms [N, C] that the meta-learner weights: by default, the outputs."""
        return [self(x)]
