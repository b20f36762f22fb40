"""GraphGym's `optim.*` keys, for training without GraphGym."""

import math
from dataclasses import dataclass

from torch import nn

from s3gcl_plugin.methods.training.optimizers import SGD, Adam, Optimizer
from s3gcl_plugin.options import Options, option

OPTIMIZERS = ("adam", "fused_adam", "sgd")
"""The optimisers that need no GraphGym."""
SCHEDULERS = ("none", "step", "cos")
"""The schedules that need no GraphGym."""


@dataclass(frozen=True)
class OptimOptions(Options):
    """The optimiser and its schedule, with stock GraphGym's names, defaults and meanings."""

    group = "optim"

    optimizer: str = option("adam", "`fused_adam` is a faster `adam`.", choices=OPTIMIZERS)
    base_lr: float = option(0.01, "The learning rate of the first epoch.", above=0)
    weight_decay: float = option(5e-4, "The L2 penalty on every weight.", at_least=0)
    momentum: float = option(0.9, "The momentum of `sgd`.", at_least=0)
    scheduler: str = option(
        "cos",
        "The learning rate schedule: constant, `step` decay, or cosine annealing to 0.",
        choices=SCHEDULERS,
    )
    steps: tuple[int, ...] = option(
        (30, 60, 90), "The epochs at which `step` lowers the learning rate.", at_least=0
    )
    lr_decay: float = option(0.1, "The factor by which `step` lowers it.", at_least=0)
    max_epoch: int = option(200, "The number of epochs.", at_least=1)

    def build_optimizer(self, module: nn.Module) -> Optimizer:
        """Return the optimiser of `module`'s weights."""
        if self.optimizer == "sgd":
            return SGD(module, self.weight_decay, self.momentum)
        return Adam(module, self.weight_decay, fused=self.optimizer == "fused_adam")

    def compute_learning_rate(self, epoch: int, epochs: int) -> float:
        """Return the learning rate of `epoch`, counted from 0, in a run of `epochs`."""
        if self.scheduler == "cos":
            return self.base_lr * (1 + math.cos(math.pi * epoch / epochs)) / 2
        if self.scheduler == "step":
            decay_count = sum(step <= epoch for step in self.steps)
            return self.base_lr * self.lr_decay**decay_count
        return self.base_lr
