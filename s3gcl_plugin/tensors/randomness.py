"""Context-local random generators, which leave torch's global generators unchanged."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import RLock

import torch
from torch import Tensor

_generator_factory: ContextVar[Callable[[torch.device], torch.Generator] | None] = ContextVar(
    "generator_factory", default=None
)
_global_generator_lock = RLock()


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Make this package draw from private generators, one for each device, that start at `seed`.

    The numbers are those that follow `torch.manual_seed(seed)`. The global generators do not
    advance, and neither do those of another thread or of an enclosing block.
    """

    @cache
    def get_generator(device: torch.device) -> torch.Generator:
        return torch.Generator(device).manual_seed(seed)

    token = _generator_factory.set(get_generator)
    try:
        yield
    finally:
        _generator_factory.reset(token)


@contextmanager
def seed_global_generators(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's generators for the CPU and `device`, and restore their state on exit.

    Stock layers and samplers, such as `torch.nn.Dropout`, draw from these and ignore
    :func:`use_seed`. All threads share them, so only one thread at a time runs such a block.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with _global_generator_lock, torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        for accelerator in accelerators:
            state = torch.Generator(accelerator).manual_seed(seed).get_state()
            torch.get_device_module(accelerator).set_rng_state(state, accelerator)
        yield


def generator_for(device: torch.device | str = "cpu") -> torch.Generator | None:
    """Return the `generator` argument for a random draw on `device`.

    Pass it to torch's sampling functions, so that a custom component follows the seed of the
    method that calls it, such as `gsr.seed`.

    Args:
        device: The device of the tensor to sample.

    Returns:
        The private generator of the innermost `use_seed` block. Outside any block it is `None`,
        which selects torch's global generator.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.tensors.randomness import generator_for, use_seed
        >>> with use_seed(0):
        ...     torch.rand(2, generator=generator_for("cpu"))
        tensor([0.4963, 0.7682])
    """
    get_generator = _generator_factory.get()
    if get_generator is None:
        return None
    return get_generator(torch.device(device))


def sample_permutation(count: int, device: torch.device) -> Tensor:
    """Return a random permutation of `range(count)`."""
    return torch.randperm(count, generator=generator_for(device), device=device)


def sample_uniform(count: int, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return `count` uniform samples from [0, 1)."""
    return torch.rand(count, generator=generator_for(device), dtype=dtype, device=device)


def sample_normal(row_count: int, column_count: int, like: Tensor) -> Tensor:
    """Return a standard normal matrix, with the dtype and the device of `like`."""
    return like.new_empty(row_count, column_count).normal_(generator=generator_for(like.device))
