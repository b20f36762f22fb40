"""Gradient boosting for all folds at once."""

import math

import torch
from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.learners.tree_growing import BinnedColumns, Trees, grow_trees
from s3gcl_plugin.tensors.randomness import sample_permutation
from s3gcl_plugin.tensors.sparse import Features

LEARNING_RATE = 0.1
"""The learning rate for one tree per round and fold, on few rows."""

_ROWS_AT_BASE_RATE = 8000
_MAX_RATE_FACTOR = 2.5
_MIN_ROWS_AT_BASE_RATE = 100  # with fewer, the time of a round is all overhead
_MAX_TARGET_ELEMENTS = 200_000  # rows × outputs
_COLUMN_FRACTION = 0.5  # that a round may split
_MIN_COLUMNS = 12
_MIN_LEAF_ROWS = 20  # or fewer, in proportion, in a small training set

_MIN_RELATIVE_GAIN = 5e-3  # of the loss reduction so far, or of the remaining loss if that is less
# Separable classes would lower the loss without end, by scaling logits as the meta-learner can.
_SEPARATED_LOSS_FRACTION = 0.03
# These two are in rounds × the learning rate.
_MAX_BOOSTING_LENGTH = 30
_EARLY_STOPPING_LENGTH = 1


def grow_fold_trees(x: Features, targets: FoldTargets, base_rate: float) -> list[dict[str, Tensor]]:
    """Return each fold's trees, as the arguments of a `BoostedTreesLearner`."""
    targets = targets.truncate(_MAX_TARGET_ELEMENTS // targets.target.width)
    columns = BinnedColumns.from_rows(x.to_dense()[: len(targets)])
    output_weights = _build_output_weights(targets.target.width)
    learning_rate = base_rate * _compute_rate_factor(len(output_weights), len(targets))
    rounds = _run_boosting(columns, targets, len(output_weights), learning_rate)

    fold_tensors = []
    for fold in range(targets.fold_count):
        fold_slice = slice(fold * len(output_weights), (fold + 1) * len(output_weights))
        fields = zip(*rounds, strict=True)
        trees = Trees(*(torch.cat([tensor[fold_slice] for tensor in field]) for field in fields))
        tensors = trees.to_tensors()
        tensors["leaf_values"] *= learning_rate
        tensors["output_weights"] = output_weights.repeat(len(rounds), 1)
        fold_tensors.append(tensors)
    return fold_tensors


def _run_boosting(
    columns: BinnedColumns, targets: FoldTargets, tree_count: int, learning_rate: float
) -> list[Trees]:
    """Return the trees of each round, for as long as the out-of-fold loss falls.

    A round has a tree for each fold and, within it, for each of the last `tree_count` outputs.
    """
    target = targets.target
    expected = targets.out_of_fold_values
    # These are [K, C, n]: with few classes, operations along a last dimension C are slow.
    values = targets.values.permute(1, 2, 0).contiguous()
    outputs = target.apply_link(targets.prior)[:, None].expand_as(values).contiguous()
    train_mask = targets.train_mask.permute(1, 2, 0).float().contiguous()
    column_count = len(columns.values)
    sampled_column_count = max(math.ceil(_COLUMN_FRACTION * column_count), _MIN_COLUMNS)
    min_leaf_rows = min(max(len(targets) // 20, 2), _MIN_LEAF_ROWS)

    def project_to_trees(derivative: Tensor) -> Tensor:
        tree_derivative = derivative[:, -tree_count:]
        return (tree_derivative * train_mask).flatten(0, 1)

    initial_loss = float(target.compute_loss(targets.prior_outputs, expected))
    best_loss = initial_loss
    best_round_count = 0
    rounds: list[Trees] = []
    while len(rounds) < _MAX_BOOSTING_LENGTH / learning_rate:
        predicted = outputs.softmax(1) if target.classes else outputs
        diagonal, rank_one = target.compute_hessian(predicted)
        gradient = project_to_trees(predicted - values)
        hessian = project_to_trees(diagonal - rank_one**2)
        column_index = sample_permutation(column_count, gradient.device)[:sampled_column_count]
        min_hessian = min_leaf_rows * hessian.mean(1)
        trees, steps = grow_trees(columns, column_index, gradient, hessian, min_hessian)
        rounds.append(trees)
        outputs[:, -tree_count:].add_(steps.unflatten(0, (-1, tree_count)), alpha=learning_rate)

        out_of_fold_outputs = targets.select_out_of_fold(outputs.permute(2, 0, 1))
        loss = float(target.compute_loss(out_of_fold_outputs, expected))
        if best_loss - loss > _MIN_RELATIVE_GAIN * min(initial_loss - best_loss, loss):
            best_loss = loss
            best_round_count = len(rounds)
        if len(rounds) >= best_round_count + _EARLY_STOPPING_LENGTH / learning_rate:
            break
        if target.classes and best_loss < _SEPARATED_LOSS_FRACTION * initial_loss:
            break
    return rounds[: max(best_round_count, 1)]


def _compute_rate_factor(trees_per_round: int, row_count: int) -> float:
    """Return the learning rate's factor, which grows with the cost of a round.

    Many rows also make a large step less noisy.
    """
    if row_count < _MIN_ROWS_AT_BASE_RATE:
        return _MAX_RATE_FACTOR
    class_factor = min(trees_per_round, 2)
    row_factor = row_count / _ROWS_AT_BASE_RATE
    return min(max(class_factor, row_factor), _MAX_RATE_FACTOR)


def _build_output_weights(output_count: int) -> Tensor:
    """Return the weights [trees per round, C] of the trees. Two classes need only one logit."""
    identity = torch.eye(output_count, dtype=torch.float32)
    return identity[1:] if output_count == 2 else identity
