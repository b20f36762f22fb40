"""The layers of the baselines' encoder, which keep sparse features sparse.

Each maps features [N, in_channels] and a weighted adjacency [N, N] to [N, out_channels]. An edge
of weight 0 is absent.
"""

import inspect
from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.utils import softmax

from s3gcl_plugin.graph.operators import normalize_symmetric
from s3gcl_plugin.nn.chebyshev_filter import ChebyshevFilter
from s3gcl_plugin.nn.inits import reset_module
from s3gcl_plugin.tensors.randomness import generator_for
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

_ATTENTION_NEGATIVE_SLOPE = 0.2


class LinearLayer(nn.Module):
    """X W + b, which ignores the edges. A subclass propagates X W before the bias is added."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(in_channels, out_channels, dtype=torch.float32))
        self.bias = nn.Parameter(torch.zeros(out_channels, dtype=torch.float32))
        _initialize_glorot(self.weight)

    def reset_parameters(self) -> None:
        _initialize_glorot(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        propagated = self._propagate_features(x @ self.weight, adjacency)
        return propagated + self.bias.to(propagated.dtype)

    def extra_repr(self) -> str:
        return ", ".join(map(str, self.weight.shape))

    def _propagate_features(self, x: Tensor, adjacency: SparseMatrix) -> Tensor:
        return x


class GCNLayer(LinearLayer):
    """PyG's `GCNConv`, for an adjacency that has its self-loops."""

    def _propagate_features(self, x: Tensor, adjacency: SparseMatrix) -> Tensor:
        return normalize_symmetric(adjacency) @ x


class GATLayer(LinearLayer):
    """PyG's `GATConv`, for an adjacency that has its self-loops.

    The `heads` share the output channels evenly. An edge's weight multiplies its attention
    coefficient before the normalisation.
    """

    def __init__(self, in_channels: int, out_channels: int, heads: int) -> None:
        super().__init__(in_channels, out_channels)
        shape = (heads, out_channels // heads)
        self.source_attention = nn.Parameter(torch.empty(shape, dtype=torch.float32))
        self.target_attention = nn.Parameter(torch.empty(shape, dtype=torch.float32))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        _initialize_glorot(self.source_attention)
        _initialize_glorot(self.target_attention)

    def _propagate_features(self, x: Tensor, adjacency: SparseMatrix) -> Tensor:
        pattern = adjacency.pattern
        source_scores = x @ torch.block_diag(*self.source_attention).T
        target_scores = x @ torch.block_diag(*self.target_attention).T
        scores = source_scores[pattern.col] + target_scores[pattern.row]
        logits = F.leaky_relu(scores, _ATTENTION_NEGATIVE_SLOPE) + adjacency.values.log()[:, None]
        coefficients = softmax(logits, pattern.row, num_nodes=len(x))

        head_inputs = x.chunk(len(self.source_attention), 1)
        head_outputs = [
            adjacency.with_values(values) @ channels
            for values, channels in zip(coefficients.T, head_inputs, strict=True)
        ]
        return torch.cat(head_outputs, 1)


class SpectralLayer(LinearLayer):
    """g(L) X W + b, for an adjacency with no self-loops. The `filters` share the channels."""

    def __init__(
        self, in_channels: int, out_channels: int, filters: Sequence[ChebyshevFilter]
    ) -> None:
        super().__init__(in_channels, out_channels)
        self.filters = nn.ModuleList(filters)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_module(self.filters)

    def _propagate_features(self, x: Tensor, adjacency: SparseMatrix) -> Tensor:
        operator = normalize_symmetric(adjacency)
        filters = cast(list[ChebyshevFilter], self.filters)
        channel_groups = x.tensor_split(len(filters), 1)
        outputs = [
            spectral_filter.apply_operator(channels, operator)
            for spectral_filter, channels in zip(filters, channel_groups, strict=True)
        ]
        return torch.cat(outputs, 1)


class ConvAdapter(nn.Module):
    """Calls a PyG layer with dense features and an `edge_index` with no self-loops.

    The layer also gets `edge_weight` if its `forward` has that parameter.
    """

    def __init__(self, conv: nn.Module) -> None:
        super().__init__()
        self.conv = conv
        self.takes_weights = "edge_weight" in inspect.signature(conv.forward).parameters

    def forward(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        pattern = adjacency.pattern
        is_edge = (adjacency.values != 0) & (pattern.row != pattern.col)
        edge_index = torch.stack([pattern.col[is_edge], pattern.row[is_edge]])
        keywords = {"edge_weight": adjacency.values[is_edge]} if self.takes_weights else {}
        return self.conv(x.to_dense(), edge_index, **keywords)


def _initialize_glorot(weight: Tensor) -> None:
    nn.init.xavier_uniform_(weight, generator=generator_for(weight.device))
