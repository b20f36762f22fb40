"""Loops from `register_train`, and a complete package in the style of GraphGPS."""

import json
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.host.config import dump_config, load_config
from s3gcl_plugin.pipeline.config import flatten_config
from s3gcl_plugin.report.page import write_report
from tests.graphgym.experiments import (
    GNN,
    TINY,
    add_tiny_settings,
    read_statistics,
    to_cli_arguments,
)

RESEARCH_DIRECTORY = Path(__file__).parent / "research"
CONFIG_ARGUMENTS = ["--cfg", RESEARCH_DIRECTORY / "configs/paths.yaml"]


@pytest.fixture
def lab(graphgym):
    """Run the command with the research package as a plugin, and return its output."""

    def invoke_command(*arguments):
        result = graphgym("--plugin", RESEARCH_DIRECTORY / "lab", *arguments)
        assert result.exit_code == 0, result.output
        return result.output

    return invoke_command


def test_a_package_trains_with_its_own_loop_loader_keys_and_defaults(lab, tmp_path):
    output = lab(*CONFIG_ARGUMENTS, "--repeat=2")
    assert sys.modules["lab.loader"].RECORDED_SEEDS == [0, 1]
    assert "From epoch 0, on 50 graphs" in output
    assert "From epoch 0" in Path("results/paths/1/logging.log").read_text()

    rows = read_statistics(Path("results/paths"))
    test_losses = []
    for seed in (0, 1):
        best_row = max(rows[f"{seed}/val/stats.json"], key=lambda row: row["ap"])
        loss_by_epoch = {row["epoch"]: row["loss"] for row in rows[f"{seed}/test/stats.json"]}
        test_losses.append(loss_by_epoch[best_row["epoch"]])
    (best,) = rows["agg/test/best.json"]
    assert best["loss"] == pytest.approx(sum(test_losses) / 2, abs=1e-6)
    assert best["ap"] > 0.9
    assert [row["epoch"] for row in rows["agg/test/stats.json"]] == [0, 1, 3, 5, 7]
    write_report(Path("results/paths"), tmp_path / "report.html")
    assert "Average precision" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("mode", "metric"), [("lab", "negative_loss"), ("standard", "mae")])
def test_a_plugins_loss_and_plateau_scheduler_work_in_both_loops(lab, mode, metric):
    settings = {
        "dataset.task_type": "regression",
        "model.loss_fun": "absolute",
        "train.mode": mode,
        "metric_best": metric,
        "optim.plateau_epochs": 0,
    }
    lab(*CONFIG_ARGUMENTS, *to_cli_arguments(settings))
    rows = read_statistics(Path("results/paths"))
    (best,) = rows["agg/test/best.json"]
    assert best["loss"] == pytest.approx(best["mae"], abs=1e-5)
    assert best["mae"] < 0.3
    assert rows["0/train/stats.json"][-1]["lr"] < 0.1


def test_each_point_of_a_grid_calls_the_plugins_loader(lab):
    Path("grid.txt").write_text("optim.base_lr lr [0.1,0.2]")
    assert "2 of 2 points are finished" in lab(*CONFIG_ARGUMENTS, "--grid=grid.txt")
    assert "Skipping 2 finished points" in lab(*CONFIG_ARGUMENTS, "--grid=grid.txt")
    assert pd.read_csv("results/paths_grid_grid/agg/test_best.csv")["ap"].min() > 0.9


def test_a_custom_loop_resumes_without_a_repeated_epoch(lab):
    arguments = [*CONFIG_ARGUMENTS, "train.auto_resume", True]
    lab(*arguments)
    for name in ("summary.json", "ckpt/7.ckpt"):
        Path("results/paths/0", name).unlink()
    assert "From epoch 6" in lab(*arguments)
    rows = read_statistics(Path("results/paths"))["0/train/stats.json"]
    assert [row["epoch"] for row in rows] == list(range(8))


def test_a_plugins_defaults_do_not_change_a_bundled_config(lab, stock_config):
    load_config("s3gcl_csbm")
    settings_without_plugin = dict(flatten_config(dump_config()))
    assert "From epoch" not in lab("--cfg=s3gcl_csbm", *to_cli_arguments(TINY))
    load_config("s3gcl_csbm")
    assert dict(flatten_config(dump_config())).items() >= settings_without_plugin.items()
    load_config(stock_config)
    assert (cfg.train.mode, cfg.round) == ("lab", 6)


@pytest.mark.parametrize("network", [GNN, {"model.type": "s3gcl"}], ids=["gnn", "s3gcl"])
def test_a_custom_loop_on_one_graph_gets_each_split_and_ends_with_the_best_weights(lab, network):
    settings = {"train.mode": "lab", "metric_best": "accuracy", "metric_agg": "argmin"}
    arguments = to_cli_arguments(add_tiny_settings(network | settings))
    lab("--cfg=s3gcl_csbm", *arguments, "output.predictions", True)
    rows = read_statistics(Path("results/s3gcl_csbm"))
    assert rows["0/val/stats.json"][0]["loss"] != rows["0/test/stats.json"][0]["loss"]
    table = pd.read_csv("results/s3gcl_csbm/0/predictions.csv").query("split == 'test'")
    y = load_source().y[table["id"].tolist()]
    accuracy = (table["prediction"] == y.numpy()).mean()
    assert accuracy == pytest.approx(rows["agg/test/best.json"][0]["accuracy"], abs=1e-4)


def test_a_resumed_custom_loop_ends_with_the_best_weights_from_before_its_checkpoint(lab):
    settings = {
        "train.mode": "lab",
        "metric_best": "accuracy",
        "metric_agg": "argmin",  # makes an early epoch the best
        "optim.max_epoch": 8,
        "train.ckpt_period": 3,
        "train.auto_resume": True,
        "output.predictions": True,
    }
    arguments = ["--cfg=s3gcl_csbm", *to_cli_arguments(add_tiny_settings(GNN | settings))]
    run_directory = Path("results/s3gcl_csbm/0")
    lab(*arguments)
    expected = pd.read_csv(run_directory / "predictions.csv")
    assert json.loads((run_directory / "summary.json").read_text())["best_epoch"] < 5

    for name in ("summary.json", "predictions.csv", "ckpt/7.ckpt"):
        (run_directory / name).unlink()
    assert "From epoch 6" in lab(*arguments)
    pd.testing.assert_frame_equal(pd.read_csv(run_directory / "predictions.csv"), expected)

    for name in ("summary.json", "ckpt/7.ckpt", "ckpt/5.best"):
        (run_directory / name).unlink()
    assert "has the loop's last weights" in lab(*arguments)


@pytest.mark.parametrize(
    ("logged_epochs", "expected"),
    [
        ({}, {}),
        ({"train": [0, 1]}, {"train": 1}),
        ({"train": [0, 1, 2], "val": [0, 1, 2], "test": [9]}, {"train": 1, "val": 1, "test": 9}),
        ({"val": [0, 1, 2, 3], "test": [0, 2]}, {"val": 2, "test": 2}),
    ],
    ids=["nothing", "training", "one test", "some tests"],
)
def test_any_subset_of_logged_epochs_is_aggregated(run, registry, logged_epochs, expected):
    models = []

    def log_epochs(loggers, loaders, model, optimizer, scheduler):
        assert scheduler.optimizer is optimizer
        model.register_buffer("epoch", torch.zeros(()))
        models.append(model)
        for epoch in range(10):
            model.epoch.fill_(epoch)
            for logger, loader in zip(loggers, loaders, strict=True):
                if epoch in logged_epochs.get(logger.name, []):
                    pred, true = model(next(iter(loader)))
                    loss = abs(epoch - 1.2)  # lowest at epoch 1, and next at epoch 2
                    logger.update_stats(true, pred, loss, 0, 0, 0, not_a_scalar=true)
                    logger.write_epoch(epoch)

    registry.add("train", "custom", log_epochs)
    best = run(GNN | {"train.mode": "custom", "metric_best": "loss"}, repeat=2).best
    assert {split: row["epoch"] for split, row in best.items()} == expected
    if "val" in expected:
        assert models[-1].epoch == expected["val"]


def test_a_custom_loop_rejects_several_devices(graphgym):
    result = graphgym("--plugin", RESEARCH_DIRECTORY / "lab", *CONFIG_ARGUMENTS, "devices", 2)
    assert "runs on one device" in result.output


def test_the_listing_has_help_for_every_kind_of_option(lab):
    lines = {" ".join(line.split()) for line in lab("--list").splitlines()}
    assert lines >= {
        f"train lab {RESEARCH_DIRECTORY / 'lab'}",
        "option optim.plateau_epochs 1 "
        "The epochs without improvement after which the learning rate is halved.",
        "option optim.base_lr 0.01 Base learning rate",
    }
    (format_line,) = (line for line in lines if line.startswith("option output.format 'csv' "))
    assert format_line.endswith(". One of csv, tsv, parquet.")
    listed_keys = {line.split()[1] for line in lines if line.startswith("option")}
    assert listed_keys == dict(flatten_config(cfg)).keys()
