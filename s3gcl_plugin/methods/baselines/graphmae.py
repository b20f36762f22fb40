"""GraphMAE (Hou et al. 2022)."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.methods.baselines.base import Baseline, build_default_optim
from s3gcl_plugin.methods.baselines.encoder import Encoder, EncoderOptions
from s3gcl_plugin.options import Options, option
from s3gcl_plugin.tensors.dropout import dropout
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.randomness import sample_permutation
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix


@dataclass(frozen=True)
class GraphMAEOptions(Options):
    """The options of :class:`GraphMAE`, and of `model.type graphmae`.

    The defaults are those of its authors for Cora.

    Example:
        >>> from s3gcl_plugin.methods import GraphMAE, GraphMAEOptions
        >>> GraphMAE(8, GraphMAEOptions(mask_rate=0.75), dim_inner=16)
        GraphMAE(8, dim_inner=16)
    """

    group = "graphmae"

    mask_rate: float = option(0.5, "The fraction of nodes that each step masks.", above=0, below=1)
    replace_rate: float = option(
        0.05,
        "The fraction of masked nodes that get a random node's features, and not the mask token.",
        at_least=0,
        at_most=1,
    )
    gamma: float = option(3.0, "The exponent γ of the scaled cosine error.", at_least=1)


class GraphMAE(Baseline[GraphMAEOptions]):
    r"""Reconstructs the features of masked nodes from their neighbours.

    From `"GraphMAE: Self-Supervised Masked Graph Autoencoders"
    <https://arxiv.org/abs/2205.10803>`_ (Hou et al., KDD 2022). The masked nodes' embeddings are
    masked again. The decoder is one layer of the encoder's type, and a linear layer. The loss is
    the mean of :math:`(1 - \cos(x_i, \hat{x}_i))^\gamma` over the masked nodes.
    """

    options_class = GraphMAEOptions
    default_encoder = EncoderOptions("gatconv", att_heads=4, act="prelu", dropout=0.2)
    default_optim = build_default_optim(0.002, weight_decay=0, max_epoch=100, scheduler="cos")
    normalizes_word_counts = True

    def _build_encoder(self) -> nn.Module:
        # The extra input column marks the masked nodes, so its weights are the learned mask token.
        design = self.encoder_options
        return Encoder(self.in_channels + 1, design, design.build_layer)

    def _build_heads(self, channels: int) -> None:
        self.decoder = self.encoder_options.build_layer(channels, channels)
        self.output = Linear(channels, self.in_channels, bias=False)

    def _compute_loss(self) -> Tensor:
        x = self.features
        masked_count = math.ceil(self.options.mask_rate * len(x))
        replaced_count = int(self.options.replace_rate * masked_count)
        masked_nodes = sample_permutation(len(x), x.device)[:masked_count]
        source_nodes = torch.arange(len(x), device=x.device)
        substitutes = sample_permutation(len(x), x.device)[:replaced_count]
        source_nodes[masked_nodes[:replaced_count]] = substitutes
        inputs = _mask_rows(x[source_nodes], masked_nodes[replaced_count:])

        z = self.encoder(inputs, self.adjacency).index_fill(0, masked_nodes, 0)
        z = dropout(z, self.encoder_options.dropout, self.training)
        reconstruction = self.output(self.decoder(z, self.adjacency)[masked_nodes])
        cosine = _compute_row_cosines(reconstruction.to(self._dtype), x[masked_nodes])
        return (1 - cosine).clamp(min=0).pow(self.options.gamma).mean()

    def _embed_view(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        no_nodes = torch.empty(0, dtype=torch.long, device=x.device)
        return self.encoder(_mask_rows(x, no_nodes), adjacency)


def _compute_row_cosines(reconstruction: Tensor, x: Features) -> Tensor:
    """Return the cosine similarity [N] of each pair of rows, with no dense copy of `x`."""
    if isinstance(x, Tensor):
        return F.cosine_similarity(reconstruction, x)
    products = x.values * reconstruction[x.pattern.row, x.pattern.col]
    feature_norms = x.with_values(x.values.square()).sum_rows().sqrt()
    norms = feature_norms * torch.linalg.vector_norm(reconstruction, dim=1)
    return x.with_values(products).sum_rows() / norms.where(norms > 0, 1)


def _mask_rows(x: Features, rows: Tensor) -> Features:
    """Return `x` [N, F] with zeros in `rows`, and with a column that is 1 in those rows."""
    if isinstance(x, Tensor):
        indicator = x.new_zeros(len(x), 1).index_fill_(0, rows, 1)
        return torch.cat([x.index_fill(0, rows, 0), indicator], 1)
    is_kept = ~torch.isin(x.pattern.row, rows)
    row = torch.cat([x.pattern.row[is_kept], rows])
    col = torch.cat([x.pattern.col[is_kept], torch.full_like(rows, x.shape[1])])
    values = torch.cat([x.values[is_kept], x.values.new_ones(len(rows))])
    return SparseMatrix.from_entries(row, col, values, (len(x), x.shape[1] + 1))
