"""Dropout that draws from the generator of `use_seed`."""

import math

import torch
from torch import Tensor, nn

from s3gcl_plugin.tensors.randomness import generator_for

_BYTE_VALUE_COUNT = 256
_BYTES_PER_WORD = 8


def dropout(x: Tensor, p: float, training: bool = True) -> Tensor:
    """Zero each entry of `x` with probability `p`, and rescale the rest to preserve the mean.

    `F.dropout` takes no generator, so it would advance the caller's global one. It is also about
    five times slower on a CPU, where it draws one random number for each entry. Here each entry
    takes one byte of a 64-bit draw, so `p` is rounded to a multiple of 1/256.
    """
    if not training or p == 0:
        return x
    if p == 1:
        return x * 0
    threshold = min(round(p * _BYTE_VALUE_COUNT), _BYTE_VALUE_COUNT - 1)
    word_count = math.ceil(x.numel() / _BYTES_PER_WORD)
    words = torch.empty(word_count, dtype=torch.int64, device=x.device)
    words.random_(torch.iinfo(torch.int64).min, None, generator=generator_for(x.device))
    random_bytes = words.view(torch.uint8)[: x.numel()].view(x.shape)
    keep_mask = random_bytes.ge_(threshold).to(x.dtype)
    scale = _BYTE_VALUE_COUNT / (_BYTE_VALUE_COUNT - threshold)
    return x * keep_mask.mul_(scale)


class Dropout(nn.Dropout):
    """:func:`dropout` as a module."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
