"""The supervised task: train an encoder, fit the ensemble on it, and compute held-out scores."""

import logging
from dataclasses import dataclass
from operator import itemgetter

import torch
from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.nn.mlp_encoder import MLPEncoder
from s3gcl_plugin.pipeline.encoder_training import TrainingSettings, train_encoder
from s3gcl_plugin.pipeline.ensemble.cross_validation import (
    HeldOutOutputs,
    OutputTable,
    cross_validate,
    sample_outer_folds,
)
from s3gcl_plugin.pipeline.ensemble.fitting import EnsembleFit, fit_ensemble
from s3gcl_plugin.pipeline.ensemble.scores import (
    COLD_START,
    ROW_NAMES,
    TRANSDUCTIVE,
    Score,
    Scores,
    score_rare_classes,
)
from s3gcl_plugin.pipeline.ensemble.stacking import StackingEnsemble
from s3gcl_plugin.tensors.randomness import sample_permutation, use_seed

log = logging.getLogger(__name__)

_MAX_COLD_START_NODES = 1000  # labelled ones, and as many unlabelled ones
_MIN_ENCODER_NODES = 2
_MIN_CROSS_VALIDATED_NODES = 10
_MIN_SCORED_NODES = 5
_MIN_REPORTED_SHARE = 0.03


@dataclass(frozen=True, eq=False)
class SupervisedTask:
    """A graph with a column to predict.

    Attributes:
        graph: The features and the edges.
        target: The predicted column.
        y: The training labels.
        is_structural: Whether the features are computed from the edges, as the nodes have none.
        test_set: The indices and the labels of nodes that are only scored.
        val_y: The validation labels [N], which only the meta-learner is fitted on.
    """

    graph: Graph
    target: Target
    y: Tensor
    is_structural: bool = False
    test_set: tuple[Tensor, Tensor] | None = None
    val_y: Tensor | None = None


@torch.no_grad()
def fit_predictor(
    task: SupervisedTask, training: TrainingSettings, readout: str, max_nodes: int, compare: bool
) -> tuple[MLPEncoder, StackingEnsemble, Scores | None]:
    """Train the encoder without some cold-start nodes, then fit and score the ensemble on all.

    Args:
        task: The graph and its labels.
        training: The settings for training the encoder.
        readout: `mlp` for only the feature branch, `graph` for only the graph branch, or `auto`.
        max_nodes: The maximum number of nodes that a base learner is fitted on.
        compare: Whether to score the baselines too. It does not affect the model.

    Returns:
        The encoder, the ensemble, and the scores, which are `None` if there are too few labels.
    """
    graph = task.graph
    with use_seed(training.seed):
        fold_masks = sample_outer_folds(task.target, task.y)
        if task.is_structural:
            cold_start_mask = None
            encoder = train_encoder(graph, task.y, training)
            node_inputs = NodeInputs(graph.drop_features(), None, task.y)
        else:
            cold_start_mask = _sample_cold_start_mask(task.target, task.y, fold_masks[0])
            train_mask = ~cold_start_mask
            encoder = train_encoder(graph.subgraph(train_mask), task.y[train_mask], training)
            z = encoder.embed(graph.drop_rare_terms().x)
            node_inputs = NodeInputs(graph, z, task.y)
        fit = fit_ensemble(
            node_inputs, task.target, max_nodes, cold_start_mask, readout, task.val_y
        )

    training_set = fit.training_set
    labelled_nodes = training_set.nodes[training_set.targets.rows]
    # With a small `max_nodes`, a fold may have none of the training nodes, or all of them.
    fold_masks = [mask for mask in fold_masks if len(mask[labelled_nodes].unique()) == 2]
    if not fold_masks or not _can_cross_validate(task.target, task.y[labelled_nodes]):
        log.warning("There are too few labels to score the model. Its predictions are unvalidated.")
        return encoder, fit.ensemble, None
    table = cross_validate(
        training_set, fold_masks, cold_start_mask, readout, compare, training.seed
    )
    return encoder, fit.ensemble, _compute_scores(task, fit, table)


def _sample_cold_start_mask(target: Target, y: Tensor, fold_mask: Tensor) -> Tensor:
    """Sample from the labelled nodes in `fold_mask` [N], and a tenth of the unlabelled nodes."""
    shuffled = sample_permutation(len(y), y.device)
    labelled = shuffled[fold_mask[shuffled]]
    unlabelled = shuffled[~target.get_labelled_mask(y)[shuffled]]
    unlabelled_count = min(len(unlabelled) // 10, _MAX_COLD_START_NODES)
    mask = torch.zeros_like(fold_mask)
    labelled_count = min(len(y) - _MIN_ENCODER_NODES, _MAX_COLD_START_NODES)
    mask[labelled[:labelled_count]] = True
    mask[unlabelled[:unlabelled_count]] = True
    return mask


def _compute_scores(task: SupervisedTask, fit: EnsembleFit, table: OutputTable) -> Scores:
    target = task.target
    rows = {}
    for name, row in table.items():
        rows[name] = {
            setting: Score.measure(target, task.y[held_out.nodes], _align_folds(target, held_out))
            for setting, held_out in row.items()
            if setting == TRANSDUCTIVE or _can_score(task.y[held_out.nodes])
        }
    test_score = _score_test_set(task, fit)
    if test_score is not None:  # it is the second row
        rows = {"model": rows["model"], "model_test": {TRANSDUCTIVE: test_score}} | rows

    transductive = table["model"][TRANSDUCTIVE]
    constant = transductive._replace(outputs=transductive.prior_outputs)
    y = task.y[transductive.nodes]
    chance_level = target.compute_metrics(y, _align_folds(target, constant))[target.metric]
    outputs = transductive.outputs
    all_labels = task.y[target.get_labelled_mask(task.y)]
    other_metrics = target.compute_metrics(y, outputs)
    del other_metrics[target.metric]
    confusion_labels, confusion = target.compute_confusion(y, outputs)
    return Scores(
        metric=target.metric,
        rows={ROW_NAMES[identifier]: row for identifier, row in rows.items()},
        other_metrics=other_metrics,
        rare_classes=score_rare_classes(target, y, outputs, all_labels),
        learner_shares=_rank_learner_shares(fit),
        confusion_labels=confusion_labels,
        confusion=confusion.tolist(),
        is_chance=rows["model"][TRANSDUCTIVE].low <= chance_level,
    )


def _align_folds(target: Target, held_out: HeldOutOutputs) -> Tensor:
    """Return the outputs on which to compute the metric of `target`.

    The ROC AUC ranks the nodes of all folds together. A fold with more positives leaves fewer for
    its training set, so the folds' priors would bias that ranking, and are subtracted.
    """
    if target.metric == "auc":
        return held_out.outputs - held_out.prior_outputs
    return held_out.outputs


def _score_test_set(task: SupervisedTask, fit: EnsembleFit) -> Score | None:
    if task.test_set is None:
        return None
    nodes, labels = task.test_set
    if not _can_score(labels):
        return None
    outputs = fit.ensemble(fit.training_set.inputs.node_inputs, task.target, nodes)
    return Score.measure(task.target, labels, outputs)


def _can_cross_validate(target: Target, y: Tensor) -> bool:
    if len(y) < _MIN_CROSS_VALIDATED_NODES:
        return False
    if not target.classes:
        return True
    # A class with one label is absent from the training folds whenever it is scored.
    repeated_class_count = int((y.bincount() > 1).sum())
    return repeated_class_count >= 2


def _can_score(y: Tensor) -> bool:
    return len(y) >= _MIN_SCORED_NODES and len(y.unique()) > 1


def _rank_learner_shares(fit: EnsembleFit) -> dict[str, dict[str, float]]:
    """Return for each setting the shares of at least `_MIN_REPORTED_SHARE`, the largest first."""
    branch_fits = {TRANSDUCTIVE: fit.graph_fit, COLD_START: fit.feature_fit}
    shares = {}
    for setting, branch_fit in branch_fits.items():
        if branch_fit is None:
            continue
        ranked = sorted(branch_fit.shares.items(), key=itemgetter(1), reverse=True)
        shares[setting] = {name: share for name, share in ranked if share >= _MIN_REPORTED_SHARE}
    return shares
