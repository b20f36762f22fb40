import json
import os
from concurrent.futures import Future
from pathlib import Path

import pytest
import torch
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.grid import search
from s3gcl_plugin.graphgym.grid.task import _load_source_cached, run_task
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.host.process_state import PACKAGE_LOGGER, preserve_logger
from s3gcl_plugin.graphgym.registry import REGISTRIES, Registry
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from s3gcl_plugin.pipeline.config import parse_overrides
from s3gcl_plugin.pipeline.ensemble.learners import boosting, extra_trees

TINY = {
    "dataset.format": "CSBM",
    "csbm.num_nodes": 200,
    "csbm.num_features": 16,
    "csbm.homophily": 0.9,
    "s3gcl.hidden_channels": 32,
    "s3gcl.out_channels": 16,
    "s3gcl.precision": "fp32",
    "optim.max_epoch": 6,
    "train.eval_period": 3,
    "tensorboard_each_run": False,
    "tensorboard_agg": False,
}


def pytest_configure(config):
    if config.getoption("numprocesses", None):  # otherwise each xdist worker uses every core
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _seed_and_preserve_logger():
    torch.manual_seed(0)
    with preserve_logger(PACKAGE_LOGGER):
        yield


@pytest.fixture(scope="module")
def few_trees():
    """Grow only a few trees, in modules that test no property of the trees."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(boosting, "_MAX_BOOSTING_LENGTH", 0.5)
        monkeypatch.setattr(extra_trees, "_TREES_PER_FOLD", 4)
        monkeypatch.setattr(extra_trees, "_MAX_DEPTH", 3)
        yield


@pytest.fixture
def tiny(tmp_path):
    """Settings that make any config a short run on a small CSBM graph."""
    return {**TINY, "out_dir": str(tmp_path / "results"), "dataset.dir": str(tmp_path / "data")}


@pytest.fixture
def run(tiny):
    """Run a tiny experiment in this process: `run({"seed": 3}, config, repeat, graph)`."""

    def run_tiny_experiment(overrides=(), config="s3gcl_csbm", repeat=1, graph=None):
        path = load_config(config, tiny | dict(parse_overrides(overrides)))
        load = load_source if graph is None else lambda: graph
        return run_experiment(path.stem, repeat, load)

    return run_tiny_experiment


@pytest.fixture
def stock_config(tmp_path):
    """A config file that leaves the design at GraphGym's defaults."""
    path = tmp_path / "stock.yaml"
    path.write_text("dataset:\n  split: [0.6, 0.2, 0.2]\n")
    return path


@pytest.fixture
def read_rows():
    """Return a function that parses a file with one JSON object per line."""
    return lambda path: [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def registry():
    """A registry whose additions are removed after the test."""
    load_plugins()
    saved_registries = {kind: dict(components) for kind, components in REGISTRIES.items()}
    yield Registry()
    for name in REGISTRIES["config"].keys() - saved_registries["config"].keys():
        cfg.pop(name, None)
    for kind, components in REGISTRIES.items():
        components.clear()
        components.update(saved_registries[kind])


class InProcessWorker:
    """A grid worker that runs each task synchronously, in the test's process."""

    thread_count = 1

    def submit(self, task):
        future = Future()
        future.set_result(run_task(task))
        return future

    def shutdown(self):
        _load_source_cached.cache_clear()  # a real worker's cache ends with its process


@pytest.fixture
def in_process_worker(tmp_path, monkeypatch):
    """Change to a temporary working directory, and run grid points in this process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(search, "create_local_workers", lambda *_: [InProcessWorker()])
