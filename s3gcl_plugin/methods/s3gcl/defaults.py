"""The rules that choose S3GCL's automatic options for a graph."""

import torch
from torch import Tensor

from s3gcl_plugin.tensors.sparse import Features

MAX_FULL_BATCH_NODES = 4096
"""The size of the largest graph that is trained in full batches by default."""
DEFAULT_BATCH_SIZE = 2048
"""The number of nodes in a step on a larger graph."""
DEFAULT_SKIP_CHANNELS = 256
"""The default width of an embedding's skip part."""

_MAX_ALPHA = 0.8
_MAX_LOW_DIMENSIONAL_CHANNELS = 16
_MAX_SKIP_CHANNELS = 4096
_MAX_SKIP_ELEMENTS = 2**25
_MIN_EXPLAINED_VARIANCE = 0.5


def choose_alpha(homophily: float | None) -> float:
    """Return α for an adjusted homophily: 0 if edges are independent of classes, and at most 0.8.

    With no estimate the graph is assumed to be homophilic. If it is not, the skip channels
    compensate, whereas nothing compensates for ignoring informative edges.
    """
    if homophily is None:
        return _MAX_ALPHA
    return min(max(2 * homophily, 0), _MAX_ALPHA)


def choose_widths(in_channels: int) -> tuple[int, int]:
    """Return the MLP's hidden and output widths, which grow with `in_channels` up to a limit."""
    power_of_two = 2 ** (in_channels - 1).bit_length()
    hidden_channels = min(max(4 * power_of_two, 64), 1024)
    out_channels = min(max(2 * power_of_two, 32), 256)
    return hidden_channels, out_channels


def choose_hops(in_channels: int) -> int:
    """Return the hops of the `graph` readout. With few features, more are cheap and informative."""
    return 6 if in_channels <= _MAX_LOW_DIMENSIONAL_CHANNELS else 2


def is_projection_lossy(scaled: Features, projected: Tensor) -> bool:
    """Return whether the skip part should be `scaled` [N, F] instead of `projected` [N, S].

    Dense features with a flat spectrum have no leading components, so a projection discards signal
    and noise alike. Word counts have a flat spectrum too, but their leading components are topics.
    """
    if not isinstance(scaled, Tensor):
        return False
    if scaled.size(1) > _MAX_SKIP_CHANNELS or scaled.numel() > _MAX_SKIP_ELEMENTS:
        return False
    norm_ratio = torch.linalg.vector_norm(projected) / torch.linalg.vector_norm(scaled)
    return bool(norm_ratio.square() < _MIN_EXPLAINED_VARIANCE)


def choose_batch_size(batch_size: int | None, num_nodes: int) -> int:
    """Return the number of nodes in a step, or 0 for all. `None` chooses by `num_nodes`."""
    if batch_size is None:
        batch_size = 0 if num_nodes <= MAX_FULL_BATCH_NODES else DEFAULT_BATCH_SIZE
    return batch_size if batch_size < num_nodes else 0
