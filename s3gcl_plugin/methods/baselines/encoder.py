"""The encoder that all trained baselines share, and its design."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.nn.graph_layers import ConvAdapter, GATLayer, GCNLayer, LinearLayer
from s3gcl_plugin.options import Options, option
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix, drop_features

LAYER_TYPES = ("gcnconv", "gatconv")
"""The layer types that keep sparse features sparse."""
_ACTIVATIONS = {"relu": nn.ReLU, "prelu": nn.PReLU, "elu": nn.ELU}

type LayerFactory = Callable[[int, int], nn.Module]


@dataclass(frozen=True)
class EncoderOptions(Options):
    """The design of a baseline's encoder, with the names of GraphGym's `gnn.*` keys.

    Each baseline takes these as keyword arguments, and has its paper's design as `default_encoder`.

    Example:
        >>> from torch_geometric.nn import SAGEConv
        >>> from s3gcl_plugin.methods import DGI
        >>> DGI.default_encoder.dim_inner
        512
        >>> DGI(8, layer_type=SAGEConv, layers_mp=3, dim_inner=16).parts
        (16,)
    """

    group = "gnn"

    layer_type: str | LayerFactory = option(  # noqa: RUF009
        "gcnconv", "`gcnconv`, `gatconv`, or a PyG layer class that takes the two widths."
    )
    layers_pre_mp: int = option(0, "The number of linear layers that come first.", at_least=0)
    layers_mp: int = option(2, "The number of message-passing layers.", at_least=0)
    dim_inner: int = option(512, "The width of an embedding.", at_least=1)
    hidden_ratio: int = option(
        1, "The width of the hidden layers, as a multiple of `dim_inner`.", at_least=1
    )
    att_heads: int = option(1, "The number of attention heads of `gatconv`.", at_least=1)
    stage_type: str = option(
        "stack",
        "The skip connection around a message-passing layer: none, a sum or a concatenation.",
        choices=("stack", "skipsum", "skipconcat"),
    )
    act: str | Callable[[], nn.Module] = option(  # noqa: RUF009
        "relu", "The activation: `relu`, `prelu`, `elu`, or a module class."
    )
    batchnorm: bool = option(False, "Apply batch normalisation before each activation.")
    l2norm: bool = option(False, "Scale the rows of each layer's output to unit length.")
    dropout: float = option(0.0, "Dropout of each layer's input.", at_least=0, below=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, valid_names in (("layer_type", LAYER_TYPES), ("act", _ACTIVATIONS)):
            value = getattr(self, name)
            if not callable(value) and value not in valid_names:
                raise build_unknown_name_error(self.format_name(name), value, valid_names)
        if self.layers_pre_mp + self.layers_mp == 0:
            raise InputError("gnn.layers_mp and gnn.layers_pre_mp can't both be 0.")
        if self.layer_type == "gatconv" and self.dim_inner % self.att_heads:
            raise InputError(
                f"gnn.dim_inner {self.dim_inner} must be a multiple of gnn.att_heads "
                f"{self.att_heads}."
            )

    def build_layer(self, in_channels: int, out_channels: int) -> nn.Module:
        """Return one message-passing layer of `layer_type`."""
        if callable(self.layer_type):
            return ConvAdapter(self.layer_type(in_channels, out_channels))
        if self.layer_type == "gatconv":
            return GATLayer(in_channels, out_channels, self.att_heads)
        return GCNLayer(in_channels, out_channels)


class Encoder(nn.Module):
    """Maps features [N, in_channels] and an adjacency [N, N] to embeddings [N, dim_inner].

    Args:
        in_channels: The number of features of a node.
        options: The design.
        build_layer: Builds a message-passing layer from its input width and output width.
        has_final_activation: Whether the last layer has an activation.
    """

    def __init__(
        self,
        in_channels: int,
        options: EncoderOptions,
        build_layer: LayerFactory,
        has_final_activation: bool = True,
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        layer_count = options.layers_pre_mp + options.layers_mp
        for index in range(layer_count):
            is_last = index == layer_count - 1
            is_linear = index < options.layers_pre_mp
            width = options.dim_inner if is_last else options.hidden_ratio * options.dim_inner
            layer_factory = LinearLayer if is_linear else build_layer
            layer = layer_factory(in_channels, width)
            block: nn.Module = _Block(layer, width, options, has_final_activation or not is_last)
            if options.stage_type == "skipsum" and not is_linear:
                block = _SumSkip(block, in_channels, width)
            elif options.stage_type == "skipconcat" and not (is_linear or is_last):
                block = _ConcatSkip(block)
                width += in_channels
            self.blocks.append(block)
            in_channels = width

    def forward(self, x: Any, adjacency: SparseMatrix) -> Tensor:
        for block in self.blocks:
            x = block(x, adjacency)
        return x


class _Block(nn.Module):
    """A layer, with its dropout, normalisations and activation."""

    def __init__(
        self, layer: nn.Module, width: int, options: EncoderOptions, has_activation: bool
    ) -> None:
        super().__init__()
        build_activation = options.act if callable(options.act) else _ACTIVATIONS[options.act]
        self.dropout = options.dropout
        self.l2norm = options.l2norm
        self.layer = layer
        self.norm = nn.BatchNorm1d(width) if options.batchnorm else nn.Identity()
        self.activation = build_activation() if has_activation else nn.Identity()

    def forward(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        output = self.layer(drop_features(x, self.dropout, self.training), adjacency)
        output = self.activation(self.norm(output))
        return F.normalize(output) if self.l2norm else output


class _SumSkip(nn.Module):
    """Adds a block's input to its output, through a linear layer if their widths differ."""

    def __init__(self, block: nn.Module, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.block = block
        has_equal_widths = in_channels == out_channels
        self.projection = None if has_equal_widths else LinearLayer(in_channels, out_channels)

    def forward(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        shortcut = x.to_dense() if self.projection is None else self.projection(x, adjacency)
        return shortcut + self.block(x, adjacency)


class _ConcatSkip(nn.Module):
    """Concatenates a block's input and its output."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        return torch.cat([x.to_dense(), self.block(x, adjacency)], 1)
