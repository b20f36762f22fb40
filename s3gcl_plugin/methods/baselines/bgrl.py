"""BGRL (Thakoor et al. 2022)."""

import math
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.baselines.base import (
    Baseline,
    TwoViewOptions,
    build_default_optim,
    declare_view_rates,
)
from s3gcl_plugin.methods.baselines.encoder import EncoderOptions
from s3gcl_plugin.nn.momentum import MomentumEncoder
from s3gcl_plugin.options import option
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.normalization import normalize_rows


@dataclass(frozen=True)
class BGRLOptions(TwoViewOptions):
    """The options of :class:`BGRL`, and of `model.type bgrl`.

    The defaults are those of its authors for AmazonPhoto.

    Example:
        >>> from s3gcl_plugin.methods import BGRL, BGRLOptions
        >>> BGRL(8, BGRLOptions(momentum=0.9))
        BGRL(8, dim_inner=128)
    """

    group = "bgrl"

    drop_edges: tuple[float, ...] = declare_view_rates(0.4, 0.1, "edges")
    drop_features: tuple[float, ...] = declare_view_rates(0.1, 0.2, "features")
    predictor_channels: int = option(512, "The hidden width of the predictor.", at_least=1)
    momentum: float = option(
        0.99, "The target encoder's initial momentum. It rises to 1.", at_least=0, at_most=1
    )


class BGRL(Baseline[BGRLOptions]):
    """Predicts a momentum encoder's embedding of one augmented view from another view.

    From `"Large-Scale Representation Learning on Graphs via Bootstrapping"
    <https://arxiv.org/abs/2102.06514>`_ (Thakoor et al., ICLR 2022). The momentum rises to 1 over
    the number of steps in the attribute `steps`, which :meth:`fit` sets to its number of epochs.
    """

    options_class = BGRLOptions
    default_encoder = EncoderOptions(dim_inner=128, hidden_ratio=2, act="prelu", batchnorm=True)
    default_optim = build_default_optim(0.001, weight_decay=1e-5, max_epoch=500, scheduler="cos")
    steps = default_optim.max_epoch
    step = 0

    def fit(self, data: Graph, *, epochs: int | None = None, **keywords: Any) -> Self:
        """Train as :meth:`Method.fit` does, with a momentum schedule of `epochs` steps."""
        self.steps = epochs or self.default_optim.max_epoch
        return super().fit(data, epochs=epochs, **keywords)

    def reset_parameters(self) -> None:
        """Reinitialise all parameters, and restart the momentum schedule."""
        super().reset_parameters()
        self.step = 0

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.step)

    def set_extra_state(self, state: Tensor) -> None:
        self.step = int(state)

    def _build_heads(self, channels: int) -> None:
        hidden_channels = self.options.predictor_channels
        self.target = MomentumEncoder(self._build_encoder(), self.options.momentum)
        self.predictor = nn.Sequential(
            Linear(channels, hidden_channels), nn.PReLU(), Linear(hidden_channels, channels)
        )

    def _compute_loss(self) -> Tensor:
        self._update_target()
        views = self.sample_views(self.options)
        predictions = torch.cat([self.predictor(self.encoder(*view)) for view in views])
        targets = torch.cat([self.target(*view) for view in reversed(views)])
        predictions = normalize_rows(predictions.to(self._dtype))
        targets = normalize_rows(targets.to(self._dtype))
        cosine = (predictions * targets).sum(1)
        return 2 - 2 * cosine.mean()

    def _update_target(self) -> None:
        angle = math.pi * min(self.step, self.steps) / self.steps
        decay = (1 + math.cos(angle)) / 2
        self.target.momentum = 1 - (1 - self.options.momentum) * decay
        self.target.update_weights(self.encoder)
        self.step += 1
