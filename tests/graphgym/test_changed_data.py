"""Results are never reused after their data has changed."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.data.fingerprint import compute_fingerprint
from s3gcl_plugin.graphgym.grid import task
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.report.grid import read_grid
from s3gcl_plugin.report.page import write_report
from tests.graphgym.experiments import (
    GNN,
    add_tiny_settings,
    read_statistics,
    snapshot_files,
    to_cli_arguments,
)

FILE_SETTINGS = {"dataset.format": "Files", "dataset.dir": ".", "dataset.name": "g.npz"}
ARGUMENTS = ["--cfg=s3gcl_csbm", *to_cli_arguments(add_tiny_settings(GNN | FILE_SETTINGS))]
GRID_DIRECTORY = Path("results/s3gcl_csbm_grid_grid")


def write_graph(flipped_count=0):
    graph = sample_csbm(CSBMOptions(120, 8, 0.9))
    graph.y[:flipped_count] ^= 1
    np.savez("g.npz", x=graph.x, edge_index=graph.edge_index, y=graph.y)


def test_changed_data_reruns_a_grid_and_excludes_stale_points_from_its_report(graphgym):
    write_graph()
    Path("grid.txt").write_text("optim.base_lr lr [0.01,0.02]")
    graphgym(*ARGUMENTS, "--grid=grid.txt")
    before = read_statistics(GRID_DIRECTORY / "s3gcl_csbm-lr=0.01")
    assert "Skipping 2" in graphgym(*ARGUMENTS, "--grid=grid.txt").output

    write_graph(flipped_count=30)
    Path("grid.txt").write_text("optim.base_lr lr [0.01]")
    assert "starts again, as the data has changed" in graphgym(*ARGUMENTS, "--grid=grid.txt").output
    assert read_statistics(GRID_DIRECTORY / "s3gcl_csbm-lr=0.01") != before
    assert before in map(read_statistics, (GRID_DIRECTORY / "earlier").iterdir())
    grid = read_grid(GRID_DIRECTORY)
    assert [point.config.parent.name for point in grid.points] == ["s3gcl_csbm-lr=0.01"]
    assert grid.unfinished == {"s3gcl_csbm-lr=0.02": "The data has changed since it ran."}


def test_a_point_that_fails_on_new_data_is_not_reported_with_its_old_scores(graphgym, monkeypatch):
    write_graph()
    Path("grid.txt").write_text("optim.base_lr lr [0.01]")
    graphgym(*ARGUMENTS, "--grid=grid.txt")
    write_graph(flipped_count=30)
    monkeypatch.setattr(task, "run_experiment", Mock(side_effect=RuntimeError))
    assert graphgym(*ARGUMENTS, "--grid=grid.txt").exit_code == 1
    with pytest.raises(InputError, match="no finished run"):
        read_grid(GRID_DIRECTORY)
    assert list(GRID_DIRECTORY.glob("earlier/*/agg/test/best.json"))


def test_resume_and_report_reject_changed_data(graphgym):
    write_graph()
    graphgym(*ARGUMENTS)
    before = snapshot_files(Path("results"))
    write_graph(flipped_count=1)
    result = graphgym(*ARGUMENTS, "--repeat=2", "train.auto_resume", True)
    assert result.exit_code == 1
    assert "the data has changed" in result.output
    assert snapshot_files(Path("results")) == before

    write_report(Path("results/s3gcl_csbm"), Path("report.html"))
    page = Path("report.html").read_text(encoding="utf-8")
    assert "The data has changed" in page
    assert "Baselines" not in page


@pytest.mark.parametrize("key", ["x", "y", "edge_index"])
def test_a_change_to_any_graph_attribute_prevents_a_resume(run, key):
    graph = sample_csbm(CSBMOptions(120, 8, 0.9))
    run(GNN, graph=graph)
    graph[key] = graph[key].roll(1, -1)
    with pytest.raises(InputError, match="the data has changed"):
        run(GNN | {"train.auto_resume": True}, graph=graph)


def test_sparse_features_are_hashed_without_being_made_dense():
    def hash_sparse_graph(column):
        x = torch.sparse_coo_tensor([[0], [column]], [1.0], (10**6, 10**6), check_invariants=True)
        return compute_fingerprint(Data(x))

    load_config("s3gcl_csbm")
    assert hash_sparse_graph(column=1) == hash_sparse_graph(column=1)
    assert hash_sparse_graph(column=1) != hash_sparse_graph(column=2)


@pytest.mark.parametrize(("kind", "format_"), [("format", "Hops"), ("dataset", "PyG")])
def test_a_plugins_data_may_depend_on_any_key_of_a_grid(graphgym, registry, kind, format_):
    def load_graph(*_):
        loaded_layer_counts.append(cfg.gnn.layers_mp)
        return sample_csbm(CSBMOptions(100 * cfg.gnn.layers_mp, 8, 0.9))

    loaded_layer_counts = []
    registry.add(kind, "Hops", load_graph)
    Path("grid.txt").write_text("gnn.layers_mp hops [1,2]")
    settings = {"model.type": "gnn", "dataset.format": format_, "dataset.name": "Hops"}
    command = [
        "--cfg=s3gcl_csbm",
        "--grid=grid.txt",
        *to_cli_arguments(add_tiny_settings(settings)),
    ]
    graphgym(*command)
    assert loaded_layer_counts == [1, 2]
    assert "Skipping 2" in graphgym(*command).output
    assert len(read_grid(GRID_DIRECTORY).points) == 2


def test_results_without_a_fingerprint_resume(graphgym):
    fixture_directory = Path(__file__).parents[1] / "fixtures/results_v1/csbm"
    shutil.copytree(fixture_directory, "results/csbm")
    shutil.copy(fixture_directory / "config.yaml", "csbm.yaml")
    before = snapshot_files(Path("results/csbm/0"))
    result = graphgym("--cfg=csbm.yaml", "--repeat=2", "train.auto_resume", True)
    assert "csbm: 2 runs" in result.output
    assert snapshot_files(Path("results/csbm/0")) == before
