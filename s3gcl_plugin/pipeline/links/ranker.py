"""The network that scores a candidate link from the pair's features."""

import math
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.methods.training.optimizers import Adam
from s3gcl_plugin.tensors.batching import map_batches
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.randomness import generator_for

_HIDDEN_CHANNELS = 32
_LEARNING_RATE = 0.03
_WEIGHT_DECAY = 1e-4
_POSITIVES_PER_STEP = 192
_NEGATIVES_PER_STEP = 768
_MIN_EXAMPLES = 20
_MIN_STEPS = 150
_MAX_STEPS = 800
_MAX_SCALING_NEGATIVES = 20_000
_MIN_STD = 1e-4  # a feature that varies less is ignored


class Ranker(nn.Module):
    """Maps pair features [..., F] to the log-odds [...] that the pair is a held-out edge.

    It is initialised to the mean of the features, which all increase with that probability, and
    stays so if there are too few examples. It is a small network because it scores over a hundred
    pairs for each node: gradient-boosted trees are slower at that, and no more accurate.
    """

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.hidden = Linear(num_features, _HIDDEN_CHANNELS)
        self.output = Linear(_HIDDEN_CHANNELS, 1)
        self.register_buffer("mean", torch.zeros(num_features))
        self.register_buffer("inverse_std", torch.ones(num_features))
        self.prior_correction = 0.0
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)

    @torch.no_grad()
    def forward(self, features: Tensor) -> Tensor:
        logits = map_batches(self._compute_logits, features.flatten(0, -2), _HIDDEN_CHANNELS)
        return logits.view(features.shape[:-1]) + self.prior_correction

    @torch.enable_grad()
    def fit(self, positives: Tensor, weights: Tensor, negatives: Tensor) -> Self:
        """Train on the features of `positives` [P, F], with `weights` [P], and of `negatives`."""
        if min(len(positives), len(negatives)) < _MIN_EXAMPLES:
            return self
        stride = len(negatives) // _MAX_SCALING_NEGATIVES + 1
        std, self.mean = torch.std_mean(torch.cat([positives, negatives[::stride]]), 0)
        self.inverse_std = std.reciprocal().where(std > _MIN_STD, 0)
        # The batches oversample the positives, and the correction restores their prior.
        prior_odds = len(positives) / len(negatives)
        self.prior_correction = math.log(prior_odds * _NEGATIVES_PER_STEP / _POSITIVES_PER_STEP)

        num_steps = min(max(len(positives) // 8, _MIN_STEPS), _MAX_STEPS)
        positive_index = weights.multinomial(
            num_steps * _POSITIVES_PER_STEP, replacement=True, generator=generator_for()
        ).view(num_steps, _POSITIVES_PER_STEP)
        negative_index = torch.randint(
            len(negatives), (num_steps, _NEGATIVES_PER_STEP), generator=generator_for()
        )
        is_positive = torch.arange(_POSITIVES_PER_STEP + _NEGATIVES_PER_STEP) < _POSITIVES_PER_STEP
        labels = is_positive.float()
        optimizer = Adam(self, _WEIGHT_DECAY, fused=True)
        for step in range(num_steps):
            positive_batch = positives.index_select(0, positive_index[step])
            negative_batch = negatives.index_select(0, negative_index[step])
            logits = self._compute_logits(torch.cat([positive_batch, negative_batch]))
            loss = F.binary_cross_entropy_with_logits(logits[:, 0], labels)
            optimizer.step(loss, _LEARNING_RATE * (1 - step / num_steps))
        return self

    def _compute_logits(self, features: Tensor) -> Tensor:
        standardized = (features - self.mean) * self.inverse_std
        residual = self.output(F.silu(self.hidden(standardized)))
        return standardized.mean(1, keepdim=True) + residual
