"""The baselines that the ensemble is compared with.

Each function fits on `training_set`, and returns the outputs [n, C] for `test_inputs`, by the
identifier of their row in the scores.
"""

import torch
from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs, select_rows
from s3gcl_plugin.pipeline.ensemble.label_propagation import split_by_operator
from s3gcl_plugin.pipeline.ensemble.learners.boosted_trees import BoostedTreesLearner
from s3gcl_plugin.pipeline.ensemble.learners.boosting import LEARNING_RATE
from s3gcl_plugin.pipeline.ensemble.out_of_fold import OutOfFoldPredictions
from s3gcl_plugin.pipeline.ensemble.specs import FEATURE_BRANCH_SPECS, fit_learners, has_few_classes
from s3gcl_plugin.pipeline.ensemble.training_set import TrainingSet


def predict_graph_baselines(
    training_set: TrainingSet, test_inputs: LearnerInputs
) -> dict[str, Tensor]:
    """Return the outputs of the baselines that read edges."""
    inputs = training_set.inputs
    targets = training_set.targets
    target = targets.target
    propagated = test_inputs.get_dense_matrix("propagated_labels")
    residuals = split_by_operator(propagated)["local_diffusion"]
    outputs = {"label_propagation": target.apply_link(residuals + targets.prior)}
    if has_few_classes(inputs):
        x = _build_tree_inputs(inputs, targets.rows)
        trees = BoostedTreesLearner.average(BoostedTreesLearner.fit(x, targets, 2 * LEARNING_RATE))
        tree_outputs = trees(_build_tree_inputs(test_inputs))
        outputs["neighbor_mean_trees"] = tree_outputs + target.apply_link(targets.prior)
    return outputs


def predict_feature_baselines(
    training_set: TrainingSet, test_inputs: LearnerInputs
) -> dict[str, Tensor]:
    """Return the outputs of the feature branch without distillation, and of the prior."""
    inputs = training_set.inputs
    targets = training_set.targets
    outputs = {}
    fits = fit_learners(FEATURE_BRANCH_SPECS, inputs, targets)
    if fits:
        predictions = OutOfFoldPredictions.compute(fits, inputs, targets)
        branch = predictions.build_branch([predictions.fit_meta_learner()])
        outputs["features_only"] = branch(test_inputs)

    assert test_inputs.nodes is not None
    constant_row = "majority_class" if targets.target.classes else "mean"
    prior_outputs = targets.target.apply_link(targets.prior)
    outputs[constant_row] = prior_outputs.expand(len(test_inputs.nodes), -1)
    return outputs


def _build_tree_inputs(inputs: LearnerInputs, rows: Tensor | None = None) -> Tensor:
    blocks = [inputs.get_dense_matrix("neighborhood")]
    has_non_tabular_features = inputs.graph.x.shape[1] > len(inputs.statistics.column_index)
    if has_non_tabular_features:
        blocks.append(inputs.get_dense_matrix("leading_components"))
    return torch.cat([select_rows(block, rows) for block in blocks], 1)
