"""A GCN over a precomputed operator, which keeps sparse features sparse."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.nn.inits import reset_module
from s3gcl_plugin.tensors.randomness import generator_for
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix, drop_features


class GCN(nn.Module):
    r"""A stack of layers :math:`H' = \hat{A} H W + b` (Kipf and Welling 2017).

    Args:
        widths: The width of the input, and of each layer's output.
        dropout: The dropout probability between layers.
        input_dropout: The dropout probability of the features.
        batch_norm: Whether batch normalisation precedes each hidden layer's activation.
    """

    def __init__(
        self,
        widths: Sequence[int],
        dropout: float = 0,
        input_dropout: float = 0,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        hidden_count = len(widths) - 2
        self.widths = list(widths)
        self.dropouts = [input_dropout] + [dropout] * hidden_count
        self.weights = nn.ParameterList(
            torch.empty(shape, dtype=torch.float32) for shape in pairwise(widths)
        )
        self.biases = nn.ParameterList(
            torch.empty(width, dtype=torch.float32) for width in widths[1:]
        )
        self._reset_layers()
        activations: list[nn.Module] = [nn.ReLU() for _ in range(hidden_count)]
        activations.append(nn.Identity())
        if batch_norm:
            for index, width in enumerate(widths[1:-1]):
                activations[index] = nn.Sequential(nn.BatchNorm1d(width), activations[index])
        self.afters = nn.ModuleList(activations)  # the name is a key in stored checkpoints

    def reset_parameters(self) -> None:
        """Reset all learnable parameters."""
        self._reset_layers()
        reset_module(self.afters)

    @torch.no_grad()
    def load_first_layer(self, weight: Tensor, bias: Tensor | None = None) -> None:
        """Copy a pre-trained `weight` [F, hidden] and any `bias` [hidden] into the first layer."""
        if weight.shape != self.weights[0].shape:
            raise InputError(
                f"The pre-trained first layer is {list(weight.shape)}, but this network's is "
                f"{list(self.weights[0].shape)}."
            )
        self.weights[0].copy_(weight)
        if bias is not None:
            self.biases[0].copy_(bias)

    def forward(self, x: Features, operator: SparseMatrix) -> Tensor:
        r"""Map `x` [N, F] to [N, `widths[-1]`], given the `operator` :math:`\hat{A}` [N, N]."""
        layers = zip(self.dropouts, self.weights, self.biases, self.afters, strict=True)
        for dropout, weight, bias, activation in layers:
            projected = drop_features(x, dropout, self.training) @ weight
            propagated = operator @ projected
            x = activation(propagated + bias.to(propagated.dtype))
        return cast(Tensor, x)

    def extra_repr(self) -> str:
        return f"widths={self.widths}, dropouts={self.dropouts}"

    def _reset_layers(self) -> None:
        for weight, bias in zip(self.weights, self.biases, strict=True):
            nn.init.xavier_uniform_(weight, generator=generator_for(weight.device))
            nn.init.zeros_(bias)
