import signal
import subprocess
import sys
from unittest.mock import patch

import pytest
import torch
import yaml
from torch_geometric.data import Data
from torch_geometric.graphgym.checkpoint import load_ckpt
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from s3gcl_plugin.graphgym.run.module import build_model
from s3gcl_plugin.graphgym.run.recorder import Recorder
from tests.graphgym.experiments import (
    GNN,
    TINY,
    read_last_weights,
    read_statistics,
    run_tiny_experiment,
    snapshot_files,
    to_cli_arguments,
)

RESUMABLE = {"optim.max_epoch": 8, "train.ckpt_period": 3, "train.auto_resume": True}
KILL_DURING_SECOND_RUN = """
import os, signal
from torch_geometric.graphgym.config import cfg
from s3gcl_plugin.cli.graphgym import main
from s3gcl_plugin.graphgym.run.callbacks import ProgressBar

def kill_process(self, trainer, *_):
    if (cfg.seed, trainer.current_epoch) == (1, 5):
        os.kill(os.getpid(), signal.SIGKILL)

ProgressBar.on_train_batch_end = kill_process
main()
"""


class SimulatedCrashError(Exception):
    pass


def interrupt_run(start_run, hook="on_train_epoch_start", epoch=5):
    """Call `start_run`, and raise an error in the callback `hook` at `epoch`."""
    original_hook = getattr(Recorder, hook)

    def raise_at_epoch(self, trainer, module):
        if trainer.current_epoch >= epoch:
            raise SimulatedCrashError
        original_hook(self, trainer, module)

    with patch.object(Recorder, hook, raise_at_epoch), pytest.raises(SimulatedCrashError):
        start_run()


def assert_same_results(resumed_directory, reference_directory, seed="0"):
    expected_statistics = read_statistics(reference_directory)
    assert expected_statistics
    assert read_statistics(resumed_directory) == expected_statistics
    weights = read_last_weights(resumed_directory / seed)
    expected_weights = read_last_weights(reference_directory / seed)
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)


def test_a_run_killed_with_sigkill_resumes_to_the_uninterrupted_result(tmp_path):
    directory = tmp_path / "s3gcl_csbm"
    uninterrupted = tmp_path / "uninterrupted"
    arguments = [
        "--cfg=s3gcl_csbm",
        "--repeat=2",
        *to_cli_arguments(TINY | RESUMABLE),
        "out_dir",
        tmp_path,
    ]
    killed = subprocess.run([sys.executable, "-c", KILL_DURING_SECOND_RUN, *arguments])
    assert killed.returncode == -signal.SIGKILL
    train_rows = read_statistics(directory)["1/train/stats.json"]
    assert len(train_rows) == 5  # two more than its checkpoint has
    first_run = snapshot_files(directory / "0")

    run_tiny_experiment(directory, RESUMABLE, repeat=2)
    run_tiny_experiment(uninterrupted, RESUMABLE, repeat=2)
    assert "2.ckpt" in (directory / "1/logging.log").read_text()
    assert snapshot_files(directory / "0") == first_run
    assert_same_results(directory, uninterrupted, seed="1")
    (weights_file,) = directory.glob("1/model/*.safetensors")
    (expected_file,) = uninterrupted.glob("1/model/*.safetensors")
    assert weights_file.read_bytes() == expected_file.read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {"s3gcl.batch_size": 32},
        GNN | {"optim.optimizer": "sgd", "optim.scheduler": "step", "optim.steps": [2, 4]},
        GNN | {"train.sampler": "neighbor", "val.sampler": "neighbor", "train.batch_size": 40},
        {"model.type": "gcn", "gnn.layers_mp": 2},
        {"model.type": "bgrl"},
    ],
    ids=["s3gcl batches", "sgd", "neighbor", "gcn", "bgrl"],
)
def test_each_kind_of_run_resumes_exactly(tmp_path, settings):
    interrupt_run(lambda: run_tiny_experiment(tmp_path / "resumed", RESUMABLE | settings))
    for name in ("resumed", "uninterrupted"):
        run_tiny_experiment(tmp_path / name, RESUMABLE | settings)
    assert_same_results(tmp_path / "resumed", tmp_path / "uninterrupted")


def test_a_graph_task_resumes_with_the_same_shuffles(tmp_path):
    edge = torch.tensor([[0], [1]])
    graphs = [Data(torch.randn(2, 3), edge, y=torch.tensor([i % 3])) for i in range(40)]

    def run_graph_task(name):
        settings = {"out_dir": tmp_path, "dataset.task": "graph", "train.batch_size": 8}
        load_config("s3gcl_csbm", TINY | RESUMABLE | GNN | settings)
        run_experiment(name, load=lambda: graphs)

    interrupt_run(lambda: run_graph_task("resumed"))
    run_graph_task("resumed")
    run_graph_task("uninterrupted")
    assert_same_results(tmp_path / "resumed", tmp_path / "uninterrupted")


@pytest.mark.parametrize(
    ("hook", "epoch"), [("on_train_epoch_start", 2), ("on_test_epoch_start", 8)]
)
def test_a_run_may_stop_before_any_checkpoint_or_after_the_last(tmp_path, hook, epoch):
    interrupt_run(lambda: run_tiny_experiment(tmp_path / "resumed", RESUMABLE), hook, epoch)
    for name in ("resumed", "uninterrupted"):
        run_tiny_experiment(tmp_path / name, RESUMABLE)
    assert_same_results(tmp_path / "resumed", tmp_path / "uninterrupted")


def test_a_best_epoch_before_the_checkpoint_is_still_the_one_tested(tmp_path):
    settings = RESUMABLE | GNN | {"metric_agg": "argmin", "metric_best": "auc"}  # minimizes the AUC
    uninterrupted = run_tiny_experiment(tmp_path / "uninterrupted", settings)
    assert uninterrupted.best["test"]["epoch"] <= 5
    interrupt_run(lambda: run_tiny_experiment(tmp_path / "resumed", settings), epoch=7)
    run_tiny_experiment(tmp_path / "resumed", settings)
    assert_same_results(tmp_path / "resumed", tmp_path / "uninterrupted")


def test_a_terminated_run_does_not_report_success(tmp_path):
    send_sigterm = patch.object(
        Recorder, "on_validation_start", lambda *_: signal.raise_signal(signal.SIGTERM)
    )
    with send_sigterm, pytest.raises(SystemExit) as exit_info:
        run_tiny_experiment(tmp_path / "run", RESUMABLE)
    assert exit_info.value.code == 143


def test_a_changed_config_is_rejected_and_no_file_changes(tmp_path):
    interrupt_run(lambda: run_tiny_experiment(tmp_path / "run", RESUMABLE))
    before = snapshot_files(tmp_path)
    with pytest.raises(InputError, match=r"optim\.base_lr was [\d.]+ and is now 0\.5"):
        run_tiny_experiment(tmp_path / "run", RESUMABLE | {"optim.base_lr": 0.5})
    assert snapshot_files(tmp_path) == before
    assert run_tiny_experiment(tmp_path / "run", RESUMABLE | {"train.ckpt_period": 1}).best


def test_a_saved_config_without_last_layer_resumes_only_with_a_trained_one(tmp_path):
    trained = RESUMABLE | {"s3gcl.last_layer": "trained"}
    interrupt_run(lambda: run_tiny_experiment(tmp_path / "resumed", trained))
    config_path = tmp_path / "resumed/config.yaml"
    saved_config = yaml.safe_load(config_path.read_text())
    del saved_config["s3gcl"]["last_layer"]  # as version 0.2 saved it
    config_path.write_text(yaml.safe_dump(saved_config))

    with pytest.raises(InputError, match=r"s3gcl\.last_layer was 'trained'"):
        run_tiny_experiment(tmp_path / "resumed", RESUMABLE | {"s3gcl.last_layer": "solved"})
    for name in ("resumed", "uninterrupted"):
        run_tiny_experiment(tmp_path / name, trained)
    assert_same_results(tmp_path / "resumed", tmp_path / "uninterrupted")


def test_epoch_resume_selects_a_checkpoint_or_lists_them(tmp_path):
    settings = RESUMABLE | {"train.ckpt_clean": False}
    interrupt_run(lambda: run_tiny_experiment(tmp_path / "run", settings), epoch=7)
    with pytest.raises(InputError, match=r"checkpoints are of epochs \[2, 5\]"):
        run_tiny_experiment(tmp_path / "run", settings | {"train.epoch_resume": 4})
    run_tiny_experiment(tmp_path / "run", settings | {"train.epoch_resume": 2})
    assert "2.ckpt" in (tmp_path / "run/0/logging.log").read_text()


def test_stock_load_ckpt_reads_the_checkpoints(tmp_path):
    run_tiny_experiment(tmp_path / "run", GNN)
    model = build_model()
    cfg.run_dir = str(tmp_path / "run/0")
    assert load_ckpt(model) == 4
    torch.testing.assert_close(model.state_dict(), read_last_weights(tmp_path / "run/0"))
