"""Passing a run's settings and metrics to plugins' loggers and callbacks, and to TensorBoard."""

from itertools import chain
from pathlib import Path
from typing import Any

import torch
from tensorboardX import SummaryWriter
from tensorboardX.summary import hparams
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.imports import pl

from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.run.logger import Stats
from s3gcl_plugin.pipeline.config import flatten_config


def get_run_settings() -> dict[str, Any]:
    """Return the global config by dotted key, as a copy that holds only numbers and strings."""
    return {
        key: value if isinstance(value, int | float) else str(value)
        for key, value in flatten_config(cfg)
    }


def call_run_hook(name: str) -> list[Any]:
    """Return the loggers or callbacks that the plugins' hook `name` creates for the current run."""
    hook = getattr(load_plugins().manager.hook, name)
    lists = hook(settings=dict(flatten_config(cfg)), run_directory=Path(cfg.run_dir))
    return list(chain.from_iterable(lists))


def publish_row(trainer: pl.Trainer, split: str, row: Stats) -> None:
    """Pass `row` to the loggers and the callbacks of `trainer`, as `<split>/<metric>`."""
    metrics = _prefix_metrics(split, row)
    for name, value in metrics.items():
        trainer.callback_metrics[name] = torch.tensor(value, dtype=torch.float32)
    for logger in trainer.loggers:
        logger.log_metrics(metrics, step=row["epoch"])


def write_hyperparameters(best_rows: dict[str, Stats], run_directory: Path) -> None:
    """Write the run's settings, and its metrics at the best epoch, for TensorBoard's HParams."""
    metrics: dict[str, float] = {}
    for split, row in best_rows.items():
        metrics |= _prefix_metrics(split, row)
    with SummaryWriter(str(run_directory / "hparams")) as writer:
        for summary in hparams(get_run_settings(), metrics):
            writer.file_writer.add_summary(summary)
        for name, value in metrics.items():
            writer.add_scalar(name, value)


def _prefix_metrics(split: str, row: Stats) -> dict[str, float]:
    return {f"{split}/{name}": value for name, value in row.items()}
