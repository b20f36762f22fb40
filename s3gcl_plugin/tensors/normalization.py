"""Row normalisation to unit length."""

import torch
from torch import Tensor


def normalize_rows(x: Tensor) -> Tensor:
    """Scale the rows of `x` [N, D] to unit length.

    A zero row stays zero and has a zero gradient. `F.normalize` would multiply its gradient by
    1e12, and a ReLU's output can have such rows.
    """
    norms = torch.linalg.vector_norm(x, dim=1, keepdim=True)
    scale = norms.masked_fill(norms == 0, torch.inf).reciprocal()
    return x * scale.to(x.dtype)
