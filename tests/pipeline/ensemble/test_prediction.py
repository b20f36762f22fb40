"""The ensemble end to end, for each combination of inputs and on degenerate graphs."""

import logging

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

from s3gcl_plugin import InputError, S3GCLEstimator, S3GCLRegressor, TableOptions
from s3gcl_plugin.pipeline.ensemble.scores import COLD_START, MODEL_ROW, TRANSDUCTIVE
from tests.synthetic_tables import keep_first_labels, make_community_tables, make_fast_estimator

Y = np.arange(600) % 3
NODES, EDGES = make_community_tables(Y, signal=0.8, homophily=0.7)
TRAIN_LABELS = keep_first_labels(Y, 200)


@pytest.fixture(scope="module")
def fitted():
    return make_fast_estimator(compare=True).fit(NODES, TRAIN_LABELS, edges=EDGES)


def compute_accuracy(estimator, nodes=NODES, y=Y, first_test_node=200, **inputs):
    is_correct = estimator.predict(nodes, **inputs) == y
    return is_correct[first_test_node:].mean()


def select_induced_edges(edges, nodes):
    has_both_endpoints = edges.isin(set(nodes["id"])).all(axis=1)
    return edges[has_both_endpoints]


def test_edges_improve_accuracy_and_the_intervals_cover_it(fitted, caplog):
    caplog.set_level(logging.INFO)
    with_features = compute_accuracy(fitted)
    with_edges = compute_accuracy(fitted, edges=EDGES)
    with_labels = compute_accuracy(fitted, edges=EDGES, labels=TRAIN_LABELS)
    assert 0.45 < with_features < min(with_edges, with_labels) - 0.2

    scores = fitted.scores_.rows[MODEL_ROW]
    assert scores[COLD_START].low < with_features < scores[COLD_START].high
    assert scores[TRANSDUCTIVE].low < with_labels < scores[TRANSDUCTIVE].high
    for message in "only the node features", "No labels were used", "200 known labels":
        assert message in caplog.text


def test_baselines_are_scored_and_do_not_affect_the_model(fitted):
    rows = fitted.scores_.rows
    baselines = ["label propagation", "trees on neighbour means", "columns alone", "majority class"]
    assert list(rows) == ["this model", *baselines]
    values = {name: row[TRANSDUCTIVE].value for name, row in rows.items()}
    assert values["majority class"] < values["columns alone"] < values["trees on neighbour means"]

    without_baselines = make_fast_estimator().fit(NODES, TRAIN_LABELS, edges=EDGES)
    assert without_baselines.scores_.rows == {MODEL_ROW: rows[MODEL_ROW]}
    probabilities = without_baselines.predict_proba(NODES)
    np.testing.assert_array_equal(probabilities, fitted.predict_proba(NODES))


def test_additional_labels_improve_accuracy_without_refitting():
    nodes, edges = make_community_tables(Y, signal=0, degree=4, homophily=0.7)
    estimator = make_fast_estimator().fit(nodes, keep_first_labels(Y, 45), edges=edges)
    accuracy = {}
    for label_count in 45, 450:
        labels = keep_first_labels(Y, label_count)
        accuracy[label_count] = compute_accuracy(
            estimator, nodes, first_test_node=450, edges=edges, labels=labels
        )
    assert accuracy[450] > accuracy[45] + 0.04


def test_connected_and_isolated_nodes_are_predicted_together_in_any_order(fitted):
    connected = NODES.assign(label=TRAIN_LABELS)
    isolated = NODES[:20].assign(id=[f"new{index}" for index in range(20)], label=-1)
    all_nodes = pd.concat([connected, isolated], ignore_index=True)
    actual = fitted.predict_proba(all_nodes, edges=EDGES)
    expected = [fitted.predict_proba(connected, edges=EDGES), fitted.predict_proba(isolated)]
    np.testing.assert_allclose(actual, np.concatenate(expected), atol=1e-5)
    in_reverse = fitted.predict_proba(all_nodes[::-1], edges=EDGES[::-1])
    np.testing.assert_allclose(in_reverse[::-1], actual, atol=0.02)


def test_mlp_readout_ignores_edges():
    estimator = make_fast_estimator(readout="mlp").fit(NODES, TRAIN_LABELS, edges=EDGES)
    with_edges = estimator.predict_proba(NODES, edges=EDGES)
    np.testing.assert_array_equal(with_edges, estimator.predict_proba(NODES))


def test_graph_readout_requires_edges():
    estimator = make_fast_estimator(readout="graph").fit(NODES, TRAIN_LABELS, edges=EDGES)
    assert compute_accuracy(estimator, edges=EDGES, labels=TRAIN_LABELS) > 0.9
    with pytest.raises(InputError, match="needs edges"):
        estimator.predict(NODES)


def test_subgraph_of_the_training_graph_logs_a_warning(fitted, caplog):
    fitted.predict(NODES, edges=EDGES)
    assert "subgraph" not in caplog.text
    fitted.predict(NODES[:150], edges=select_induced_edges(EDGES, NODES[:150]))
    assert "subgraph" in caplog.text


def test_subgraph_is_an_error_for_structural_features():
    nodes = NODES[["id"]]
    estimator = make_fast_estimator().fit(nodes, TRAIN_LABELS, edges=EDGES)
    assert compute_accuracy(estimator, nodes, edges=EDGES) > 0.8
    for method in estimator.predict, estimator.transform:
        with pytest.raises(InputError, match="subgraph"):
            method(nodes[:150], edges=select_induced_edges(EDGES, nodes[:150]))


def test_edges_of_a_different_graph_improve_inductive_accuracy(fitted):
    y = np.random.default_rng(1).permutation(Y)
    nodes, edges = make_community_tables(y, signal=0.8, seed=1)
    with_edges = compute_accuracy(fitted, nodes, y, edges=edges)
    assert with_edges > compute_accuracy(fitted, nodes, y) + 0.1


def test_distillation_learns_words_that_no_labelled_node_has(tmp_path):
    rng = np.random.default_rng(0)
    word_lists = [3 * rng.integers(300, size=10) + label for label in Y]
    text = [" ".join(f"w{word}" for word in words) for words in word_lists]
    nodes, edges = make_community_tables(Y, degree=10, homophily=0.98)
    nodes = nodes[["id"]].assign(text=text)
    train_nodes = nodes[:500]
    train_edges = select_induced_edges(edges, train_nodes)
    train_labels = keep_first_labels(Y[:500], 15)
    estimator = make_fast_estimator().fit(train_nodes, train_labels, edges=train_edges)
    assert compute_accuracy(estimator, nodes, first_test_node=500) > 0.9

    estimator.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    _, probabilities = session.run(None, {"features": estimator.model_.encoding.transform(nodes)})
    np.testing.assert_allclose(probabilities, estimator.predict_proba(nodes), atol=1e-4)


@pytest.mark.parametrize("int8", [False, True])
def test_regression_round_trips_through_saving_and_onnx(int8, tmp_path):
    price = 100 + 10 * np.sign(NODES["a"] * NODES["b"]) + Y
    train_prices = price.where(NODES.index < 400)
    estimator = make_fast_estimator(S3GCLRegressor).fit(NODES, train_prices, edges=EDGES)
    assert estimator.score(NODES[400:], price[400:]) > 0.6  # far above any linear model

    estimator.save(tmp_path / "model")
    loaded = S3GCLEstimator.load(tmp_path / "model")
    assert loaded.scores_ == estimator.scores_
    expected = estimator.predict(NODES, edges=EDGES)
    np.testing.assert_array_equal(loaded.predict(NODES, edges=EDGES), expected)

    loaded.export(tmp_path / "model.onnx", int8)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [values] = session.run(["prediction"], {"features": loaded.model_.encoding.transform(NODES)})
    np.testing.assert_allclose(values[:, 0], estimator.predict(NODES), atol=1 if int8 else 1e-3)


def test_one_label_per_class_gives_predictions_but_no_scores():
    nodes, edges = make_community_tables(Y, signal=2, degree=10, homophily=0.98)
    labels = keep_first_labels(Y, 3)
    estimator = make_fast_estimator(compare=True).fit(nodes, labels, edges=edges)
    assert estimator.scores_ is None
    assert compute_accuracy(estimator, nodes, edges=edges, labels=labels) > 0.8
    assert compute_accuracy(estimator, nodes) > 0.6


def test_rare_class_is_ranked_calibrated_and_reported():
    y = (np.arange(2000) % 100 == 0).astype(int)
    nodes, edges = make_community_tables(y, signal=1.5)
    labels = keep_first_labels(y, 1200)
    estimator = make_fast_estimator().fit(nodes, labels, edges=edges)
    [rare_class] = estimator.scores_.rare_classes
    assert rare_class.name == "1"
    assert rare_class.share == pytest.approx(0.01)
    assert rare_class.average_precision > 0.5

    probabilities = estimator.predict_proba(nodes, edges=edges, labels=labels)[1200:, 1]
    assert np.median(probabilities[y[1200:] == 1]) > np.quantile(probabilities, 0.98)
    assert probabilities.mean() == pytest.approx(0.01, abs=0.006)


def test_a_hundred_classes_are_learned():
    y = np.arange(400) % 100
    nodes, edges = make_community_tables(y)
    labels = keep_first_labels(y, 300)
    estimator = make_fast_estimator(tables=TableOptions(task="classes"))
    estimator.fit(nodes, labels, edges=edges)
    assert compute_accuracy(estimator, nodes, y, 300, edges=edges, labels=labels) > 0.85
    assert len(estimator.scores_.confusion) == 21


@pytest.mark.parametrize("columns", [["id"], ["id", "a"]])
def test_heterophilic_labels_are_learned(columns):
    y = np.arange(600) % 2
    nodes, edges = make_community_tables(y, signal=0, shift=1, homophily=0.7)
    labels = keep_first_labels(y, 300)
    estimator = make_fast_estimator(compare=True).fit(nodes[columns], labels, edges=edges)
    assert estimator.scores_.rows["label propagation"][TRANSDUCTIVE].value < 0.5
    assert compute_accuracy(estimator, nodes[columns], y, 300, edges=edges, labels=labels) > 0.85


def test_mostly_isolated_nodes_are_predicted_from_their_features():
    nodes, edges = make_community_tables(Y, signal=3)
    estimator = make_fast_estimator().fit(nodes, TRAIN_LABELS, edges=edges[:30])
    assert compute_accuracy(estimator, nodes, edges=edges[:30], labels=TRAIN_LABELS) > 0.9


@pytest.mark.parametrize("with_labels", [False, True])
def test_new_community_is_not_predicted_from_its_positional_encoding(fitted, with_labels):
    y = Y[:150]
    nodes, edges = make_community_tables(y, signal=0.8, homophily=0.7, seed=1)
    new_nodes = nodes.assign(id="new" + nodes["id"], label=-1)
    bridges = pd.DataFrame({"source": new_nodes["id"][:3], "target": NODES["id"][:3]})
    train_nodes = NODES.assign(label=TRAIN_LABELS if with_labels else -1)
    all_nodes = pd.concat([new_nodes, train_nodes], ignore_index=True)
    all_edges = pd.concat([EDGES, "new" + edges, bridges])
    predictions = fitted.predict(all_nodes, edges=all_edges)[:150]
    assert (predictions == y).mean() > fitted.score(new_nodes, y) + 0.1


def test_labels_of_a_single_class_are_ignored_with_a_warning(fitted, caplog):
    labels = np.where(TRAIN_LABELS == 0, 0, -1)
    probabilities = fitted.predict_proba(NODES, edges=EDGES, labels=labels)
    np.testing.assert_array_equal(probabilities, fitted.predict_proba(NODES, edges=EDGES))
    assert "would bias the predictions" in caplog.text


@pytest.mark.parametrize("unit", [1, 1e200, 1e-200])
def test_outlier_label_changes_few_predictions_and_none_is_negative(unit):
    y = np.where(np.arange(600) < 300, unit * Y, np.nan)
    estimator = make_fast_estimator(S3GCLRegressor).fit(NODES, y, edges=EDGES)
    assert estimator.scores_.rows[MODEL_ROW][TRANSDUCTIVE].value > 0.6

    with_outlier = y.copy()
    with_outlier[0] = 1e40 * unit
    before = estimator.predict(NODES, edges=EDGES, labels=y) / unit
    after = estimator.predict(NODES, edges=EDGES, labels=with_outlier) / unit
    changed_count = (np.abs(after - before) > 0.1).sum()
    assert 0 < changed_count < 60
    assert before.min() == 0


def test_score_does_not_read_the_labels_that_it_scores(fitted):
    test_labels = np.where(TRAIN_LABELS < 0, Y, -1)
    expected = fitted.score(NODES, test_labels, edges=EDGES, labels=TRAIN_LABELS)
    assert fitted.score(NODES.assign(label=Y), test_labels, edges=EDGES) == expected


def test_zero_columns_and_extreme_edge_weights_are_tolerated():
    weights = 10 ** np.random.default_rng(0).uniform(-18, 18, len(EDGES))
    nodes = NODES[["id"]].assign(flag=0)
    edges = EDGES.assign(weight=weights)
    estimator = make_fast_estimator(compare=True).fit(nodes, TRAIN_LABELS, edges=edges)
    assert compute_accuracy(estimator, nodes, edges=edges, labels=TRAIN_LABELS) > 0.5


def test_two_labelled_nodes_are_fitted_and_predicted_under_autocast():
    x = np.eye(2)
    with torch.autocast("cpu"):
        estimator = make_fast_estimator().fit(x, [0, 1], edges=[[0, 1]])
        actual = estimator.predict_proba(x, edges=[[0, 1]])
    np.testing.assert_array_equal(actual, estimator.predict_proba(x, edges=[[0, 1]]))
