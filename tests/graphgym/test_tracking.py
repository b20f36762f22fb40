"""Plugins' loggers and callbacks, and the hyper-parameters in TensorBoard."""

import re
import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from sqlite3 import connect

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import (
    SESSION_START_INFO_TAG,
    parse_session_start_info_plugin_data,
)

from s3gcl_plugin.graphgym.host.plugins import load_plugins
from tests.graphgym.experiments import GNN, add_tiny_settings, read_statistics, to_cli_arguments

RUNNING_PAGE = Path(__file__).parents[2] / "docs/running.md"
RUN_DIRECTORY = Path("results/s3gcl_csbm/0")
CALLBACK_PLUGIN = """
from torch_geometric.graphgym.imports import pl
from s3gcl_plugin.graphgym import hookimpl

def stop_training(trainer, module):
    trainer.should_stop = True

@hookimpl
def graphgym_create_callbacks(run_directory):
    return [{}]
"""


@pytest.fixture
def run_with_plugin(graphgym):
    def run_command(source, settings=()):
        Path("tracking.py").write_text(source)
        arguments = to_cli_arguments(add_tiny_settings(GNN | dict(settings)))
        return graphgym("--cfg=s3gcl_csbm", "--plugin=tracking.py", *arguments)

    return run_command


@pytest.mark.skipif(find_spec("mlflow") is None, reason="needs the mlflow extra")
def test_the_documented_plugin_logs_to_a_local_mlflow_store(run_with_plugin, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    source = re.search(r"```python\n([^`]*MLFlowLogger[^`]*)```", RUNNING_PAGE.read_text("utf-8"))
    result = run_with_plugin(source[1], {"optim.base_lr": 0.03})
    assert result.exit_code == 0, result.output

    with closing(connect("mlflow.db")) as store:
        runs = store.execute("SELECT name, status FROM runs").fetchall()
        parameters = dict(store.execute("SELECT key, value FROM params"))
        metrics = set(store.execute("SELECT key, step, value FROM metrics"))
    assert runs == [("seed 0", "FINISHED")]
    assert parameters["optim.base_lr"] == "0.03"
    statistics = read_statistics(RUN_DIRECTORY)
    for split in ("train", "val", "test"):
        for row in statistics[f"{split}/stats.json"]:
            assert (f"{split}/loss", row["epoch"], row["loss"]) in metrics


@pytest.mark.parametrize(
    ("callback", "expected_epochs"),
    [
        ("pl.callbacks.EarlyStopping('val/loss', min_delta=100, patience=1)", [2, 5]),
        ("pl.callbacks.LambdaCallback(on_train_epoch_end=stop_training)", [0]),
    ],
)
def test_a_run_that_a_callback_stops_is_tested_at_a_validated_epoch(
    run_with_plugin, callback, expected_epochs
):
    settings = {"optim.max_epoch": 30, "train.eval_period": 3}
    result = run_with_plugin(CALLBACK_PLUGIN.format(callback), settings)
    assert result.exit_code == 0, result.output
    statistics = read_statistics(RUN_DIRECTORY)
    assert [row["epoch"] for row in statistics["val/stats.json"]] == expected_epochs
    assert statistics["train/stats.json"][-1]["epoch"] == expected_epochs[-1]
    assert statistics["test/stats.json"][0]["epoch"] in expected_epochs


def test_a_checkpoint_callback_monitors_a_validation_metric(run_with_plugin):
    callback = "pl.callbacks.ModelCheckpoint(run_directory, 'best', monitor='val/loss')"
    run_with_plugin(CALLBACK_PLUGIN.format(callback), {"train.enable_ckpt": False})
    assert (RUN_DIRECTORY / "best.ckpt").is_file()


@pytest.mark.parametrize("hook", ["graphgym_create_logger()", "graphgym_create_loggers(config)"])
def test_a_plugin_with_an_invalid_hook_is_rejected_and_unregistered(run_with_plugin, hook):
    installed_plugins = load_plugins().manager.get_plugins()
    source = CALLBACK_PLUGIN.format("") + f"@hookimpl\ndef {hook}: ..."
    result = run_with_plugin(source)
    del sys.modules["tracking"]
    assert result.exit_code == 1
    assert "graphgym_create_logger" in result.output
    assert load_plugins().manager.get_plugins() == installed_plugins


def test_tensorboard_gets_the_settings_and_best_metrics_of_each_run(run, read_rows):
    results = run(GNN | {"tensorboard_each_run": True, "optim.base_lr": 0.03}, repeat=2)
    for seed in (0, 1):
        events = EventAccumulator(str(results.directory / f"{seed}/hparams")).Reload()
        content = events.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
        settings = parse_session_start_info_plugin_data(content).hparams
        assert settings["seed"].number_value == seed
        assert settings["optim.base_lr"].number_value == 0.03
        assert settings["gnn.layer_type"].string_value == "sageconv"
        (test_row,) = read_rows(results.directory / f"{seed}/test/stats.json")
        assert events.Scalars("test/loss")[0].value == pytest.approx(test_row["loss"])
