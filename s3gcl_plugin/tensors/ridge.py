"""Ridge regression on centred rows: direct for few columns, and iterative for many."""

from collections.abc import Iterator

import torch
from torch import Tensor

from s3gcl_plugin.tensors.sparse import Features

_EPSILON = 1e-30  # keeps a division by zero finite


def factorize_gram(gram: Tensor, penalty: float | Tensor) -> Tensor:
    """Return the Cholesky factor of `gram` + `penalty` × I.

    The penalty is raised where rounding errors would leave that matrix indefinite.
    """
    trace = gram.trace()
    rounding_error = 8 * torch.finfo(gram.dtype).eps * trace
    shifted = gram.clone()
    shifted.diagonal().add_(rounding_error.clamp(min=penalty))
    for fraction in (1e-5, 1e-4, 1e-3):  # the rounding errors of duplicate rows accumulate
        factor, error_code = torch.linalg.cholesky_ex(shifted)
        if error_code == 0:
            return factor
        shifted.diagonal().add_(fraction * trace)
    return torch.linalg.cholesky_ex(shifted).L


def solve_ridge(gram: Tensor, moments: Tensor, penalty: float | Tensor) -> Tensor:
    """Return the weights [F, C] that minimise ‖XW - Y‖² + `penalty` ‖W‖², from XᵀX and XᵀY."""
    return torch.cholesky_solve(moments, factorize_gram(gram, penalty))


def compute_leave_one_out_residuals(x: Tensor, targets: Tensor, relative_penalty: float) -> Tensor:
    """Return each row's residuals [N, C] under a ridge regression on all the other rows.

    Args:
        x: The rows [N, F].
        targets: The targets [N, C].
        relative_penalty: The penalty, as a fraction of the mean diagonal of the Gram matrix.
    """
    x = x.double() - x.double().mean(0)
    targets = targets - targets.mean(0)
    gram = x.T @ x
    penalty = relative_penalty * gram.diagonal().mean() + 1e-12
    pseudo_inverse = solve_ridge(gram, x.T, penalty)
    leverage = (x * pseudo_inverse.T).sum(1, keepdim=True) + 1 / len(x)
    residuals = targets - x @ (pseudo_inverse @ targets)
    return residuals / (1 - leverage)


def iterate_ridge(
    x: Features, mean: Tensor, targets: Tensor, mask: Tensor, penalty: float | Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the weights [F, C] and the outputs [N, C] after each step of conjugate gradients.

    It never forms XᵀX, so `x` may be sparse and of any width. Stopping early acts as a stronger
    penalty.

    Args:
        x: The rows [N, F].
        mean: The vector [F] that is subtracted from each row.
        targets: The targets [N, C]. Each column is an independent regression.
        mask: A matrix [N, C] with 1 at the training rows of each regression, and 0 elsewhere.
        penalty: The strength of the L2 penalty.
    """
    transposed = x.T

    def compute_residual(weights: Tensor, outputs: Tensor) -> Tensor:
        errors = (targets - outputs) * mask
        centered_moments = (transposed @ errors).addr_(mean, errors.sum(0), alpha=-1)
        return centered_moments.sub_(penalty * weights)

    weights = mean.new_zeros(len(mean), targets.size(1))
    outputs = torch.zeros_like(targets)
    direction = compute_residual(weights, outputs)
    residual_norm = _sum_squares(direction)
    while True:
        output_direction = x @ direction - mean @ direction
        curvature = _sum_squares(output_direction * mask) + penalty * _sum_squares(direction)
        step_size = residual_norm / (curvature + _EPSILON)
        weights = weights.addcmul(direction, step_size)
        outputs = outputs.addcmul(output_direction, step_size)
        yield weights, outputs

        residual = compute_residual(weights, outputs)
        previous_norm = residual_norm
        residual_norm = _sum_squares(residual)
        direction = residual.addcmul_(direction, residual_norm / (previous_norm + _EPSILON))


def _sum_squares(columns: Tensor) -> Tensor:
    return (columns * columns).sum(0)
