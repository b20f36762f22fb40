"""The training loop, which uses no file and no global state."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.training import steps
from s3gcl_plugin.methods.training.options import OptimOptions
from s3gcl_plugin.tensors.randomness import use_seed

if TYPE_CHECKING:
    from s3gcl_plugin.methods.base import Method

EpochCallback = Callable[[int, int, float], object]
"""Takes an epoch's index, the number of epochs, and the epoch's mean loss."""


def train_method[M: Method](
    build_method: Callable[[], M],
    graph: Graph,
    optim: OptimOptions,
    seed: int,
    on_epoch: EpochCallback | None = None,
    default_max_steps: int = 0,
) -> M:
    """Build a method, train it on the device of `graph`, and return it in evaluation mode.

    The weights are those that a GraphGym run with the same options has after its last epoch.

    Args:
        build_method: Builds the method. It is called here, so that `seed` sets its initial weights.
        graph: The graph, from :func:`~s3gcl_plugin.methods.training.steps.remove_labels`.
        optim: The optimiser and its schedule.
        seed: The seed of every random draw.
        on_epoch: Called after each epoch.
        default_max_steps: The step limit of a method whose `max_steps` is 0.
    """
    device = graph.x.device
    with (
        use_seed(seed),
        torch.inference_mode(False),
        torch.enable_grad(),
        # With a cache, a method's own autocast inside this one would keep its initial weights.
        torch.autocast(device.type, enabled=False, cache_enabled=False),
    ):
        method = build_method().to(device)
        method.prepare(graph)
        optimizer = optim.build_optimizer(method)
        epochs = steps.count_epochs(method, graph.num_nodes, optim.max_epoch, default_max_steps)
        for epoch in range(epochs):
            learning_rate = optim.compute_learning_rate(epoch, epochs)
            losses = []
            with use_seed(steps.derive_epoch_seed(seed, epoch)):
                for nodes in _sample_batches(graph, method.batch_size):
                    loss = steps.compute_step_loss(method, graph, nodes).value
                    optimizer.step(loss, learning_rate)
                    losses.append(loss.detach())
            mean_loss = steps.compute_epoch_loss(losses, epoch, optim.base_lr)
            if on_epoch is not None:
                on_epoch(epoch, epochs, mean_loss)
        return method.eval()


def _sample_batches(graph: Graph, batch_size: int) -> Sequence[Tensor | None]:
    if not batch_size:
        return [None]
    nodes = torch.arange(graph.num_nodes, device=graph.x.device)
    batch_count = steps.count_batches(graph.num_nodes, batch_size)
    return steps.shuffle_into_batches(nodes, batch_count)
