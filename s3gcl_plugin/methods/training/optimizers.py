"""Adam and SGD through torch's functional forms, which take the same steps as its classes.

Building any `torch.optim.Optimizer` imports `torch._dynamo`, which takes about 60% as long as
importing torch. That is more than a tenth of `s3gcl fit` on a small graph.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd


class Optimizer(ABC):
    """Updates the weights of `module` by gradient descent, with an L2 penalty of `weight_decay`."""

    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        self.weights: list[Tensor] = [
            weight for weight in module.parameters() if weight.requires_grad
        ]
        self.weight_decay = weight_decay

    def step(self, loss: Tensor, lr: float) -> None:
        """Take one step on `loss`. A weight that it does not depend on is not updated."""
        optional_gradients = torch.autograd.grad(loss, self.weights, allow_unused=True)
        # Fused kernels read raw memory, so a gradient must be laid out like its weight.
        gradients = {
            weight: gradient.contiguous()
            for weight, gradient in zip(self.weights, optional_gradients, strict=True)
            if gradient is not None
        }
        with torch.no_grad():
            self._update_weights(list(gradients), list(gradients.values()), lr)

    @abstractmethod
    def _update_weights(
        self, weights: list[Tensor], gradients: list[Tensor], lr: float
    ) -> None: ...


class Adam(Optimizer):
    """`torch.optim.Adam`, with its default betas. `fused` does a step in one kernel."""

    def __init__(self, module: nn.Module, weight_decay: float = 0, fused: bool = False) -> None:
        super().__init__(module, weight_decay)
        self.fused = fused
        self.first_moments = {weight: torch.zeros_like(weight) for weight in self.weights}
        self.second_moments = {weight: torch.zeros_like(weight) for weight in self.weights}
        self.step_counts = {
            weight: torch.zeros((), dtype=torch.float32, device=weight.device if fused else "cpu")
            for weight in self.weights
        }

    def _update_weights(self, weights: list[Tensor], gradients: list[Tensor], lr: float) -> None:
        adam(
            weights,
            gradients,
            exp_avgs=[self.first_moments[weight] for weight in weights],
            exp_avg_sqs=[self.second_moments[weight] for weight in weights],
            max_exp_avg_sqs=[],
            state_steps=[self.step_counts[weight] for weight in weights],
            fused=self.fused or None,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )


class SGD(Optimizer):
    """`torch.optim.SGD`, with plain momentum."""

    def __init__(self, module: nn.Module, weight_decay: float = 0, momentum: float = 0) -> None:
        super().__init__(module, weight_decay)
        self.momentum = momentum
        self.velocities = {weight: torch.zeros_like(weight) for weight in self.weights}

    def _update_weights(self, weights: list[Tensor], gradients: list[Tensor], lr: float) -> None:
        sgd(
            weights,
            gradients,
            momentum_buffer_list=[self.velocities[weight] for weight in weights],
            weight_decay=self.weight_decay,
            momentum=self.momentum,
            lr=lr,
            dampening=0,
            nesterov=False,
            maximize=False,
        )
