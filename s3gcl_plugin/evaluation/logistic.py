"""Multinomial logistic regression on centred features, along a path of penalties."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from s3gcl_plugin.tensors.ridge import factorize_gram

_MAX_LBFGS_ITERATIONS = 25


def fit_logistic_path(
    x: Tensor, targets: Tensor, gram: Tensor, penalties: Sequence[float]
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the weight [D, C] and the bias [C] of a softmax regression for each penalty.

    It minimises the summed cross-entropy plus penalty × ‖weight‖² / 2. Each fit is warm-started
    from the previous one.

    Args:
        x: Centred features [N, D].
        targets: One-hot classes [N, C].
        gram: XᵀX.
        penalties: The strengths of the L2 penalty, in descending order.
    """
    weight = x.new_zeros(x.size(1), targets.size(1))
    bias = (targets.sum(0) + 0.5).log()
    for penalty in penalties:
        weight, bias = _fit_logistic_regression(x, targets, gram, penalty, weight, bias)
        yield weight, bias


def _fit_logistic_regression(
    x: Tensor, targets: Tensor, gram: Tensor, penalty: float, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor]:
    # L-BFGS needs few iterations in whitened coordinates, where the Hessian is near the identity.
    curvature = 0.2 / targets.size(1)
    factor = factorize_gram(gram * curvature, penalty)
    bias_scale = (curvature * len(x)) ** -0.5
    whitened = torch.cat([factor.T @ weight, bias[None] / bias_scale])

    def unwhiten_parameters() -> tuple[Tensor, Tensor]:
        weight = torch.linalg.solve_triangular(factor.T, whitened[:-1], upper=True)
        bias = whitened[-1] * bias_scale
        return weight, bias

    def compute_loss_and_gradient() -> Tensor:
        """The gradient is in closed form, so this also runs under `torch.inference_mode`."""
        weight, bias = unwhiten_parameters()
        logits = weight.T @ x.T + bias[:, None]  # [C, N]
        log_probabilities = logits.log_softmax(0)
        residuals = log_probabilities.exp() - targets.T

        weight_gradient = (residuals @ x).T + penalty * weight
        weight_gradient = torch.linalg.solve_triangular(factor, weight_gradient, upper=False)
        bias_gradient = residuals.sum(1) * bias_scale
        whitened.grad = torch.cat([weight_gradient, bias_gradient[None]])

        log_likelihood = (log_probabilities * targets.T).sum()
        return penalty / 2 * weight.square().sum() - log_likelihood

    optimizer = torch.optim.LBFGS(
        [whitened],
        max_iter=_MAX_LBFGS_ITERATIONS,
        history_size=8,
        tolerance_change=1e-5 * len(x),
        line_search_fn="strong_wolfe",
    )
    optimizer.step(compute_loss_and_gradient)
    return unwhiten_parameters()
