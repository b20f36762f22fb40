"""A first-in, first-out queue of past keys, which serve as negatives."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.tensors.randomness import sample_normal


class KeyQueue(nn.Module):
    """Holds the last `size` pushed rows in `keys` [size, dim], as in MoCo (He et al. 2020).

    Args:
        size: The number of keys.
        dim: The size of each key.
    """

    keys: Tensor

    def __init__(self, size: int, dim: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.empty(size, dim, dtype=torch.float32))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Fill the queue with random unit vectors."""
        size, dim = self.keys.shape
        self.keys = F.normalize(sample_normal(size, dim, like=self.keys))

    def forward(self) -> Tensor:
        """Return the keys [size, dim], the oldest first."""
        return self.keys

    def push(self, keys: Tensor) -> None:
        """Append `keys` [B, dim], and drop as many of the oldest."""
        size = len(self.keys)
        # Not in place, because a pending backward pass may hold the previous tensor.
        self.keys = torch.cat([self.keys, keys.detach()])[-size:]

    def extra_repr(self) -> str:
        size, dim = self.keys.shape
        return f"size={size}, dim={dim}"
