"""Configs in the shape of PyG's examples, on synthetic data in each real format."""

import json
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.graphgym.imports import pl

from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.data.split_datasets import build_run_datasets
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.report.page import write_report
from tests.graphgym.experiments import add_tiny_settings, to_cli_arguments

CONFIGS = Path(__file__).parent / "stock_configs"
LINK_SETTINGS = {"dataset.format": "CSBM", "csbm.num_nodes": 400, "csbm.num_features": 8}


@pytest.fixture
def run_config(graphgym):
    overrides = ["num_threads", 1, "tensorboard_agg", False]

    def invoke_command(name, *arguments):
        return graphgym("--cfg", CONFIGS / f"{name}.yaml", *overrides, *arguments)

    return invoke_command


def read_best_metrics(name, split):
    return json.loads(Path("results", name, "agg", split, "best.json").read_text())


def write_ogb_tables(name, tables):
    for path, table in tables.items():
        file = Path("datasets", name, f"{path}.csv.gz")
        file.parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(table).to_csv(file, header=False, index=False)
    Path("datasets", name, "RELEASE_v1.txt").touch()


@pytest.mark.parametrize("model", ["gnn", "s3gcl", "gcn"])
def test_a_two_way_split_trains_and_has_no_test_results(run_config, model, tmp_path):
    settings = [] if model == "gnn" else to_cli_arguments(add_tiny_settings({"model.type": model}))
    result = run_config("node", *settings, "output.predictions", True)
    assert result.exit_code == 0, result.output
    assert sorted(path.name for path in Path("results/node/agg").iterdir()) == ["train", "val"]
    assert set(pd.read_csv("results/node/0/predictions.csv")["split"]) == {"train", "val"}
    if model == "gnn":
        write_report(Path("results/node"), tmp_path / "report.html")
        assert "Baselines" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("resample", [False, True])
def test_ogb_link_splits_of_numpy_arrays_train(run_config, resample):
    rng = np.random.default_rng(0)
    edges = 2 * rng.integers(20, size=(120, 2)) + np.arange(120)[:, None] % 2  # even or odd
    negatives = 2 * rng.integers(20, size=(50, 2)) + [0, 1]
    tables = {"edge": edges, "node-feat": np.eye(2)[np.arange(40) % 2], "num-node-list": [40]}
    tables |= {"num-edge-list": [120], "edge_weight": [1] * 120, "edge_year": [2000] * 120}
    write_ogb_tables("ogbl_collab", {f"raw/{name}": table for name, table in tables.items()})
    split_directory = Path("datasets/ogbl_collab/split/time")
    split_directory.mkdir(parents=True)
    for split in ("train", "valid", "test"):
        template_path = split_directory / "template.pt"
        torch.save({"edge": edges, "edge_neg": negatives}, template_path)
        # OGB's own files name the module as NumPy 1 did.
        module = b"numpy.core" if split == "valid" else b"numpy._core"
        with (
            ZipFile(template_path) as template,
            ZipFile(split_directory / f"{split}.pt", "w") as archive,
        ):
            for name in template.namelist():
                archive.writestr(name, template.read(name).replace(b"numpy._core", module))
    result = run_config("link", "dataset.resample_negative", resample)
    assert result.exit_code == 0, result.output
    assert read_best_metrics("link", "test")["auc"] > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dataset.edge_train_mode": "disjoint", "dataset.resample_negative": True},
        {"model.edge_decoding": "concat", "dataset.task_type": "classification_binary"},
    ],
)
def test_a_link_task_on_one_graph_approaches_the_optimal_auc(run_config, settings):
    # Edges stay within a class, and are otherwise random: the best AUC is 0.75.
    result = run_config("link", *to_cli_arguments(LINK_SETTINGS | settings), "csbm.homophily", 1.0)
    assert result.exit_code == 0, result.output
    min_auc = 0.4 if "model.edge_decoding" in settings else 0.62
    assert min_auc < read_best_metrics("link", "test")["auc"] < 0.85


@pytest.mark.parametrize("mode", ["all", "disjoint"])
def test_no_held_out_edge_passes_messages_in_either_direction(mode):
    def to_pair_set(edges):
        return set(map(frozenset, edges.T.tolist()))

    def build_split_graphs(run, seed=0):
        load_config(
            CONFIGS / "link.yaml", LINK_SETTINGS | {"seed": seed, "dataset.edge_train_mode": mode}
        )
        return [dataset[0] for dataset in build_run_datasets(source, run)]

    load_config(CONFIGS / "link.yaml", LINK_SETTINGS)
    source = load_source()
    graphs = dict(zip(("train", "val", "test"), build_split_graphs(0), strict=True))
    scored = {
        split: to_pair_set(graph[f"{split}_edge_index"][:, graph[f"{split}_edge_label"] == 1])
        for split, graph in graphs.items()
    }
    messages = {split: to_pair_set(graph.edge_index) for split, graph in graphs.items()}
    held_out = scored["val"] | scored["test"]
    assert messages["train"] | scored["train"] | held_out == to_pair_set(source[0].edge_index)
    assert held_out.isdisjoint(messages["val"] | scored["train"])
    assert scored["test"].isdisjoint(messages["test"])
    assert messages["train"].isdisjoint(scored["train"]) == (mode == "disjoint")
    assert build_split_graphs(0, seed=5)[2].test_edge_index.equal(graphs["test"].test_edge_index)
    assert not build_split_graphs(1)[2].test_edge_index.equal(graphs["test"].test_edge_index)


def test_an_ogb_graph_task_trains_with_its_encoders(run_config):
    labels = np.arange(60) % 2
    tables = {"edge": [[0, 1]] * 60, "edge-feat": np.zeros((60, 3), int), "graph-label": labels}
    tables |= {"node-feat": labels.repeat(18).reshape(120, 9)}
    tables |= {"num-node-list": [2] * 60, "num-edge-list": [1] * 60}
    indices = {"train": np.arange(40), "valid": np.arange(40, 50), "test": np.arange(50, 60)}
    files = {f"split/scaffold/{split}": index for split, index in indices.items()}
    write_ogb_tables(
        "ogbg_molhiv", files | {f"raw/{name}": table for name, table in tables.items()}
    )
    result = run_config("graph")  # its last batch would hold one graph, which BatchNorm rejects
    assert result.exit_code == 0, result.output
    assert read_best_metrics("graph", "test")["auc"] == 1


def test_a_grid_of_designs_runs_on_a_tu_data_set(run_config):
    raw_directory = Path("datasets/TU_TOY/TOY/raw")
    raw_directory.mkdir(parents=True)
    nodes = np.arange(80)
    tables = {"A": np.column_stack([nodes, nodes ^ 1]) + 1, "graph_indicator": nodes // 2 + 1}
    tables |= {"graph_labels": np.arange(40) % 3, "node_labels": nodes // 2 % 3}
    for name, table in tables.items():
        np.savetxt(raw_directory / f"TOY_{name}.txt", table, "%d", ", ")
    result = run_config("node", "--grid", CONFIGS / "designs.txt")
    assert result.exit_code == 0, result.output
    table = pd.read_csv("results/node_grid_designs/agg/val_best.csv")
    assert len(table) == 4
    assert table["accuracy"].min() > 0.6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("dataset.augment_feature ['node_degree']", "older, DeepSNAP GraphGym"),
        ("dataset.format nx", "older, DeepSNAP GraphGym"),
        ("gnn.layer_type idconv", "older, DeepSNAP GraphGym"),
        ("device cuda:0", "Set accelerator instead"),
        ("dataset.task edge", "has no train_edge_index"),
        ("dataset.task graph", "too few"),
        ("dataset.task link_pred dataset.split [0.999,0.001]", "too few edges"),
        ("dataset.task link_pred model.type s3gcl probe.cold_start True", "s3gcl links"),
        ("dataset.task link_pred output.predictions True", "needs dataset.task node"),
        ("output.embeddings True", "needs a label-free network"),
        ("dataset.format OGB", "start with ogbn"),
        ("dataset.node_encoder True dataset.node_encoder_name Atom", "The run failed in"),
        ("gnn.layer_type generaledgeconv", "--traceback"),
    ],
)
def test_an_invalid_config_exits_with_a_message(run_config, settings, message):
    result = run_config("node", *settings.split())
    assert result.exit_code == 1
    assert message in result.output
    assert "remove_feature" not in result.output


def test_the_traceback_flag_propagates_the_exception(run_config):
    with pytest.raises(ValueError, match="Binary edge decoding"):
        run_config("node", "--traceback", "gnn.head", "edge")


def test_an_unsupported_lightning_version_is_reported(run_config, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "2.5.1")
    monkeypatch.setattr(pl, "__name__", "lightning.pytorch")
    assert "pip install 'lightning>=2.6'" in run_config("node").output
