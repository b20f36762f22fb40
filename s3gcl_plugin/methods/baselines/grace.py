"""GRACE (Zhu et al. 2020)."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.losses.contrastive import info_nce
from s3gcl_plugin.methods.baselines.base import (
    Baseline,
    TwoViewOptions,
    build_default_optim,
    declare_view_rates,
)
from s3gcl_plugin.methods.baselines.encoder import Encoder, EncoderOptions
from s3gcl_plugin.nn.chebyshev_filter import ChebyshevFilter, build_free_filter, build_linear_filter
from s3gcl_plugin.nn.graph_layers import SpectralLayer
from s3gcl_plugin.options import option
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.sparse import SparseMatrix

_FILTER_ORDER = 2
# For each encoder with fixed filters, whether each filter is a high pass.
_FIXED_FILTERS = {"low": (False,), "high": (True,), "both": (False, True)}


@dataclass(frozen=True)
class GRACEOptions(TwoViewOptions):
    """The options of :class:`GRACE`, and of `model.type grace`, with its authors' values for Cora.

    Example:
        >>> from s3gcl_plugin.methods import GRACE, GRACEOptions
        >>> GRACE(8, GRACEOptions(temperature=0.9))
        GRACE(8, dim_inner=128)
    """

    group = "grace"

    drop_edges: tuple[float, ...] = declare_view_rates(0.2, 0.4, "edges")
    drop_features: tuple[float, ...] = declare_view_rates(0.3, 0.4, "features")
    projector_channels: int = option(128, "The hidden width of the projection head.", at_least=1)
    encoder: str = option(
        "gcn",
        "The propagation. `gcn` keeps that of `gnn.layer_type`. The others replace the propagation "
        "of `gcnconv`: a `free` Chebyshev filter, a fixed linear `low` or `high` pass, or `both`.",
        choices=("gcn", "free", *_FIXED_FILTERS),
    )
    temperature: float = option(
        0.4, "The loss's temperature τ. A lower one emphasises the hardest negatives.", above=0
    )


class GRACE(Baseline[GRACEOptions]):
    """Contrasts each node in two augmented views with all other nodes in both views.

    From `"Deep Graph Contrastive Representation Learning" <https://arxiv.org/abs/2006.04131>`_
    (Zhu et al. 2020).
    """

    options_class = GRACEOptions
    default_encoder = EncoderOptions(dim_inner=128, hidden_ratio=2)
    default_optim = build_default_optim(base_lr=0.0005, weight_decay=1e-5, max_epoch=200)

    def _build_encoder(self) -> nn.Module:
        propagation = self.options.encoder
        if propagation == "gcn":
            return super()._build_encoder()
        if self.encoder_options.layer_type != "gcnconv" or self.encoder_options.dim_inner < 2:
            raise InputError(
                f"grace.encoder {propagation} needs gnn.layer_type gcnconv, and a gnn.dim_inner of "
                "at least 2."
            )
        self.has_self_loops = False
        build_layer = partial(SpectralLayer, filters=_build_filters(propagation))
        return Encoder(self.in_channels, self.encoder_options, build_layer)

    def _build_heads(self, channels: int) -> None:
        hidden_channels = self.options.projector_channels
        self.projector = nn.Sequential(
            Linear(channels, hidden_channels), nn.ELU(), Linear(hidden_channels, channels)
        )

    def _compute_loss(self) -> Tensor:
        views = self.sample_views(self.options)
        z = normalize_rows(torch.cat([self.projector(self.encoder(*view)) for view in views]))
        rows = torch.arange(len(z), device=z.device)
        diagonal = SparseMatrix.from_entries(rows, rows, None, (len(z), len(z)))
        other_view = z.roll(len(self.features), 0)
        return info_nce(z, other_view, z, self.options.temperature, diagonal)


def _build_filters(propagation: str) -> list[ChebyshevFilter]:
    if propagation == "free":
        return [build_free_filter(_FILTER_ORDER, high_pass=False)]
    return [
        build_linear_filter(_FILTER_ORDER, high_pass, learned=False)
        for high_pass in _FIXED_FILTERS[propagation]
    ]
