"""Fitting the stacking ensemble: base learners, distillation and meta-learners."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.branch import Branch
from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs
from s3gcl_plugin.pipeline.ensemble.label_inputs import LABEL_FUNCTIONS
from s3gcl_plugin.pipeline.ensemble.named_learner import NamedLearner
from s3gcl_plugin.pipeline.ensemble.out_of_fold import FoldFits, OutOfFoldPredictions
from s3gcl_plugin.pipeline.ensemble.specs import (
    EMBEDDING_SPEC,
    FEATURE_BRANCH_SPECS,
    GRAPH_BRANCH_SPECS,
    fit_learners,
)
from s3gcl_plugin.pipeline.ensemble.stacking import INPUT_REGIMES, StackingEnsemble
from s3gcl_plugin.pipeline.ensemble.training_set import TrainingSet
from s3gcl_plugin.progress import progress_logger

_SHARED_LEARNER = "distilled_feature_ridge"  # a member of both branches
_SHARED_LEARNER_HOPS = 2


class BranchFit(NamedTuple):
    """A fitted branch, and each base learner's share of the importance, by its name."""

    branch: Branch
    shares: dict[str, float]


@dataclass(frozen=True, eq=False)
class EnsembleFit:
    """A fitted ensemble, with its training data.

    Attributes:
        training_set: The training nodes.
        graph_fit: The graph branch, if it was fitted.
        feature_fit: The feature branch, if it was fitted.
    """

    training_set: TrainingSet
    graph_fit: BranchFit | None
    feature_fit: BranchFit | None

    @cached_property
    def ensemble(self) -> StackingEnsemble:
        """The prediction head."""
        graph_branch = self.graph_fit.branch if self.graph_fit else None
        feature_branch = self.feature_fit.branch if self.feature_fit else None
        return StackingEnsemble(self.training_set.inputs.statistics, graph_branch, feature_branch)


@torch.no_grad()
def fit_ensemble(
    node_inputs: NodeInputs,
    target: Target,
    max_nodes: int = 50_000,
    cold_start: Tensor | NodeInputs | None = None,
    readout: str = "auto",
    val_y: Tensor | None = None,
) -> EnsembleFit:
    """Fit the stacking ensemble on a partly labelled graph.

    Args:
        node_inputs: The graph, on the CPU. Without features, no feature branch is fitted.
        target: The column that `node_inputs.y` holds.
        max_nodes: The maximum number of nodes that a base learner is fitted on.
        cold_start: Nodes that the encoder was not trained on: a mask, or separate labelled nodes.
            An encoder memorises its training nodes, so only these give an unbiased weight for the
            embedding in the feature branch. If `None`, that branch does not read the embedding.
        readout: `mlp` for only the feature branch, if there is one, `graph` for only the graph
            branch, or `auto` for both.
        val_y: Validation labels [N]. They help to fit the graph branch's meta-learner, and reach no
            base learner.
    """
    training_set = TrainingSet.sample(node_inputs, target, max_nodes, val_y)
    return fit_branches(training_set, cold_start, readout)


def fit_branches(
    training_set: TrainingSet, cold_start: Tensor | NodeInputs | None, readout: str
) -> EnsembleFit:
    """Fit the ensemble on `training_set`. See :func:`fit_ensemble` for the other arguments."""
    inputs, all_targets, targets, _ = training_set
    has_features = inputs.graph.has_features
    feature_fit: BranchFit | None = None
    if has_features and readout == "mlp" and len(targets) == len(all_targets):
        students = fit_learners(FEATURE_BRANCH_SPECS, inputs, targets)  # there is nothing to distil
        feature_fit = _fit_feature_branch(students, inputs, targets, cold_start)
        return EnsembleFit(training_set, None, feature_fit)

    graph_learners = fit_learners(GRAPH_BRANCH_SPECS, inputs, targets)
    predictions = OutOfFoldPredictions.compute(graph_learners, inputs, targets)
    if not has_features:
        return EnsembleFit(training_set, _fit_graph_branch(predictions, training_set), None)

    distilled_targets = _distil_targets(predictions, inputs, all_targets)
    if readout == "graph":
        shared_specs = [spec for spec in FEATURE_BRANCH_SPECS if spec.name == _SHARED_LEARNER]
        students = fit_learners(shared_specs, inputs, distilled_targets)
    else:
        students = fit_learners(FEATURE_BRANCH_SPECS, inputs, distilled_targets)
        feature_fit = _fit_feature_branch(students, inputs, distilled_targets, cold_start)
    if readout == "mlp":
        return EnsembleFit(training_set, None, feature_fit)

    # Distilled on all nodes, it has weights for far more words than occur in the labelled ones.
    shared_fits = [fit.with_hops(_SHARED_LEARNER_HOPS) for fit in students[_SHARED_LEARNER]]
    predictions = predictions.with_learners({_SHARED_LEARNER: shared_fits}, inputs)
    return EnsembleFit(training_set, _fit_graph_branch(predictions, training_set), feature_fit)


def _distil_targets(
    teacher: OutOfFoldPredictions, inputs: LearnerInputs, all_targets: FoldTargets
) -> FoldTargets:
    """Return `all_targets` with the predictions of `teacher` as the unlabelled nodes' values.

    The values for fit k come from the teacher's fit k, with the labels of fold k masked.
    """
    targets = teacher.targets
    unlabelled_rows = all_targets.rows[len(targets) :]
    if len(unlabelled_rows) == 0:
        return all_targets

    target = inputs.target
    y = inputs.node_inputs.y
    assert y is not None and inputs.nodes is not None
    labelled_mask = target.get_labelled_mask(y)
    labelled_nodes = inputs.nodes[targets.rows]
    fold_nodes = [labelled_nodes[targets.fold == fold] for fold in range(targets.fold_count)]
    train_masks = [labelled_mask.index_fill(0, nodes, False) for nodes in fold_nodes]
    encoded = target.encode(y)
    label_inputs = {
        name: compute_label_input(inputs.graph, encoded, train_masks, inputs.statistics)
        for name, compute_label_input in LABEL_FUNCTIONS.items()
    }

    meta_learner = teacher.fit_meta_learner()
    soft_labels = []
    for fold in range(targets.fold_count):
        branch = teacher.build_branch([meta_learner], fold)
        matrices = {name: next(results)[inputs.nodes] for name, results in label_inputs.items()}
        fold_inputs = inputs.with_matrices(matrices)
        outputs = branch(fold_inputs, unlabelled_rows)
        soft_labels.append(target.apply_inverse_link(outputs))
    values = torch.cat([targets.values, torch.stack(soft_labels, 1)])
    return replace(all_targets, values=values)


def _fit_graph_branch(predictions: OutOfFoldPredictions, training_set: TrainingSet) -> BranchFit:
    """Fit a meta-learner for each of `INPUT_REGIMES`. The shares are those of the last."""
    progress_logger.info("Fitting the meta-learner.")
    inputs = training_set.inputs
    if training_set.val_y is not None:
        predictions = predictions.with_validation(inputs, training_set.val_y)
    unlabelled_predictions = predictions.with_zero_inputs(LABEL_FUNCTIONS, inputs)
    meta_learners = []
    for has_positions, has_labels in INPUT_REGIMES:
        regime_predictions = predictions if has_labels else unlabelled_predictions
        if not has_positions:
            regime_predictions = regime_predictions.without_readers("adjacency_embedding")
        meta_learners.append(regime_predictions.fit_meta_learner())
    return BranchFit(
        branch=predictions.build_branch(meta_learners),
        shares=predictions.compute_shares(meta_learners[-1]),
    )


def _fit_feature_branch(
    students: FoldFits,
    inputs: LearnerInputs,
    targets: FoldTargets,
    cold_start: Tensor | NodeInputs | None,
) -> BranchFit:
    """Fit the students' meta-learner, and add the embedding if it helps on `cold_start` nodes."""
    predictions = OutOfFoldPredictions.compute(students, inputs, targets).prune_learners()
    meta_learner = predictions.fit_meta_learner()
    if _has_cold_start_nodes(inputs, cold_start):
        assert cold_start is not None
        embedding_fits = fit_learners([EMBEDDING_SPEC], inputs, targets)
        if embedding_fits:
            predictions = predictions.with_learners(embedding_fits, inputs)
            terms, expected = _predict_cold_start_nodes(predictions, inputs, cold_start)
            meta_learner = meta_learner.fit_additional_term(terms, expected, inputs.target)
    return BranchFit(
        branch=predictions.build_branch([meta_learner]),
        shares=predictions.compute_shares(meta_learner),
    )


def _has_cold_start_nodes(inputs: LearnerInputs, cold_start: Tensor | NodeInputs | None) -> bool:
    if isinstance(cold_start, Tensor):
        return bool(cold_start[inputs.nodes].any())
    return cold_start is not None


def _predict_cold_start_nodes(
    predictions: OutOfFoldPredictions, inputs: LearnerInputs, cold_start: Tensor | NodeInputs
) -> tuple[Tensor, Tensor]:
    """Return the terms [T, nodes, C] and the target values [nodes, C] of the cold-start nodes."""
    if isinstance(cold_start, Tensor):
        row_mask = cold_start[inputs.nodes]
        expected = predictions.targets.out_of_fold_values
        return predictions.stacked_terms[:, row_mask], expected[row_mask]

    target = inputs.target
    assert cold_start.y is not None
    nodes = target.get_labelled_mask(cold_start.y).nonzero().flatten()
    cold_start_inputs = LearnerInputs(cold_start, inputs.statistics, target, nodes)
    learners = [NamedLearner.average(fits) for fits in predictions.fits.values()]
    terms = [term for learner in learners for term in learner(cold_start_inputs)]
    return torch.stack(terms), target.encode(cold_start.y[nodes])
