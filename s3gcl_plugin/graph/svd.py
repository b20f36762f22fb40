"""A randomised truncated SVD of a dense or sparse feature matrix."""

import torch
from torch import Tensor

from s3gcl_plugin.tensors.randomness import sample_normal
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

_OVERSAMPLING = 16
_POWER_ITERATIONS = 3


def compute_singular_vectors(
    x: Features, rank: int, smoothing: SparseMatrix | None = None
) -> Tensor:
    """Return the leading right singular vectors of `x` [N, F] as columns [F, min(rank, N, F)].

    It is randomised subspace iteration (Halko et al. 2011), so `x` may be sparse. With a
    symmetric `smoothing` S [N, N], they are those of (I + S) x, which is never formed.
    """

    def apply_smoothing(z: Tensor) -> Tensor:
        return z if smoothing is None else (smoothing @ z).add_(z)

    feature_count = x.shape[1]
    rank = min(rank, *x.shape)
    basis_size = min(rank + _OVERSAMPLING, feature_count)
    values = x if isinstance(x, Tensor) else x.values
    basis = sample_normal(feature_count, basis_size, like=values)
    for _ in range(_POWER_ITERATIONS):
        projected = apply_smoothing(x @ basis)
        basis = torch.linalg.qr(x.T @ apply_smoothing(projected)).Q
    projected = apply_smoothing(x @ basis)
    gram = (projected.T @ projected).double()
    eigenvectors = torch.linalg.eigh(gram).eigenvectors  # in ascending order of eigenvalue
    rotation = eigenvectors.flip(1)[:, :rank]
    return basis @ rotation.to(basis.dtype)
