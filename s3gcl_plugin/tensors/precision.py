"""The choice of floating-point precision, by what the hardware supports."""

import torch
from torch import Tensor

PRECISIONS = ("auto", "fp32", "bf16")
"""The precisions that :func:`autocast` takes."""


def has_fast_bf16(device: torch.device) -> bool:
    """Return whether `device` has bf16 hardware. Emulated products can be 180 times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    try:
        # oneDNN's own check also passes on AVX-512 without BF16, where it only emulates.
        return (
            device.type == "cpu"
            and torch.backends.mkldnn.is_available()
            and torch.cpu._is_avx512_bf16_supported()
            and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        )
    except AttributeError:  # both checks are private, so a later torch may drop them
        return False


def autocast(device: torch.device, precision: str = "auto") -> torch.autocast:
    """Return a context in which matrix products use `precision`, one of `PRECISIONS`."""
    enabled = has_fast_bf16(device) if precision == "auto" else precision == "bf16"
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


def get_compute_dtype(x: Tensor) -> torch.dtype:
    """Return the dtype in which a product with `x` runs under the current autocast."""
    if torch.is_autocast_enabled(x.device.type):
        return torch.get_autocast_dtype(x.device.type)
    return x.dtype
