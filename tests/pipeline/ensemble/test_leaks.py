"""No label leaks into its own prediction or score, and no node's data into a saved model."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch_geometric.data import Data

from s3gcl_plugin import S3GCLEstimator, S3GCLRegressor
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import ClassificationTarget
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.ensemble import fitting, supervised
from s3gcl_plugin.pipeline.ensemble.fit_statistics import fit_statistics
from s3gcl_plugin.pipeline.ensemble.inputs import INPUT_SPECS, LearnerInputs
from s3gcl_plugin.pipeline.ensemble.label_inputs import LABEL_FUNCTIONS
from s3gcl_plugin.pipeline.ensemble.scores import COLD_START, MODEL_ROW, TRANSDUCTIVE
from tests.synthetic_tables import (
    FAST_SETTINGS,
    keep_first_labels,
    make_community_tables,
    make_fast_estimator,
)

Y = np.arange(400) % 3
NODES, EDGES = make_community_tables(Y)
EDGE_ARRAY = EDGES.map(lambda node_id: int(node_id.removeprefix("node"))).to_numpy()


@pytest.mark.parametrize("estimator_class", [S3GCLEstimator, S3GCLRegressor])
def test_prediction_is_independent_of_the_nodes_own_label(estimator_class):
    y = keep_first_labels(Y, 200)
    if estimator_class is S3GCLRegressor:
        y = np.where(y >= 0, y + 0.5, np.nan)
    estimator = make_fast_estimator(estimator_class).fit(NODES, y, edges=EDGES)

    def predict_last_column(labels):
        frame = estimator.predict_frame(NODES, edges=EDGES, labels=labels)
        return frame.iloc[:, -1].to_numpy()

    before = predict_last_column(y)
    for node in range(1, 200, 70):
        changed = y.copy()
        changed[node] = (y[node] + 1) % 3
        after = predict_last_column(changed)
        assert after[node] == before[node]
        assert (after != before).sum() > 3  # the label does propagate to its neighbours


def fit_with_masks(estimator_class, mask_names, corrupted_split):
    """Return the model's state, its predictions and its scores. Split 2 is validation, 3 test."""
    split = torch.arange(400) % 4
    all_masks = {"train_mask": split < 2, "val_mask": split == 2, "test_mask": split == 3}
    masks = {name: all_masks[name] for name in mask_names}
    x = torch.tensor(NODES[list("abcd")].to_numpy())
    y = torch.from_numpy(Y)
    if estimator_class is S3GCLRegressor:
        y = y + 0.5 * x[:, 0]
    y = y.where(~torch.isin(split, torch.tensor(corrupted_split)), torch.randint(5, (400,)))
    data = Data(x, torch.tensor(EDGE_ARRAY.T), y=y, **masks)
    estimator = make_fast_estimator(estimator_class).fit(data)
    return estimator.model_.state_dict(), estimator.predict(data), estimator.scores_.rows


@pytest.mark.parametrize(
    ("mask_names", "unread_splits"),
    [(("train_mask", "test_mask"), [2, 3]), (("val_mask", "test_mask"), [3])],
)
@pytest.mark.parametrize("estimator_class", [S3GCLEstimator, S3GCLRegressor])
def test_test_labels_change_no_weight_and_no_prediction(mask_names, unread_splits, estimator_class):
    *expected, _ = fit_with_masks(estimator_class, mask_names, [])
    *actual, scores = fit_with_masks(estimator_class, mask_names, unread_splits)
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)
    assert scores[MODEL_ROW][TRANSDUCTIVE].node_count == 200
    assert scores["this model, on the test mask"][TRANSDUCTIVE].value < 0.6


def test_validation_labels_change_only_the_meta_learner(monkeypatch):
    # Members with a weight of 0 are not saved, so the members are compared as they are fitted.
    member_states = []
    fit_graph_branch = fitting._fit_graph_branch

    def record_members(predictions, training_set):
        fits = predictions.fits
        member_states.append({name: [fit.state_dict() for fit in fits[name]] for name in fits})
        return fit_graph_branch(predictions, training_set)

    monkeypatch.setattr(fitting, "_fit_graph_branch", record_members)
    mask_names = ("train_mask", "val_mask", "test_mask")
    clean_state, _, _ = fit_with_masks(S3GCLRegressor, mask_names, [])
    fit_count = len(member_states)
    corrupted_state, _, _ = fit_with_masks(S3GCLRegressor, mask_names, [2])
    torch.testing.assert_close(member_states[:fit_count], member_states[fit_count:], atol=0, rtol=0)
    assert not clean_state["head.graph_branch.bias"].equal(
        corrupted_state["head.graph_branch.bias"]
    )


@pytest.mark.parametrize("name", INPUT_SPECS)
def test_no_input_depends_on_the_nodes_own_label(name):
    x = torch.tensor(NODES[list("abcd")].to_numpy()).float()
    graph = Graph(x, torch.tensor(EDGE_ARRAY.T))
    target = ClassificationTarget((0, 1, 2))
    y = torch.from_numpy(keep_first_labels(Y, 200))
    statistics = fit_statistics(NodeInputs(graph, x, y), target)

    def compute_input(labels):
        return LearnerInputs(NodeInputs(graph, x, labels), statistics, target).get_matrix(name)

    before = compute_input(y)
    after = compute_input(y.index_fill(0, torch.tensor(7), 2))
    assert after[7].equal(before[7])
    assert after.equal(before) == (name not in LABEL_FUNCTIONS)


def test_cold_start_nodes_are_excluded_from_encoder_training(monkeypatch):
    training_sizes = []
    train_encoder = supervised.train_encoder

    def record_training_size(graph, *arguments):
        training_sizes.append(graph.num_nodes)
        return train_encoder(graph, *arguments)

    monkeypatch.setattr(supervised, "train_encoder", record_training_size)
    noise = np.random.default_rng(0).normal(size=(400, 200))
    settings = FAST_SETTINGS | {"optim.max_epoch": 60, "s3gcl.hidden_channels": 128}
    estimator = make_fast_estimator(settings=settings).fit(noise, Y, edges=EDGE_ARRAY)
    scores = estimator.scores_.rows[MODEL_ROW]
    assert training_sizes == [400 - scores[COLD_START].node_count]

    z = estimator.transform(noise)[:, :8]
    centroids = np.stack([z[label == Y].mean(0) for label in range(3)])
    nearest_centroid = (z @ centroids.T).argmax(1)
    assert (nearest_centroid == Y).mean() > 0.5  # the encoder has memorised its training nodes
    assert scores[COLD_START].value < 0.45
    assert scores[TRANSDUCTIVE].value > 0.9


def test_saved_model_contains_no_per_node_data(tmp_path):
    node_count = 397
    label_count = 211
    nodes, edges = make_community_tables(Y[:node_count])
    nodes["note"] = [f"secret{node:04} likes topic{Y[node]} " * 3 for node in range(node_count)]
    y = keep_first_labels(Y[:node_count], label_count)
    estimator = make_fast_estimator().fit(nodes, y, edges=edges)
    estimator.save(tmp_path / "model")
    estimator.export(tmp_path / "model.onnx")

    for path in [*(tmp_path / "model").iterdir(), tmp_path / "model.onnx"]:
        assert b"node00" not in path.read_bytes()
        assert b"secret0" not in path.read_bytes()
    weights = safetensors.torch.load_file(tmp_path / "model/weights.safetensors")
    sizes = {size for tensor in weights.values() for size in tensor.shape}
    assert sizes.isdisjoint({node_count, label_count, len(edges)})
