"""The outputs that are scored for a fold do not depend on that fold's labels."""

import networkx as nx
import numpy as np
import pytest
import torch

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import ClassificationTarget, RegressionTarget
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.ensemble.cross_validation import cross_validate, sample_outer_folds
from s3gcl_plugin.pipeline.ensemble.fitting import fit_ensemble
from s3gcl_plugin.pipeline.ensemble.scores import COLD_START, MODEL_ROW, TRANSDUCTIVE
from s3gcl_plugin.tensors.randomness import use_seed
from tests.synthetic_tables import keep_first_labels, make_community_tables, make_fast_estimator

BINARY = ClassificationTarget((0, 1))
Y = np.arange(120) % 2
NODES, EDGES = make_community_tables(Y)
FOLD_MASK = torch.arange(120) < 30


def predict_first_fold(y, target, readout):
    """Return the fold's outputs by row and setting, after a fit that reads all labels `y`."""
    x = torch.tensor(NODES[list("abcd")].to_numpy()).float()
    endpoints = EDGES.map(lambda node_id: int(node_id.removeprefix("node"))).to_numpy()
    graph = Graph(x, torch.tensor(endpoints.T), get_node_ids=NODES["id"].tolist)
    cold_start_mask = FOLD_MASK | (torch.arange(120) >= 110)
    with use_seed(0):
        fit = fit_ensemble(NodeInputs(graph, x.tanh(), y), target, 1000, cold_start_mask, readout)
    return cross_validate(fit.training_set, [FOLD_MASK], cold_start_mask, readout, True, seed=0)


@pytest.mark.parametrize(("target", "readout"), [(BINARY, "auto"), (RegressionTarget(0, 1), "mlp")])
def test_scored_outputs_are_independent_of_their_folds_labels(target, readout):
    y = torch.from_numpy(Y) if target.classes else torch.from_numpy(Y).double()
    y = target.mask_labels(y, torch.arange(120) >= 90)
    table = predict_first_fold(y, target, readout)
    changed_table = predict_first_fold(y.masked_fill(FOLD_MASK, 1), target, readout)
    torch.testing.assert_close(changed_table, table, atol=0, rtol=0)

    assert len(table) == 5
    for setting in TRANSDUCTIVE, COLD_START:
        nodes, outputs, _ = table["model"][setting]
        assert sorted(nodes.tolist()) == list(range(30))
        assert outputs.std(0).min() > 0.05


@pytest.mark.parametrize(
    ("label_count", "fold_sizes"),
    [(60, [20] * 3), (400, [100] * 3), (3000, [600] * 2), (10_000, [2000])],
)
def test_outer_folds_are_disjoint_stratified_and_labelled(label_count, fold_sizes):
    y = torch.from_numpy(keep_first_labels(np.arange(12_000) % 2, label_count))
    masks = torch.stack(sample_outer_folds(BINARY, y))
    assert masks.sum(1).tolist() == fold_sizes
    assert masks.sum(0).max() == 1
    for mask, fold_size in zip(masks, fold_sizes, strict=True):
        assert y[mask].bincount().tolist() == [fold_size // 2] * 2


def test_constant_baseline_has_an_auc_of_one_half_despite_unequal_folds():
    y = keep_first_labels(Y, 31)
    scores = make_fast_estimator(compare=True).fit(NODES, y, edges=EDGES).scores_
    assert scores.rows["majority class"][TRANSDUCTIVE].value == 0.5
    assert scores.rows[MODEL_ROW][TRANSDUCTIVE].node_count == 31


@pytest.mark.parametrize("make_community", [nx.complete_graph, nx.cycle_graph])
def test_disconnected_communities_are_separated_without_huge_weights(make_community):
    """On a regular graph, a learner on the degree predicts only rounding errors."""
    graph = nx.disjoint_union(make_community(30), make_community(30))
    y = np.repeat([0, 1], 30)
    y[1:58:2] = -1
    estimator = make_fast_estimator().fit(graph, y)
    assert estimator.scores_.rows[MODEL_ROW][TRANSDUCTIVE].value == 1
    assert estimator.model_.head.graph_branch.weights.max() < 1000
