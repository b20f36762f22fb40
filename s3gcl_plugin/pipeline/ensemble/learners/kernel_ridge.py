"""Kernel ridge regression, approximated by random Fourier features."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.pipeline.ensemble.learners.ridge import RidgeLearner
from s3gcl_plugin.tensors.batching import map_batches
from s3gcl_plugin.tensors.columns import fit_z_scores
from s3gcl_plugin.tensors.randomness import sample_normal
from s3gcl_plugin.tensors.sparse import Features

_FREQUENCY_COUNT = 128
_MAX_Z_SCORE = 5.0


class KernelRidgeLearner(BaseLearner):
    """Ridge regression on standardised columns and their random Fourier features.

    It approximates the sum of a linear and a Gaussian kernel (Rahimi and Recht 2007), and stores no
    training row.

    Args:
        shift: The value [F] to subtract from each column.
        scale: The factor [F] that then gives each column unit variance.
        frequencies: The random frequencies [F, W].
        ridge: The regression on the F + 2 W expanded features.
    """

    shift: Tensor
    scale: Tensor
    frequencies: Tensor

    def __init__(
        self, shift: Tensor, scale: Tensor, frequencies: Tensor, ridge: RidgeLearner
    ) -> None:
        super().__init__()
        self.register_tensors(shift=shift, scale=scale, frequencies=frequencies)
        self.ridge = ridge

    def get_config(self) -> dict[str, Any]:
        return {"ridge": self.ridge}

    @classmethod
    def fit(cls, x: Features, targets: FoldTargets, frequency_scale: float = 1.0) -> list[Self]:
        """Fit on dense columns. `frequency_scale` is the inverse of the kernel's bandwidth."""
        assert isinstance(x, Tensor)
        shift, scale = fit_z_scores(x)
        frequencies = frequency_scale * sample_normal(x.shape[1], _FREQUENCY_COUNT, shift)
        features = _expand_features(x, shift, scale, frequencies)
        ridges = RidgeLearner.fit(features, targets)
        return [cls(shift, scale, frequencies, ridge) for ridge in ridges]

    @classmethod
    def average(cls, learners: Sequence[Self]) -> Self:
        first = learners[0]  # all folds share the feature map
        ridge = RidgeLearner.average([learner.ridge for learner in learners])
        return cls(first.shift, first.scale, first.frequencies, ridge)

    def forward(self, x: Tensor) -> Tensor:
        return map_batches(self._predict_batch, x, self.frequencies.size(1))

    def _predict_batch(self, x: Tensor) -> Tensor:
        features = _expand_features(x, self.shift, self.scale, self.frequencies)
        return self.ridge(features)


def _expand_features(x: Tensor, shift: Tensor, scale: Tensor, frequencies: Tensor) -> Tensor:
    """Return the standardised columns of `x`, followed by their random Fourier features."""
    z_scores = ((x - shift) * scale).clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE)
    linear = z_scores / x.size(1) ** 0.5
    phases = torch.einsum("nf,fw->nw", linear, frequencies)
    norm = frequencies.size(1) ** 0.5
    return torch.cat([linear, phases.cos() / norm, phases.sin() / norm], 1)
