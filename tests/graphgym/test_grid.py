"""Grids that run in the test's process. `test_grid_workers.py` starts worker processes."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import pandas as pd
import pytest
from click.testing import CliRunner

from s3gcl_plugin.cli.graphgym import main
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.components.s3gcl import derive_inputs_cached
from s3gcl_plugin.graphgym.grid import search, task
from s3gcl_plugin.pipeline.config import read_yaml
from s3gcl_plugin.storage import lock_path
from tests.graphgym.experiments import (
    TINY,
    read_statistics,
    run_tiny_experiment,
    snapshot_files,
    to_cli_arguments,
)

GRID_DIRECTORY = Path("results/s3gcl_csbm_grid_grid")
TWO_POINTS = "optim.weight_decay wd [0,1e-5]"


pytestmark = pytest.mark.usefixtures("in_process_worker")


def run_grid_text(text, settings=(), repeat=1):
    Path("grid.txt").write_text(text)
    base_settings = {key: value for key, value in TINY.items() if key not in text}
    return search.run_grid("s3gcl_csbm", "grid.txt", base_settings | dict(settings), repeat)


def read_summary_table(name):
    return pd.read_csv(GRID_DIRECTORY / "agg" / f"{name}.csv")


def test_points_give_the_metrics_of_separate_runs_in_the_stock_layout(tmp_path):
    run_grid_text(TWO_POINTS, repeat=2)
    reference = run_tiny_experiment(tmp_path / "reference", {"optim.weight_decay": 1e-5}, repeat=2)
    point_directory = GRID_DIRECTORY / "s3gcl_csbm-wd=1e-05"
    assert read_statistics(point_directory) == read_statistics(reference.directory)
    for split in ("train", "val", "test"):
        for suffix in ("", "_best", "_bestepoch"):
            assert read_summary_table(split + suffix)["wd"].tolist() == [0, 1e-5]
        row = read_summary_table(f"{split}_best").iloc[1]
        for name in ("epoch", "accuracy", "accuracy_std", "loss"):
            assert row[name] == reference.best[split][name]
    assert read_summary_table("val")["epoch"].tolist() == [3, 3]
    epoch_rows = read_statistics(reference.directory)["agg/val/stats.json"]
    assert read_summary_table("val_bestepoch")["auc"][1] == max(row["auc"] for row in epoch_rows)


def test_a_worker_loads_and_precomputes_once_for_each_graph(monkeypatch):
    load_source = Mock(wraps=task.load_source)
    monkeypatch.setattr(task, "load_source", load_source)
    derive_inputs_cached.cache_clear()
    run_grid_text(f"{TWO_POINTS}\ncsbm.homophily h [0.2,0.8]")
    assert load_source.call_count == 2
    assert derive_inputs_cached.cache_info().misses == 2
    assert read_summary_table("val_best")["loss"][0] != read_summary_table("val_best")["loss"][1]


@pytest.mark.parametrize(("metric", "expected_value"), [("accuracy", "1e-05"), ("loss", "0")])
def test_the_best_point_is_chosen_on_validation(metric, expected_value):
    run_grid_text(TWO_POINTS, {"metric_best": metric})
    for point, val, test in [("0", 0.5, 0.9), ("1e-05", 0.6, 0.1)]:
        for split, score in [("val", val), ("test", test)]:
            path = GRID_DIRECTORY / f"s3gcl_csbm-wd={point}/agg/{split}/best.json"
            row = json.loads(path.read_text())
            path.write_text(json.dumps(row | {metric: score}))
    (best,) = run_grid_text(TWO_POINTS, {"metric_best": metric}).best
    assert best.directory.name == f"s3gcl_csbm-wd={expected_value}"
    best_record = json.loads((GRID_DIRECTORY / "agg/best.json").read_text())
    assert best_record["point"] == best.directory.name


def test_a_failed_point_is_listed_and_the_others_still_run():
    Path("grid.txt").write_text("optim.base_lr lr [1e30,0.01]")
    result = CliRunner().invoke(
        main, ["--cfg=s3gcl_csbm", "--grid=grid.txt", *to_cli_arguments(TINY)]
    )
    assert result.exit_code == 1
    assert "s3gcl_csbm-lr=1e+30: The loss became NaN" in result.output
    failed, finished = read_summary_table("test_best").itertuples()
    assert "NaN" in failed.error
    assert pd.isna(failed.accuracy)
    assert pd.isna(finished.error)
    assert finished.accuracy > 0


def test_a_crash_keeps_its_traceback_and_a_rerun_retries_the_point():
    with patch.object(task, "load_source", side_effect=KeyError("missing")):
        assert len(run_grid_text(TWO_POINTS).failures) == 2
    assert "Traceback" in (GRID_DIRECTORY / "agg/errors.txt").read_text()
    assert read_summary_table("val")["error"].tolist() == ["KeyError: 'missing'"] * 2
    assert not run_grid_text(TWO_POINTS).failures
    assert "error" not in read_summary_table("val")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optim.base_lrr lr [0.1]", "Did you mean 'optim.base_lr'"),
        ("optim.base_lr lr [0.1,-1]", "above 0.*s3gcl_csbm-lr=-1"),
        ("s3gcl.low_filter f ['cheb_low','cheb_lo']", "Did you mean 'cheb_low'"),
        ("metric_best m ['auc','acu']", "Unknown metric_best"),
        ("train.sampler s ['full_batch','saint_rw']", "torch_sparse"),
        ("dataset.format f ['Benchmark']\ndataset.name d ['Coraa']", "Did you mean 'Cora'"),
        ("devices d [1,2]", "one device"),
        ("cfg c ['baselines/dgii']", "Did you mean 'baselines/dgi'"),
        ("out_dir o ['a']", "can't vary out_dir"),
        ("seed s [1,2]", "both by the grid and on the command line"),
    ],
)
def test_an_invalid_point_stops_the_grid_before_any_run(line, message):
    with pytest.raises(InputError, match=message):
        run_grid_text(f"{TWO_POINTS}\n\n{line}", {"seed": 3})
    assert not Path("results").exists()


def test_a_rerun_executes_only_new_points_and_seeds():
    run_grid_text(TWO_POINTS)
    before = snapshot_files(GRID_DIRECTORY)
    run_grid_text(TWO_POINTS)
    assert snapshot_files(GRID_DIRECTORY) == before

    first_run = snapshot_files(GRID_DIRECTORY / "s3gcl_csbm-wd=0/0")
    run_grid_text("optim.weight_decay wd [0,0.1]", repeat=2)
    assert snapshot_files(GRID_DIRECTORY / "s3gcl_csbm-wd=0/0") == first_run
    assert (GRID_DIRECTORY / "s3gcl_csbm-wd=0/1/summary.json").exists()
    assert (GRID_DIRECTORY / "s3gcl_csbm-wd=1e-05/0/summary.json").exists()
    assert read_summary_table("test")["wd"].tolist() == [0, 0.1]


def test_a_changed_config_reruns_the_point_and_archives_its_results():
    run_grid_text("optim.weight_decay wd [0]")
    first_statistics = read_statistics(GRID_DIRECTORY / "s3gcl_csbm-wd=0")
    first_table = (GRID_DIRECTORY / "agg/val.csv").read_text()
    run_grid_text("optim.weight_decay wd [0]", {"optim.max_epoch": 2})
    assert read_summary_table("val")["epoch"].tolist() == [1]
    archived_tables, archived_point = sorted((GRID_DIRECTORY / "earlier").iterdir())
    assert read_statistics(archived_point) == first_statistics
    assert (archived_tables / "val.csv").read_text() == first_table


def test_special_characters_and_colliding_aliases_are_escaped_in_the_tables():
    results = run_grid_text("dataset.name =name ['=1+1','../a-b=c']\noptim.max_epoch epoch [2]")
    best_parents = [best.directory.parent for best in results.best]
    assert best_parents == [GRID_DIRECTORY, GRID_DIRECTORY]  # one for each data set
    table = read_summary_table("test_best")
    rows = table[["'=name", "optim.max_epoch", "epoch"]].to_numpy().tolist()
    assert rows == [["'=1+1", 2, 1], ["../a-b=c", 2, 1]]


def test_a_point_of_another_base_config_inherits_nothing_from_the_default_one():
    Path("other.yaml").write_text("dataset: {format: CSBM}\nmodel: {type: raw}")
    Path("grid.txt").write_text("cfg base {'other': 'other.yaml'}\n\nseed seed [4]")
    settings = {"csbm.num_nodes": 100, "csbm.num_features": 8, "optim.max_epoch": 1}
    assert not search.run_grid("s3gcl_csbm", "grid.txt", settings).failures
    other = read_yaml(GRID_DIRECTORY / "s3gcl_csbm-base=other/config.yaml")
    assert (other["model"]["type"], other["optim"]["optimizer"]) == ("raw", "adam")
    assert read_yaml(GRID_DIRECTORY / "s3gcl_csbm-seed=4/config.yaml")["model"]["type"] == "s3gcl"
    assert read_summary_table("test")["base"][0] == "other"
    with pytest.raises(InputError, match="Give --cfg FILE"):
        search.run_grid(None, "grid.txt", settings)


def test_a_locked_grid_directory_is_rejected():
    with lock_path(GRID_DIRECTORY), pytest.raises(InputError, match="Another command is writing"):
        run_grid_text(TWO_POINTS)


@pytest.mark.parametrize(
    ("version", "cause"),
    [((3, 14, 0), "is not installed"), ((3, 15, 0), "has no build for Python 3.15")],
)
def test_missing_ray_is_reported_with_its_cause(graphgym, monkeypatch, version, cause):
    monkeypatch.setitem(sys.modules, "ray", None)  # makes `import ray` fail
    monkeypatch.setattr(search, "sys", SimpleNamespace(version_info=version))
    Path("grid.txt").write_text(TWO_POINTS)
    result = graphgym("--cfg=s3gcl_csbm", "--grid=grid.txt", "--ray=unused")
    assert result.exit_code == 1
    assert cause in result.output
    assert 'pip install ".[ray]"' in result.output
    assert not Path("results").exists()


@pytest.mark.parametrize(
    "flags", [["--jobs=2"], ["--trials=2"], ["--ray=unused"], ["--grid=g", "--mark_done"]]
)
def test_flags_that_would_be_ignored_are_rejected(flags):
    assert CliRunner().invoke(main, ["--cfg=s3gcl_csbm", *flags]).exit_code == 2
