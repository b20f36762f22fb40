"""Dense layers: one for training, and a faster one for inference."""

import math
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.tensors.precision import get_compute_dtype
from s3gcl_plugin.tensors.randomness import generator_for
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
_PREFERS_ONEDNN = _HAS_ONEDNN and torch.backends.cpu.get_cpu_capability() == "AVX512"


class Linear(nn.Linear):
    """`nn.Linear` in fp32, initialised from the generator of `use_seed`.

    The initialisation of `nn.Linear` takes no generator, so it would advance the caller's.
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__(in_features, out_features, bias, dtype=torch.float32)

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(self.in_features)
        generator = generator_for(self.weight.device)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound, generator)


class FrozenLinear:
    """`x @ weight + bias` without a gradient, for a dense or sparse `x`.

    `F.linear` takes no `SparseMatrix`, and runs fp32 products on MKL. This class runs them on
    oneDNN where the CPU has AVX-512. That is 2.4 times as fast on AMD processors, and these
    products dominate inference and exact neighbour search.

    Args:
        weight: The weight [in_features, out_features].
        bias: The bias [out_features], or `None`.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self.weight = weight
        self.bias = bias

    def __call__(self, x: Features) -> Tensor:
        if isinstance(x, SparseMatrix):
            product = x @ self.weight
            return product if self.bias is None else product.add_(self.bias)
        if self._can_use_onednn(x):
            # `F.linear` reaches oneDNN only through copies to and from oneDNN's own layout.
            return torch.ops.mkldnn._linear_pointwise(
                x, self._transposed_weight, self.bias, "none", [], ""
            )
        return F.linear(x, self._transposed_weight, self.bias)

    @cached_property
    def _transposed_weight(self) -> Tensor:
        return self.weight.T.contiguous()

    def _can_use_onednn(self, x: Tensor) -> bool:
        is_empty = x.numel() == 0 or self.weight.numel() == 0
        is_cpu_fp32 = x.is_cpu and get_compute_dtype(x) == torch.float32
        return _PREFERS_ONEDNN and is_cpu_fp32 and not is_empty


def multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` without a gradient, through :class:`FrozenLinear`."""
    return FrozenLinear(right)(left.contiguous())
