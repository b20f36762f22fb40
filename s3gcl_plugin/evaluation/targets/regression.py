"""The target of a regression."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.evaluation.metrics import compute_confusion_matrix, compute_regression_metrics
from s3gcl_plugin.evaluation.targets.base import Target

_CONFUSION_BIN_COUNT = 5


@dataclass(frozen=True)
class RegressionTarget(Target):
    """`y` is each node's value, or NaN if missing. The one output is (y - `center`) / `scale`.

    Attributes:
        center: The mean of the training labels.
        scale: Their standard deviation.
        limit: Encoded labels are clamped to ±`limit`, which bounds the influence of an outlier.
        is_non_negative: Whether predictions are clamped to be non-negative.
    """

    center: float
    scale: float
    limit: float = math.inf
    is_non_negative: bool = False
    name: str = ""

    classes = None
    width = 1
    metric = "r2"

    def __post_init__(self) -> None:
        if not (math.isfinite(self.center) and 0 < self.scale < math.inf and self.limit > 0):
            raise ValueError(
                "center must be finite, scale finite and positive, and limit positive, "
                f"but they are {self.center}, {self.scale} and {self.limit}"
            )

    @classmethod
    def fit(cls, y: Tensor, name: str = "") -> RegressionTarget:
        """Return the target whose outputs have zero mean and unit variance on `y`."""
        labels = y[~y.isnan()].double()
        magnitude = float(labels.abs().max()) or 1.0  # squares of unscaled labels may overflow
        relative_std, relative_mean = torch.std_mean(labels / magnitude, correction=0)
        center = magnitude * float(relative_mean)
        scale = magnitude * float(relative_std) or 1.0
        max_z_score = float((labels - center).abs().max()) / scale
        is_non_negative = bool((labels >= 0).all())
        return cls(center, scale, math.ceil(max_z_score) + 1, is_non_negative, name)

    def get_labelled_mask(self, y: Tensor) -> Tensor:
        return ~y.isnan()

    def mask_labels(self, y: Tensor, mask: Tensor) -> Tensor:
        return y.masked_fill(mask, torch.nan)

    def encode(self, y: Tensor) -> Tensor:
        z_scores = (y.double() - self.center) / self.scale
        clamped = z_scores.clamp(-self.limit, self.limit)
        return clamped.nan_to_num().float()[:, None]

    def apply_inverse_link(self, outputs: Tensor) -> Tensor:
        return outputs

    def apply_link(self, expected: Tensor) -> Tensor:
        return expected

    def compute_loss(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        return (outputs - encoded).square().sum(dtype=torch.float64) / 2

    def compute_hessian(self, expected: Tensor) -> tuple[Tensor, Tensor]:
        return torch.ones_like(expected), torch.zeros_like(expected)

    def decode(self, outputs: Tensor) -> Tensor:
        values = outputs.double() * self.scale + self.center
        return values.relu() if self.is_non_negative else values

    def compute_metrics(self, y: Tensor, outputs: Tensor) -> dict[str, float]:
        predicted = self.decode(outputs)[:, 0]
        # Dividing by `scale` keeps the squared errors from overflowing.
        metrics = compute_regression_metrics(y.double() / self.scale, predicted / self.scale)
        metrics["mae"] *= self.scale
        return metrics

    def compute_confusion(self, y: Tensor, outputs: Tensor) -> tuple[list[str], np.ndarray]:
        """The groups are bins between the quintiles of `y`, rounded to four digits."""
        levels = np.arange(1, _CONFUSION_BIN_COUNT) / _CONFUSION_BIN_COUNT
        quantiles = np.quantile(y.numpy(), levels)
        bin_edges = sorted({float(f"{quantile:.4g}") for quantile in quantiles})
        inner_names = [f"{low:g} to {high:g}" for low, high in pairwise(bin_edges)]
        names = [f"up to {bin_edges[0]:g}", *inner_names, f"over {bin_edges[-1]:g}"]

        boundaries = torch.tensor(bin_edges, dtype=torch.float64)
        true_bins = torch.bucketize(y.double(), boundaries)
        predicted_bins = torch.bucketize(self.decode(outputs)[:, 0], boundaries)
        return names, compute_confusion_matrix(true_bins, predicted_bins, len(names))
