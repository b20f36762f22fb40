"""CCA-SSG (Zhang et al. 2021)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.methods.baselines.base import (
    Baseline,
    TwoViewOptions,
    build_default_optim,
    declare_view_rates,
)
from s3gcl_plugin.methods.baselines.encoder import Encoder, EncoderOptions
from s3gcl_plugin.options import option


@dataclass(frozen=True)
class CCASSGOptions(TwoViewOptions):
    """The options of :class:`CCASSG`, and of `model.type cca_ssg`.

    The defaults are those of its authors for Cora.

    Example:
        >>> from s3gcl_plugin.methods import CCASSG, CCASSGOptions
        >>> CCASSG(8, CCASSGOptions(decorrelation=5e-4))
        CCASSG(8, dim_inner=512)
    """

    group = "cca_ssg"

    drop_edges: tuple[float, ...] = declare_view_rates(0.4, 0.4, "edges")
    drop_features: tuple[float, ...] = declare_view_rates(0.1, 0.1, "features")
    decorrelation: float = option(0.001, "The weight λ of the decorrelation term.", at_least=0)


class CCASSG(Baseline[CCASSGOptions]):
    r"""Correlates each channel of two augmented views, and decorrelates different channels.

    From `"From Canonical Correlation Analysis to Self-supervised Graph Neural Networks"
    <https://arxiv.org/abs/2106.12484>`_ (Zhang et al., NeurIPS 2021). The last layer has no
    activation. With each column of :math:`Z_1` and :math:`Z_2` centred and of unit length, the
    loss is :math:`-\mathrm{tr}(Z_1^\top Z_2) + \lambda \sum_v \|Z_v^\top Z_v - I\|_F^2`.
    """

    options_class = CCASSGOptions
    default_encoder = EncoderOptions()
    default_optim = build_default_optim(base_lr=0.001, weight_decay=0, max_epoch=50)

    def _build_encoder(self) -> nn.Module:
        design = self.encoder_options
        return Encoder(self.in_channels, design, design.build_layer, has_final_activation=False)

    def _compute_loss(self) -> Tensor:
        embeddings = [
            self.encoder(*view).to(self._dtype) for view in self.sample_views(self.options)
        ]
        first, second = (F.normalize(z - z.mean(0), dim=0) for z in embeddings)
        identity = torch.eye(first.size(1), dtype=first.dtype, device=first.device)
        redundancy = sum((z.T @ z - identity).square().sum() for z in (first, second))
        return self.options.decorrelation * redundancy - (first * second).sum()
