"""An encoder whose weights are an exponential moving average of another's."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from s3gcl_plugin.nn.inits import reset_module


class MomentumEncoder(nn.Module):
    r"""A copy of `online_encoder` that takes no gradient, as in MoCo (He et al. 2020).

    Args:
        online_encoder: The encoder that the optimiser trains.
        momentum: :math:`m` in :math:`\theta \leftarrow m \theta + (1 - m) \theta_{online}`.
    """

    def __init__(self, online_encoder: nn.Module, momentum: float) -> None:
        super().__init__()
        self.encoder = deepcopy(online_encoder).requires_grad_(False)
        self.momentum = momentum

    def reset_parameters(self) -> None:
        """Reinitialise the copy, independently of the online encoder."""
        reset_module(self.encoder)

    @torch.no_grad()
    def update_weights(self, online_encoder: nn.Module) -> None:
        """Take one step of the moving average towards the parameters of `online_encoder`."""
        pairs = zip(self.encoder.parameters(), online_encoder.parameters(), strict=True)
        for averaged, online in pairs:
            averaged.lerp_(online, 1 - self.momentum)

    def forward(self, *inputs: Any) -> Tensor:
        return self.encoder(*inputs)

    def extra_repr(self) -> str:
        return f"momentum={self.momentum}"
