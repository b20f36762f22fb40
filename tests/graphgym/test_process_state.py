"""`run_config`, `run_experiment` and `run_grid` restore the state of the calling process."""

import logging
import os
import random
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
import yaml
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym import run_config
from s3gcl_plugin.graphgym.grid.search import run_grid
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.host.process_state import preserve_process_state
from s3gcl_plugin.graphgym.registry import get_component
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from tests.graphgym.experiments import (
    GNN,
    TINY,
    add_tiny_settings,
    read_statistics,
    run_tiny_experiment,
)

pytestmark = pytest.mark.usefixtures("in_process_worker")


def snapshot_process_state():
    loggers = [logging.getLogger(name) for name in (None, "s3gcl_plugin", "pytorch_lightning")]
    return {
        "python generator": random.getstate(),
        "numpy generator": np.random.get_state()[1].tolist(),
        "torch generator": torch.get_rng_state().tolist(),
        "thread count": torch.get_num_threads(),
        "environment": dict(os.environ),
        "loggers": [(list(logger.handlers), logger.level, logger.propagate) for logger in loggers],
        "working directory": Path.cwd(),
    }


def modify_process_state():
    """Change everything that a run does not already change by seeding and setting its threads."""
    os.environ["PL_GLOBAL_SEED"] = "1"
    os.environ["CHANGED_VARIABLE"] = "changed"
    os.environ.pop("REMOVED_VARIABLE", None)
    logging.root.addHandler(logging.NullHandler())
    logging.root.setLevel(logging.CRITICAL)
    logging.getLogger("s3gcl_plugin").propagate = False
    os.chdir("..")


def call_run_config(settings):
    run_config("s3gcl_csbm", settings)


def call_run_experiment(settings):
    load_config("s3gcl_csbm", settings)
    run_experiment("experiment")


def call_run_grid(settings):
    Path("grid.txt").write_text("optim.base_lr lr [0.01]")
    assert not run_grid("s3gcl_csbm", "grid.txt", settings).failures


@pytest.fixture
def two_threads():
    """Give the caller a thread count that differs from the run's `num_threads`, which is 1."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(thread_count)


@pytest.mark.usefixtures("two_threads")
@pytest.mark.parametrize("is_interrupted", [False, True], ids=["returns", "raises"])
@pytest.mark.parametrize("start_run", [call_run_config, call_run_experiment, call_run_grid])
def test_the_process_state_is_restored(registry, monkeypatch, tmp_path, start_run, is_interrupted):
    def load_graph(name, directory):
        modify_process_state()
        if is_interrupted:
            raise KeyboardInterrupt
        return get_component("format", "CSBM")(name, directory)

    registry.add("format", "Stateful", load_graph)
    monkeypatch.setenv("CHANGED_VARIABLE", "original")
    monkeypatch.setenv("REMOVED_VARIABLE", "original")
    settings = TINY | {
        "dataset.format": "Stateful",
        "dataset.dir": tmp_path / "data",
        "out_dir": tmp_path / "results",
    }
    expected = snapshot_process_state()
    with pytest.raises(KeyboardInterrupt) if is_interrupted else nullcontext():
        start_run(settings)
    assert snapshot_process_state() == expected


def test_the_generator_of_every_gpu_is_restored():
    gpu_states = ["first", "second"]

    def set_gpu_state(state, device):
        gpu_states[device] = state

    mock_cuda = patch.multiple(
        torch.cuda,
        is_available=lambda: True,
        device_count=lambda: 2,
        get_rng_state=lambda device: gpu_states[device],
        set_rng_state=set_gpu_state,
    )
    with mock_cuda, preserve_process_state():
        gpu_states[:] = ["reseeded", "reseeded"]
    assert gpu_states == ["first", "second"]


def test_a_random_search_draws_a_new_learning_rate_for_each_trial():
    reference_generator = random.Random(0)
    expected = [reference_generator.uniform(0.001, 0.1) for _ in range(3)]

    random.seed(0)
    learning_rates = []
    for _ in range(3):
        results = run_config("s3gcl_csbm", TINY | {"optim.base_lr": random.uniform(0.001, 0.1)})
        saved_config = yaml.safe_load((results.directory / "config.yaml").read_text())
        learning_rates.append(saved_config["optim"]["base_lr"])
    assert learning_rates == expected


@pytest.mark.parametrize("start_run", [call_run_config, call_run_grid])
def test_the_global_config_is_restored_after_a_run_and_after_an_error(start_run):
    load_config("gsr_cora", {"seed": 7})
    expected = cfg.clone()
    start_run(TINY)
    assert cfg == expected
    with pytest.raises(InputError, match=r"optim\.max_epoch must be"):
        start_run(TINY | {"optim.max_epoch": 0})
    assert cfg == expected


def test_run_config_matches_run_experiment_for_any_generator_state(tmp_path):
    reference = run_tiny_experiment(tmp_path / "reference", GNN, repeat=2)
    torch.manual_seed(1)
    results = run_config("s3gcl_csbm", add_tiny_settings(GNN), repeat=2)
    assert results.directory == Path("results/s3gcl_csbm")
    assert results.run_count == 2
    assert results.best["test"]["loss"] == reference.best["test"]["loss"]
    assert read_statistics(results.directory) == read_statistics(reference.directory)


def test_run_config_rejects_zero_runs():
    with pytest.raises(InputError, match="repeat must be at least 1"):
        run_config("s3gcl_csbm", TINY, repeat=0)
