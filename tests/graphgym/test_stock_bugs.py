"""Regression tests for the bugs of stock GraphGym that affect a full-batch run."""

import logging
import os
from dataclasses import dataclass

import pandas as pd
import pytest
import torch
from torch import nn
from torch_geometric.data import Data, Dataset
from torch_geometric.graphgym.checkpoint import load_ckpt
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.model_builder import create_model
from torch_geometric.graphgym.utils import device

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.datasets.splits import split_randomly
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment


@pytest.fixture
def run_stock(run, stock_config):
    """Run a tiny experiment with GraphGym's default design."""
    return lambda overrides=(), **kwargs: run(overrides, stock_config, **kwargs)


def sample_graph():
    return sample_csbm(CSBMOptions(200, 16, 0.9))


class Oracle(nn.Module):
    """Returns two logits, which are correct after exactly two steps and incorrect otherwise."""

    def __init__(self, dim_in, dim_out):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.register_buffer("steps", torch.zeros(()))

    def forward(self, batch):
        if self.training:
            self.steps += 1
        y = batch.y[batch[f"{batch.split}_mask"]]
        predictions = y if self.steps == 2 else 1 - y
        return self.scale * nn.functional.one_hot(predictions, 2), y


def test_the_test_uses_the_best_epoch_and_two_logits_give_the_correct_auc(run_stock, registry):
    registry.add("network", "oracle", Oracle)
    test_stats = run_stock({"model.type": "oracle", "train.eval_period": 1}).best["test"]
    assert (test_stats["epoch"], test_stats["accuracy"], test_stats["auc"]) == (1, 1, 1)


def test_test_results_are_aggregated(run_stock, read_rows):
    directory = run_stock(repeat=2).directory
    first, second = (read_rows(directory / f"{seed}/test/stats.json")[0]["auc"] for seed in (0, 1))
    (best,) = read_rows(directory / "agg/test/best.json")
    assert best["auc"] == pytest.approx((first + second) / 2, abs=1e-4)
    assert best["auc_std"] == pytest.approx(abs(first - second) / 2, abs=1e-4)


@pytest.mark.parametrize(("period", "epochs"), [(1, [0, 1, 2, 3, 4]), (2, [1, 3, 4]), (9, [4])])
def test_eval_period_is_honoured_with_no_sanity_check(run_stock, read_rows, period, epochs):
    directory = run_stock({"train.eval_period": period, "optim.max_epoch": 5}).directory
    assert [row["epoch"] for row in read_rows(directory / "0/val/stats.json")] == epochs


def test_a_rerun_archives_the_previous_results(run_stock, caplog):
    directory = run_stock().directory
    (directory / "notes.txt").write_text("notes")
    with pytest.raises(InputError):
        run_stock({"dataset.format": "Benchmark", "dataset.name": "Corra"})
    assert (directory / "notes.txt").exists()
    run_stock()
    (archived_file,) = directory.parent.glob("earlier/*/notes.txt")
    assert (archived_file.parent / "agg/test/best.json").exists()
    assert str(archived_file.parent) in caplog.text


def test_label_minus_one_is_not_a_class(run_stock):
    graph = sample_graph()
    graph.y[:40] = -1
    assert run_stock(graph=graph).best["test"]["auc"] > 0.6
    assert cfg.share.dim_out == 2


def test_a_registered_loss_runs_only_when_named(run_stock, registry):
    registry.add("loss", "constant", lambda pred, true: (0 * pred.sum() + 42, pred.sigmoid()))
    assert run_stock().best["val"]["loss"] < 42
    assert run_stock({"model.loss_fun": "constant"}).best["val"]["loss"] == 42


def test_the_transform_is_applied_and_sets_dim_in(run_stock, registry):
    def leak_labels(data):
        replacements = {"x": data.y[:, None] - 0.5, "edge_index": data.edge_index[:, :0]}
        return Data(**data.to_dict() | replacements)

    registry.add("transform", "leak", lambda: leak_labels)
    settings = {"dataset.transform": "leak", "gnn.layer_type": "gcnconv"}
    assert run_stock(settings).best["test"]["auc"] == 1
    assert cfg.share.dim_in == 1


@pytest.mark.parametrize("kind", ["transform", "network"])
def test_in_place_modifications_affect_no_later_epoch_or_run(run_stock, registry, kind):
    feature_sums = []

    def increment_features(graph):
        feature_sums.append(float(graph.x.sum()))
        graph.x += 1
        return graph

    class InPlaceNetwork(Oracle):
        def forward(self, batch):
            return super().forward(increment_features(batch))

    if kind == "network":
        registry.add("network", "in_place", InPlaceNetwork)
        run_stock({"model.type": "in_place"}, repeat=2)
    else:
        registry.add("transform", "in_place", lambda: increment_features)
        run_stock({"dataset.transform": "in_place"}, repeat=2)
    assert len(feature_sums) > 1
    assert len(set(feature_sums)) == 1


def test_negative_integers_are_valid_regression_targets(run_stock):
    graph = sample_graph()
    graph.y = torch.arange(200) % 5 - 2
    settings = {"dataset.task_type": "regression", "output.predictions": True}
    table = pd.read_csv(run_stock(settings, graph=graph).directory / "0/predictions.csv")
    assert table["split"].value_counts().to_dict() == {"train": 120, "val": 40, "test": 40}


def test_split_and_split_mode_are_honoured(run_stock, registry):
    sizes = []

    def record_size(true, pred, task_type):
        sizes.append(len(true[0]))
        return 0

    registry.add("metric", "size", record_size)
    settings = {"custom_metrics": ["size"], "optim.max_epoch": 1}
    best = run_stock({**settings, "dataset.split": [0.5, 0.15, 0.35]}).best
    assert sizes == [30, 100, 70]
    assert {"size", "accuracy"} <= best["test"].keys()  # custom metrics add to the defaults

    graph = sample_graph()
    quartile = torch.arange(200)[:, None].expand(200, 10) // 50
    graph.train_mask = quartile == 0
    graph.val_mask = quartile == 1
    graph.test_mask = quartile > 1
    run_stock({**settings, "dataset.split_mode": "standard"}, graph=graph)
    assert sizes[3:] == [50, 50, 100]
    with pytest.raises(InputError, match="no split of its own"):
        run_stock({"dataset.split_mode": "standard"})


def test_stock_formats_keep_their_masks_and_get_the_missing_ones(run_stock, caplog):
    caplog.set_level(logging.INFO)
    assert "test" in run_stock({"dataset.format": "PyG", "dataset.name": "Karate"}).best
    assert "keeps a graph's own masks" in caplog.text


def test_two_ratios_keep_a_graphs_own_test_split(run_stock):
    graph = split_randomly(sample_graph(), (0.6, 0.2, 0.2), 0)
    settings = {"dataset.format": "PyG", "dataset.split": [0.8, 0.2]}
    assert list(run_stock(settings, graph=graph).best) == ["train", "val", "test"]


def test_ckpt_period_is_honoured_and_load_ckpt_reads_the_result(run_stock):
    directory = run_stock({"train.ckpt_period": 4, "train.ckpt_clean": False}).directory
    assert sorted(path.name for path in directory.glob("0/ckpt/*")) == ["3.ckpt", "5.ckpt"]
    assert load_ckpt(create_model(to_device=False)) == 6


@dataclass(eq=False)
class LazyDataset(Dataset):
    graphs: list

    def __post_init__(self):
        super().__init__()

    def len(self):
        return len(self.graphs)

    def get(self, index):
        return self.graphs[index]


def test_registered_datasets_and_loaders_need_not_be_in_memory(run_stock, registry):
    registry.add("dataset", "Custom", lambda root: LazyDataset([sample_graph()]))
    registry.add(
        "loader", "bare", lambda format_, *_: sample_graph() if format_ == "Bare" else None
    )
    for settings in (
        {"dataset.format": "PyG", "dataset.name": "Custom"},
        {"dataset.format": "Bare"},
    ):
        assert run_stock(settings).best["test"]["auc"] > 0.6


@pytest.mark.parametrize("task_type", ["classification", "regression"])
def test_graph_tasks_run(run_stock, registry, task_type):
    edges = torch.tensor([[0, 1], [1, 0]])
    graphs = [
        Data(torch.randn(2, 3) + 3 * (i % 2), edges, y=torch.tensor([i % 2])) for i in range(80)
    ]
    registry.add("dataset", "Pairs", lambda root: LazyDataset(graphs))
    settings = {"dataset.format": "PyG", "dataset.name": "Pairs", "dataset.task": "graph"}
    test_stats = run_stock(
        {**settings, "dataset.task_type": task_type, "optim.max_epoch": 12}
    ).best["test"]
    if task_type == "regression":
        assert test_stats["mae"] < 0.3
    else:
        assert test_stats["accuracy"] > 0.9


def test_the_classes_of_graphs_may_be_plain_integers_but_not_negative(run_stock):
    def build_graphs(*classes):
        return [Data(torch.randn(2, 3), torch.tensor([[0], [1]]), y=y) for y in classes * 20]

    settings = {"dataset.task": "graph", "optim.max_epoch": 1}
    run_stock(settings, graph=build_graphs(0, 1, 2))
    assert cfg.share.dim_out == 3
    with pytest.raises(InputError, match="has the class -1"):
        run_stock(settings, graph=build_graphs(-1, 1))


def test_the_default_config_runs_to_the_end(stock_config, tiny):
    settings = {key: value for key, value in tiny.items() if not key.startswith("tensorboard")}
    load_config(stock_config, settings)
    assert list(run_experiment("stock").directory.glob("agg/val/events.*"))


def test_gpu_mem_reads_an_existing_config_key(run_stock):
    run_stock({"gpu_mem": True, "accelerator": "cpu"})
    assert device.get_current_gpu_usage() == -1


def test_num_threads_defaults_to_at_most_the_core_count(stock_config):
    load_config(stock_config)
    assert 1 <= cfg.num_threads <= min(torch.get_num_threads(), os.cpu_count())
