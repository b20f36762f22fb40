import pandas as pd
import pytest
import torch
from torch_geometric.graphgym.loader import create_loader

from s3gcl_plugin.graphgym.data import split_datasets
from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run import experiment

LINK_SETTINGS = {"dataset.task": "link_pred", "dataset.split": [0.8, 0.1, 0.1], "gnn.dim_inner": 16}


@pytest.fixture
def ring(tmp_path):
    """The settings for CSV files of nodes on a ring, each linked to most of its nearest nodes."""
    angle = torch.arange(200) * 2 * torch.pi / 200
    is_near = (angle[:, None] - angle).cos() > 0.98
    adjacency = is_near & (torch.rand(200, 200) < 0.7)
    edges = pd.DataFrame(adjacency.triu(1).nonzero(), columns=["source", "target"])
    edges.to_csv(tmp_path / "edges.csv", index=False)
    nodes = pd.DataFrame({"east": angle.cos(), "north": angle.sin()})
    nodes.to_csv(tmp_path / "nodes.csv", index_label="id")
    return LINK_SETTINGS | {"dataset.format": "Files", "dataset.dir": tmp_path, "dataset.name": "."}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"s3gcl.readout": "graph", "s3gcl.batch_size": 64},
        {"probe.head": "blend", "metric_best": "recall_at_20"},
        {"probe.head": "blend", "dataset.transform": "gsr", "gsr.add_ratio": 1.0, "gsr.steps": 2},
        {"model.type": "dgi", "gnn.dim_inner": 16},
        {"model.type": "smoothed", "probe.head": "blend"},
        {"model.type": "gnn", "gnn.layer_type": "gcnconv"},
        {"model.type": "gnn", "model.edge_decoding": "cosine_similarity"},
    ],
)
def test_a_link_task_reports_auc_and_recall(run, ring, settings):
    best = run(ring | settings).best
    for split in "val", "test":
        assert best[split]["auc"] > 0.9
        assert best[split]["recall_at_20"] > 0.8


def test_a_concatenating_decoder_reports_recall_on_the_test_split_only(run, ring):
    best = run(ring | {"model.type": "gnn", "model.edge_decoding": "concat"}).best
    assert "recall_at_20" not in best["val"]
    assert 0 < best["test"]["recall_at_20"] <= 1


@pytest.mark.parametrize("transform", ["none", "gsr"])
def test_test_edges_do_not_affect_the_weights(run, ring, monkeypatch, transform):
    settings = ring | {"probe.head": "blend", "dataset.transform": transform}
    settings |= {"gsr.steps": 2, "gsr.add_ratio": 0.5}
    split_graph_links = split_datasets._split_graph_links
    train_model = experiment.train_model
    weights = []

    def train_and_record_weights(model, *arguments):
        train_model(model, *arguments)
        weights.append([model.state_dict(), model.model.link_probe.ranker.state_dict()])

    def split_with_shifted_test_edges(graph, run):
        graphs = split_graph_links(graph, run)
        shifted = graphs[-1].test_edge_index + torch.tensor([[0], [90]])
        graphs[-1].test_edge_index = shifted % 200
        return graphs

    monkeypatch.setattr(experiment, "train_model", train_and_record_weights)
    original_recall = run(settings).best["test"]["recall_at_20"]
    monkeypatch.setattr(split_datasets, "_split_graph_links", split_with_shifted_test_edges)
    assert run(settings).best["test"]["recall_at_20"] < original_recall / 2
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_gsr_does_not_modify_the_labelled_pairs(ring):
    train_graphs = []
    for transform in "none", "gsr":
        edits = {"gsr.add_ratio": 0.5, "gsr.remove_ratio": 0.2, "gsr.steps": 2}
        load_config("s3gcl_csbm", ring | edits | {"dataset.transform": transform})
        train_graphs.append(split_datasets.build_run_datasets(load_source(), 0)[0][0])
    assert train_graphs[0].num_edges < train_graphs[1].num_edges
    for key in "train_edge_index", "train_edge_label", "known_edge_index":
        assert train_graphs[0][key].equal(train_graphs[1][key])


def test_structural_features_come_from_the_training_edges(ring):
    (ring["dataset.dir"] / "nodes.csv").unlink()
    load_config("s3gcl_csbm", ring)
    source = load_source()
    train, val, test = (dataset[0] for dataset in split_datasets.build_run_datasets(source, 0))
    degrees = train.edge_index[0].bincount(minlength=200) + 1
    assert train.x[:, 256:272].argmax(1).equal(degrees.log2().long())
    assert train.x.equal(val.x)
    assert train.x.equal(test.x)
    assert not train.x.equal(source[0].x)


def test_the_stock_runner_gets_a_link_split(ring, tmp_path):
    load_config("s3gcl_csbm", ring | {"out_dir": tmp_path / "out", "num_workers": 0})
    loaders = create_loader()
    batch = next(iter(loaders[2]))
    held_out = batch.test_edge_index[:, batch.test_edge_label == 1]
    test_edges = set(map(tuple, held_out.T.tolist()))
    message_edges = set(map(tuple, batch.edge_index.T.tolist()))
    assert len(loaders) == 3
    assert "val_edge_label" in batch
    assert test_edges
    assert test_edges.isdisjoint(message_edges)
