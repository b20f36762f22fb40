"""The tables of predictions and embeddings."""

import numpy as np
import pandas as pd
import pytest
import torch

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.pipeline.serving.model import Model
from tests.graphgym.experiments import GNN

SAMPLING = {
    "train.sampler": "neighbor",
    "val.sampler": "neighbor",
    "train.neighbor_sizes": [-1, -1],
}


@pytest.fixture
def node_table(tmp_path):
    """Write a node table and an edge table, in which a tenth of the nodes have no label."""
    graph = sample_csbm(CSBMOptions(200, 16, 0.9))
    nodes = pd.DataFrame(graph.x.numpy()).add_prefix("f")
    nodes.insert(0, "id", [f"m{number}" for number in np.random.default_rng(0).permutation(200)])
    labels = np.array(["chess", "go"])[graph.y]
    labels[::10] = ""
    nodes["label"] = labels
    endpoints = nodes["id"].to_numpy()[graph.edge_index.T]
    directory = tmp_path / "data/club"
    directory.mkdir(parents=True)
    nodes.to_csv(directory / "nodes.csv", index=False)
    pd.DataFrame(endpoints, columns=["source", "target"]).to_csv(
        directory / "edges.csv", index=False
    )
    return nodes


@pytest.mark.parametrize(
    "settings",
    [
        GNN | {"model.thresh": 0.6},
        GNN | SAMPLING,
        {"model.type": "gcn", "gnn.layers_mp": 2},
        {"model.type": "dgi"},
        {"s3gcl.readout": "graph"},
        {"probe.cold_start": True},
    ],
    ids=["gnn", "sampled", "gcn", "dgi", "graph readout", "cold start"],
)
def test_the_predictions_give_the_reported_score(run, node_table, settings):
    data_settings = {"dataset.format": "Files", "dataset.name": "club", "output.predictions": True}
    results = run(data_settings | settings)
    table = pd.read_csv(results.directory / "0/predictions.csv", keep_default_na=False)
    assert list(table) == ["id", "prediction", "p_chess", "p_go", "split"]
    assert table["id"].tolist() == node_table["id"].tolist()
    assert ((table["split"] == "") == (node_table["label"] == "")).all()
    is_correct = table["prediction"] == node_table["label"]
    accuracy = is_correct[table["split"] == "test"].mean()
    assert accuracy == pytest.approx(results.best["test"]["accuracy"], abs=1e-4)


def test_regression_writes_one_prediction_per_node(run):
    graph = sample_csbm(CSBMOptions(200, 16))
    graph.y = graph.x[:, 0].clone()
    settings = GNN | {"dataset.task_type": "regression", "output.predictions": True}
    results = run(settings, graph=graph)
    table = pd.read_csv(results.directory / "0/predictions.csv")
    errors = (table["prediction"] - graph.y.numpy()).abs()[table["split"] == "test"]
    assert errors.mean() == pytest.approx(results.best["test"]["mae"], abs=1e-4)


@pytest.mark.parametrize("cold_start", [False, True])
def test_the_embeddings_match_the_saved_model_in_input_order(run, cold_start):
    graph = sample_csbm(CSBMOptions(200, 16))
    settings = {"output.embeddings": True, "output.format": "parquet"}
    directory = run(settings | {"probe.cold_start": cold_start}, graph=graph).directory / "0"
    table = pd.read_parquet(directory / "embeddings.parquet").set_index("id")
    assert table.index.tolist() == list(range(200))
    expected = Model.load(directory / "model").encoder.embed(graph.x)
    torch.testing.assert_close(torch.tensor(table.to_numpy()), expected, atol=1e-4, rtol=1e-4)
