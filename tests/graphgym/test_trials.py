"""Searches with `--trials`."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from statistics import mean
from types import SimpleNamespace

import pandas as pd
import pytest
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid import task
from s3gcl_plugin.graphgym.grid.plan import build_tasks
from s3gcl_plugin.graphgym.grid.points import Point
from s3gcl_plugin.graphgym.grid.search import run_grid
from s3gcl_plugin.graphgym.run.directories import write_rows
from s3gcl_plugin.pipeline.config import find_config_file
from tests.graphgym.experiments import DEADLOCK_TIMEOUT_SECONDS, snapshot_files, to_cli_arguments

pytest.importorskip("optuna")
trials = import_module("s3gcl_plugin.graphgym.grid.trials")
pytestmark = pytest.mark.usefixtures("in_process_worker")

DIRECTORY = Path("results/gcn_grid_space")
SETTINGS = {
    "dataset.format": "CSBM",
    "csbm.num_nodes": 60,
    "csbm.num_features": 8,
    "optim.max_epoch": 1,
    "num_threads": 1,
    "train.enable_ckpt": False,
    "tensorboard_agg": False,
}
# The command, with its points in its own process, which is killed during the eleventh trial.
KILLED_COMMAND = """
import itertools, os, signal
from s3gcl_plugin.cli.graphgym import main
from s3gcl_plugin.graphgym.grid import search
from s3gcl_plugin.graphgym.run import experiment
from tests.conftest import InProcessWorker

def aggregate_or_kill(*arguments, counter=itertools.count(1), aggregate=experiment.aggregate_runs):
    if next(counter) == 11:
        os.kill(os.getpid(), signal.SIGKILL)
    return aggregate(*arguments)

experiment.aggregate_runs = aggregate_or_kill
search.create_local_workers = lambda *_: [InProcessWorker()]
main()
"""


def read_trial_names():
    lines = (DIRECTORY / "trials.json").read_text().splitlines()
    return [json.loads(line)["point"] for line in lines]


def search_space(text, trials):
    Path("space.txt").write_text(text)
    return run_grid("baselines/gcn", "space.txt", trials=trials)


@pytest.fixture
def mock_runs(monkeypatch):
    """Replace training by a constant loss, and list the points that run."""

    def run_mock_experiment(name, *_):
        point_names.append(name)
        row = {"epoch": 0, "loss": 1.0}
        for file_name in ("best.json", "stats.json"):
            write_rows(Path(cfg.out_dir, name, "agg/val", file_name), [row])
        return SimpleNamespace(best={"val": row})

    point_names = []
    monkeypatch.setattr(task, "run_experiment", run_mock_experiment)
    return point_names


def test_a_search_of_20_trials_that_is_killed_halfway_repeats_no_finished_trial(
    graphgym, monkeypatch
):
    Path("space.txt").write_text(
        "optim.base_lr lr [0.001,0.01,0.1]\ngnn.dim_inner width [2,4,8]\nseed seed [0,1,2]"
    )
    flags = ["--cfg=baselines/gcn", "--grid=space.txt", "--trials=20"]
    arguments = [*flags, *to_cli_arguments(SETTINGS)]
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    command = [sys.executable, "-c", KILLED_COMMAND, *arguments]
    killed = subprocess.run(command, capture_output=True, timeout=DEADLOCK_TIMEOUT_SECONDS)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    started_names = read_trial_names()
    finished_files = [snapshot_files(DIRECTORY / name) for name in started_names[:10]]

    result = graphgym(*arguments)
    assert result.exit_code == 0
    assert "Skipping 10 finished points" in result.output
    assert result.output.count(": done") == 10
    assert [snapshot_files(DIRECTORY / name) for name in started_names[:10]] == finished_files
    assert read_trial_names()[:11] == started_names
    table = pd.read_csv(DIRECTORY / "agg/test_best.csv")
    assert len(table.dropna().drop_duplicates(["lr", "width", "seed"])) == 20


def test_scores_guide_the_sampler_and_an_interruption_changes_no_trial(monkeypatch):
    def compute_loss(point):
        return sum(abs(value - 2) for value in point.settings.values())

    def sample_points(out_dir, trial_count):
        settings = base_task.settings | {"out_dir": out_dir}

        def build_unchecked_tasks(points):
            return [replace(base_task, point=point, settings=settings) for point in points]

        search = trials.Search(Path("space.txt"), "base", build_unchecked_tasks)
        search.restore_tasks()
        list(search.sample_tasks(trial_count))
        return [trial.point for trial in search.tasks]

    monkeypatch.setattr(trials, "read_validation_score", lambda trial: -compute_loss(trial.point))
    (base_task,) = build_tasks(find_config_file("baselines/gcn"), {}, [Point("", ())], "", 1)
    Path("space.txt").write_text("".join(f"{key} {key} {list(range(8))}\n" for key in "abcde"))
    sample_points("resumed", 15)
    points = sample_points("resumed", 40)
    assert points == sample_points("uninterrupted", 40)
    # A random point's loss is 11.25 ± 3.5, so the mean of 30 is 11.25 ± 0.64.
    assert mean(map(compute_loss, points[10:])) < 9


def test_a_small_space_runs_each_distinct_point_once(mock_runs):
    space = "gnn.dim_inner width [8,4]\n\ngnn.dim_inner width [4]\n\ngnn.act act ['elu','relu']"
    assert search_space(space, trials=9).point_count == 4
    assert sorted(mock_runs) == ["gcn-act=elu", "gcn-act=relu", "gcn-width=4", "gcn-width=8"]


def test_an_edited_space_keeps_the_trials_that_it_still_contains(mock_runs):
    search_space("gnn.dim_inner width [4,8]", trials=2)
    search_space("gnn.dim_inner width [2,4]", trials=2)
    assert sorted(mock_runs) == ["gcn-width=2", "gcn-width=4", "gcn-width=8"]
    assert read_trial_names() == ["gcn-width=4", "gcn-width=2"]


def test_an_invalid_combination_of_valid_values_is_no_trial(mock_runs):
    Path("space.txt").write_text(
        "model.type type ['gnn','raw']\ntrain.sampler sampler ['full_batch','neighbor']"
    )
    results = run_grid("baselines/raw", "space.txt", trials=4)
    assert results.point_count == 3
    assert "raw-type=raw-sampler=neighbor" not in mock_runs


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gnn.dropout dropout [0.1,0.2,1.5]", "dropout=1.5"),
        ("dataset.name data ['Cora','Texas']", "needs one data set"),
        ("metric_best metric ['accuracy','loss']", "needs one metric_best"),
    ],
)
def test_an_invalid_space_stops_the_search_before_any_trial(line, message):
    with pytest.raises(InputError, match=message):
        search_space(f"gnn.dim_inner width [4,8]\n{line}", trials=1)
    assert not Path("results").exists()


def test_missing_optuna_is_reported_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(InputError, match=r"pip install ..\[search\]"):
        search_space("gnn.dim_inner width [4,8]", trials=1)
