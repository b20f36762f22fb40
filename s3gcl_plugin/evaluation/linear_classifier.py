"""A calibrated linear classifier, with its hyperparameters selected on validation examples."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.evaluation.design_matrix import BlockFeatures, DesignMatrix
from s3gcl_plugin.evaluation.logistic import fit_logistic_path
from s3gcl_plugin.tensors.ridge import solve_ridge

# The penalties are for rows of about unit norm.
_SCREENING_PENALTY = 2
_RIDGE_PENALTIES = (30, 10, 3, 1, 0.3, 0.05)
_LOGISTIC_PENALTIES = (2, 0.4, 0.08, 0.015, 0.002)
_SHORTLIST_SIZE = 2
_AVERAGED_MODEL_COUNT = 5
_MIN_RELATIVE_VARIANCE = 1e-10  # below it, a column is constant up to rounding error

type BlockWeights = tuple[float, ...]
"""The relative norm of each block of columns."""


class Examples(NamedTuple):
    """Embeddings [N, D] and their classes [N]."""

    z: Tensor
    y: Tensor


class _LinearModel(NamedTuple):
    val_loss: float
    weight: Tensor
    bias: Tensor


@torch.no_grad()
def fit_linear_classifier(
    train: Examples,
    val: Examples,
    num_classes: int,
    block_widths: Sequence[int] = (),
    weight_factors: Sequence[Sequence[BlockWeights]] = (((1.0,),),),
) -> tuple[Tensor, Tensor]:
    """Return the weight [C, D] and bias [C] of a classifier fitted on `train`, selected on `val`.

    A coordinate search scores block weights by one ridge regression each. The best two get a ridge
    path, and the better of those a logistic path too. Each model gets the temperature with the
    lowest validation cross-entropy. The result is the mean of the five best models, which has a
    lower variance than the best one.

    Args:
        train: The training examples.
        val: The validation examples.
        num_classes: The number of logits.
        block_widths: The widths of any number of blocks of columns. By default there is one.
        weight_factors: The blocks' relative norms are the product of one candidate of each factor.
            A 0 drops a block. The search starts from each factor's first candidate.
    """
    mean = train.z.mean(0)
    x = train.z - mean
    val = Examples(val.z - mean, val.y)
    targets = F.one_hot(train.y, num_classes).to(x.dtype)
    class_prior = targets.mean(0)
    variances = x.square().mean(0)
    variances = variances.where(variances > _MIN_RELATIVE_VARIANCE * mean.square(), 0)
    features = BlockFeatures(x, targets, variances, block_widths or [x.size(1)])

    def compute_screening_loss(block_weights: BlockWeights) -> float:
        design = features.build_design_matrix(block_weights)
        return _fit_ridge_model(design, _SCREENING_PENALTY, class_prior, val).val_loss

    shortlist = _search_block_weights(weight_factors, compute_screening_loss)[:_SHORTLIST_SIZE]
    designs = [features.build_design_matrix(block_weights) for block_weights in shortlist]
    models = []
    design_losses = []
    for design in designs:
        path = [_fit_ridge_model(design, penalty, class_prior, val) for penalty in _RIDGE_PENALTIES]
        models += path
        design_losses.append(min(model.val_loss for model in path))
    best_design = designs[design_losses.index(min(design_losses))]
    models += _fit_logistic_models(best_design, targets, val)

    best_models = sorted(models, key=lambda model: model.val_loss)[:_AVERAGED_MODEL_COUNT]
    mean_weight = torch.stack([model.weight for model in best_models]).mean(0)
    weight = mean_weight.T.contiguous()
    bias = torch.stack([model.bias for model in best_models]).mean(0)
    return weight, bias - weight @ mean


def _search_block_weights(
    factors: Sequence[Sequence[BlockWeights]], compute_loss: Callable[[BlockWeights], float]
) -> list[BlockWeights]:
    """Choose each factor's candidate in turn, and return all weights tried, the best first."""
    losses: dict[BlockWeights, float] = {}
    choices = [candidates[0] for candidates in factors]
    for index, candidates in enumerate(factors):
        candidate_losses = []
        for candidate in candidates:
            choices[index] = candidate
            block_weights = tuple(map(math.prod, zip(*choices, strict=True)))
            if block_weights not in losses:
                losses[block_weights] = compute_loss(block_weights)
            candidate_losses.append(losses[block_weights])
        choices[index] = candidates[candidate_losses.index(min(candidate_losses))]
    return sorted(losses, key=losses.__getitem__)


def _fit_ridge_model(
    design: DesignMatrix, penalty: float, class_prior: Tensor, val: Examples
) -> _LinearModel:
    weight = solve_ridge(design.gram, design.moments, penalty)
    return _calibrate_temperature(design.expand_weight(weight), class_prior, val)


def _fit_logistic_models(
    design: DesignMatrix, targets: Tensor, val: Examples
) -> list[_LinearModel]:
    """Fit decreasing penalties, and stop after the first that raises the validation loss."""
    models = []
    previous_loss = math.inf
    path = fit_logistic_path(design.build_rows(), targets, design.gram, _LOGISTIC_PENALTIES)
    for weight, bias in path:
        model = _calibrate_temperature(design.expand_weight(weight), bias, val)
        models.append(model)
        if model.val_loss > previous_loss:
            break
        previous_loss = model.val_loss
    return models


def _calibrate_temperature(weight: Tensor, bias: Tensor, val: Examples) -> _LinearModel:
    """Scale the logits by the inverse temperature with the lowest cross-entropy on `val`."""
    scales = torch.logspace(-2, 5.5, 31, base=2, device=weight.device)
    logits = weight.T @ val.z.T + bias[:, None]  # [C, N]
    logits -= logits.amax(0)
    mean_true_logit = logits.gather(0, val.y[None]).mean()
    mean_log_sum_exps = [(logits * scale).exp_().sum(0).log_().mean() for scale in scales]
    losses = torch.stack(mean_log_sum_exps) - scales * mean_true_logit
    best_loss, best_index = losses.min(0)
    return _LinearModel(float(best_loss), weight * scales[best_index], bias * scales[best_index])
