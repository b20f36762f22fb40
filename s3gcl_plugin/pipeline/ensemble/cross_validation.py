"""Nested cross-validation: the outputs that are scored.

Each outer fold is predicted by an ensemble that is fitted anew without that fold's labels. So they
reach no base learner, stopping step, propagated label, distilled target, pruning or weight.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.baselines import (
    predict_feature_baselines,
    predict_graph_baselines,
)
from s3gcl_plugin.pipeline.ensemble.fitting import fit_branches
from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs
from s3gcl_plugin.pipeline.ensemble.scores import COLD_START, TRANSDUCTIVE
from s3gcl_plugin.pipeline.ensemble.training_set import TrainingSet
from s3gcl_plugin.progress import progress_logger
from s3gcl_plugin.tensors.randomness import use_seed

_MIN_OUTER_FOLDS = 3
_MAX_OUTER_FOLDS = 5
_PREFERRED_FOLD_SIZE = 100
# Each scored fold costs a fit, so no more are scored than these limits need.
_MAX_SCORED_FOLDS = 3
_SUFFICIENT_SCORED_NODES = 1000
_INNER_FOLD_COUNT = 3
_MAX_NEGLIGIBLE_ISOLATED_SHARE = 0.05


class HeldOutOutputs(NamedTuple):
    """Predictions for n nodes, by models that were fitted without their labels.

    Attributes:
        nodes: The node indices [n].
        outputs: The outputs [n, C].
        prior_outputs: The outputs [n, C] of the mean label in each model's training set.
    """

    nodes: Tensor
    outputs: Tensor
    prior_outputs: Tensor

    @classmethod
    def concatenate(cls, parts: Sequence[HeldOutOutputs]) -> HeldOutOutputs:
        """Return the predictions for the nodes of all `parts`."""
        return cls(*map(torch.cat, zip(*parts, strict=True)))


type OutputTable = dict[str, dict[str, HeldOutOutputs]]
"""Predictions by the identifier of their row in the scores, and then by evaluation setting."""


def sample_outer_folds(target: Target, y: Tensor) -> list[Tensor]:
    """Return the masks [N] of the folds to score. Each is a stratified part of the labels `y`."""
    labelled_mask = target.get_labelled_mask(y)
    label_count = int(labelled_mask.sum())
    fold_count = min(max(label_count // _PREFERRED_FOLD_SIZE, _MIN_OUTER_FOLDS), _MAX_OUTER_FOLDS)
    sufficient_count = math.ceil(_SUFFICIENT_SCORED_NODES * fold_count / label_count)
    scored_count = min(sufficient_count, _MAX_SCORED_FOLDS)
    fold = target.assign_folds(y, fold_count)
    return [labelled_mask & (fold == index) for index in range(scored_count)]


def cross_validate(
    training_set: TrainingSet,
    fold_masks: Sequence[Tensor],
    cold_start_mask: Tensor | None,
    readout: str,
    compare: bool,
    seed: int,
) -> OutputTable:
    """Predict the training nodes of each outer fold.

    Args:
        training_set: The training set of the ensemble that is scored.
        fold_masks: The mask [N] of each outer fold.
        cold_start_mask: The nodes that the encoder was not trained on, if it reads features.
        readout: The argument of :func:`fit_branches`.
        compare: Whether to predict by the baselines too.
        seed: The seed of each fold's fit.
    """
    parts: dict[str, dict[str, list[HeldOutOutputs]]] = {}
    for index, fold_mask in enumerate(fold_masks, 1):
        progress_logger.info(f"Scoring the model: fold {index} of {len(fold_masks)}.")
        with use_seed(seed):
            table = _predict_fold(training_set, fold_mask, cold_start_mask, readout, compare)
        for name, row in table.items():
            for setting, outputs in row.items():
                parts.setdefault(name, {}).setdefault(setting, []).append(outputs)
    return {
        name: {setting: HeldOutOutputs.concatenate(row[setting]) for setting in row}
        for name, row in parts.items()
    }


def _predict_fold(
    training_set: TrainingSet,
    fold_mask: Tensor,
    cold_start_mask: Tensor | None,
    readout: str,
    compare: bool,
) -> OutputTable:
    fold_set, test_inputs = training_set.hold_out(fold_mask, _INNER_FOLD_COUNT)
    nodes = test_inputs.nodes
    assert nodes is not None
    is_cold_start = torch.zeros_like(nodes, dtype=torch.bool)
    if cold_start_mask is not None and readout != "graph":
        is_cold_start = cold_start_mask[nodes]
    has_cold_start = bool(is_cold_start.any())
    if readout == "auto" and not has_cold_start and not _has_many_isolated_nodes(test_inputs):
        readout = "graph"  # the feature branch would take half of the time, and predict few nodes

    ensemble = fit_branches(fold_set, cold_start_mask, readout).ensemble
    transductive = {"model": ensemble.predict(test_inputs)}
    cold_start = {}
    if has_cold_start:
        assert ensemble.feature_branch is not None
        cold_start["model"] = ensemble.feature_branch(test_inputs)
    if compare:
        transductive |= predict_graph_baselines(fold_set, test_inputs)
        feature_baselines = predict_feature_baselines(fold_set, test_inputs)
        transductive |= feature_baselines
        cold_start |= feature_baselines

    prior_outputs = test_inputs.target.apply_link(fold_set.targets.prior).expand(len(nodes), -1)
    table = {}
    for name, outputs in transductive.items():
        table[name] = {TRANSDUCTIVE: HeldOutOutputs(nodes, outputs, prior_outputs)}
        if has_cold_start and name in cold_start:
            tensors = nodes, cold_start[name], prior_outputs
            table[name][COLD_START] = HeldOutOutputs(*(tensor[is_cold_start] for tensor in tensors))
    return table


def _has_many_isolated_nodes(inputs: LearnerInputs) -> bool:
    is_isolated = inputs.graph.degree[inputs.nodes] == 0
    return bool(is_isolated.sum() > _MAX_NEGLIGIBLE_ISOLATED_SHARE * len(is_isolated))
