"""The meta-learner: a non-negative weighted sum of the base learners' out-of-fold predictions."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from scipy.optimize import nnls
from torch import Tensor

from s3gcl_plugin.evaluation.targets import Target

_L2_PENALTY = 1.0  # for terms whose rows have about unit length
_MIN_RELATIVE_NORM = 0.01  # of the centred labels: a smaller term is not scaled up to unit length
_MAX_STEPS = 30
_TOLERANCE = 3e-4
_STEP_SIZES = (1, 0.5, 0.25, 0.1, 0.03)
_MIN_SIGNIFICANT_GAIN = 2.0  # the loss reduction that a noise term exceeds with probability 1/40


@dataclass(frozen=True, eq=False)
class MetaLearner:
    """A generalised linear model on T terms, with non-negative weights.

    Attributes:
        weights: The weight [T] of each term.
        bias: The bias [C].
        importances: The weights [T] of the terms after standardisation.
    """

    weights: Tensor
    bias: Tensor
    importances: Tensor

    @classmethod
    def fit(cls, terms: Tensor, expected: Tensor, target: Target, prior: Tensor) -> MetaLearner:
        """Minimise the L2-penalised loss, by Newton's method with a backtracking line search.

        Args:
            terms: The base learners' out-of-fold predictions [T, n, C].
            expected: The encoded labels [n, C].
            target: The target, which defines the loss.
            prior: The mean encoded label [C], toward which the bias is regularised.
        """
        term_count = len(terms)
        prior_outputs = target.apply_link(prior)
        if target.width > 1:  # logits are invariant to a shift
            terms = terms - terms.mean(2, keepdim=True)
        row_count = max(len(expected), 1)
        norms = torch.linalg.vector_norm(terms, dim=(1, 2)) / row_count**0.5
        # Without the floor, a term of rounding errors could get a weight of millions, which would
        # dominate the output of any node where that term is not negligible.
        label_norm = torch.linalg.vector_norm(expected - prior) / row_count**0.5
        min_norm = max(_MIN_RELATIVE_NORM * float(label_norm), 1e-9)
        scale = norms.clamp(min=min_norm).reciprocal()
        standardized = terms * scale[:, None, None]

        def evaluate_parameters(parameters: Tensor) -> tuple[Tensor, Tensor]:
            bias = prior_outputs + parameters[term_count:]
            outputs = torch.tensordot(parameters[:term_count], standardized, 1) + bias
            penalty = _L2_PENALTY * parameters.square().sum() / 2
            return outputs, target.compute_loss(outputs, expected) + penalty

        parameters = terms.new_zeros(term_count + target.width)  # the weights, then the bias
        outputs, loss = evaluate_parameters(parameters)
        for _ in range(_MAX_STEPS):
            previous_loss = loss
            gradient, hessian = _compute_derivatives(
                standardized, parameters, outputs, expected, target
            )
            step = _solve_newton_step(gradient, hessian, parameters[:term_count])
            for step_size in _STEP_SIZES:
                candidate = parameters + step_size * step
                outputs, loss = evaluate_parameters(candidate)
                if loss <= previous_loss:
                    parameters = candidate
                    break
            has_improved = previous_loss - loss > _TOLERANCE * previous_loss
            if not has_improved:
                break

        importances = parameters[:term_count]
        return cls(importances * scale, prior_outputs + parameters[term_count:], importances)

    @property
    def shares(self) -> Tensor:
        """The importances [T], normalised to a sum of 1."""
        return self.importances / self.importances.sum().clamp(min=1e-12)

    def predict(self, terms: Tensor) -> Tensor:
        """Return the outputs [n, C] for `terms` [T, n, C]."""
        return torch.tensordot(self.weights, terms, 1) + self.bias

    def fit_additional_term(self, terms: Tensor, expected: Tensor, target: Target) -> MetaLearner:
        """Return a meta-learner on one more term, the last of `terms` [T + 1, n, C].

        The other terms keep their relative weights. The new one gets a weight of 0 unless it
        reduces the loss on the encoded labels `expected` [n, C] significantly.
        """
        combined = self.predict(terms[:-1]) - self.bias
        pair = torch.stack([combined, terms[-1]])
        prior = target.apply_inverse_link(self.bias)
        restricted = MetaLearner.fit(pair[:1], expected, target, prior)
        full = MetaLearner.fit(pair, expected, target, prior)
        restricted_loss = target.compute_loss(restricted.predict(pair[:1]), expected)
        full_loss = target.compute_loss(full.predict(pair), expected)

        if restricted_loss - full_loss > _MIN_SIGNIFICANT_GAIN:
            weights = torch.cat([self.weights * full.weights[0], full.weights[1:]])
            importances = torch.cat([self.shares * full.importances[0], full.importances[1:]])
            return MetaLearner(weights, full.bias, importances)
        return MetaLearner(F.pad(self.weights, (0, 1)), self.bias, F.pad(self.importances, (0, 1)))


def _compute_derivatives(
    terms: Tensor, parameters: Tensor, outputs: Tensor, expected: Tensor, target: Target
) -> tuple[Tensor, Tensor]:
    """Return the gradient [T + C] and the Hessian [T + C, T + C] of the penalised loss."""
    predicted = target.apply_inverse_link(outputs)
    errors = predicted - expected
    loss_gradient = torch.cat([terms.flatten(1) @ errors.flatten(), errors.sum(0)])
    gradient = loss_gradient + _L2_PENALTY * parameters

    # The Hessian of one node's loss is diag(diagonal) - rank_one rank_oneᵀ.
    diagonal, rank_one = target.compute_hessian(predicted)
    projections = (terms * rank_one).sum(2, keepdim=True)
    hessian_products = (terms * diagonal).addcmul_(rank_one, projections, value=-1)
    weight_block = terms.flatten(1) @ hessian_products.flatten(1).T
    cross_block = hessian_products.sum(1)
    bias_block = diagonal.sum(0).diag() - rank_one.T @ rank_one
    weight_rows = torch.cat([weight_block, cross_block], 1)
    bias_rows = torch.cat([cross_block.T, bias_block], 1)
    hessian = torch.cat([weight_rows, bias_rows]).double()
    # The factor keeps the matrix positive definite despite rounding errors.
    hessian.diagonal().mul_(1 + 1e-5).add_(_L2_PENALTY)
    return gradient, hessian


def _solve_newton_step(gradient: Tensor, hessian: Tensor, weights: Tensor) -> Tensor:
    """Return the step [T + C] that minimises the quadratic model, subject to `weights` ≥ 0."""
    term_count = len(weights)
    weight_gradient, bias_gradient = gradient[:, None].tensor_split([term_count])
    weight_rows, bias_rows = hessian.tensor_split([term_count])
    weight_block, cross_block = weight_rows.tensor_split([term_count], 1)
    transposed_cross_block, bias_block = bias_rows.tensor_split([term_count], 1)

    # The bias is unconstrained, so it is eliminated by the Schur complement.
    right_hand_sides = torch.cat([transposed_cross_block, bias_gradient], 1)
    solutions = torch.linalg.solve(bias_block, right_hand_sides)
    bias_per_weight, bias_offset = solutions.tensor_split([term_count], 1)
    reduced_hessian = weight_block - cross_block @ bias_per_weight
    reduced_gradient = weight_gradient - cross_block @ bias_offset

    # What remains is a non-negative least squares problem in the new weights.
    factor = torch.linalg.cholesky(reduced_hessian)
    whitened_gradient = torch.linalg.solve_triangular(factor, reduced_gradient, upper=False)
    weights = weights.double()
    least_squares_target = factor.T @ weights - whitened_gradient[:, 0]
    new_weights, _ = nnls(factor.T.numpy(), least_squares_target.numpy())

    weight_step = torch.from_numpy(new_weights) - weights
    bias_step = -bias_offset[:, 0] - bias_per_weight @ weight_step
    return torch.cat([weight_step, bias_step]).float()
