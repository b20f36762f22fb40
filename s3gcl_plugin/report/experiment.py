"""Reading the results directory of an experiment."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.run.logger import Stats
from s3gcl_plugin.graphgym.run.metrics import get_selection_metric
from s3gcl_plugin.graphgym.run.results import SUMMARY_FILE, get_row_at_epoch, read_rows
from s3gcl_plugin.pipeline.config import flatten_config, read_yaml
from s3gcl_plugin.report.metrics import LOSS, Metric

_REQUIRED_KEYS = {"model.type", "dataset.name", "metric_best"}


@dataclass(frozen=True)
class Run:
    """One finished run.

    Attributes:
        directory: Its directory, whose name is its seed.
        summary: The contents of its `summary.json`.
        rows: The statistics of each split, with one row per epoch.
        best: The row of each split at the best validation epoch.
    """

    directory: Path
    summary: dict[str, Any]
    rows: dict[str, list[Stats]]
    best: dict[str, Stats]

    @property
    def seed(self) -> int:
        return int(self.directory.name)


@dataclass(frozen=True)
class Experiment:
    """The finished runs of one config.

    Attributes:
        config: The path of the saved config file.
        settings: Its values, by dotted key.
        runs: At least one run, sorted by seed.
    """

    config: Path
    settings: dict[str, Any]
    runs: list[Run]

    @property
    def directory(self) -> Path:
        return self.config.parent

    @property
    def name(self) -> str:
        return self.directory.name

    @property
    def metric(self) -> Metric:
        """The metric that selected the best epoch, or the loss if there was no validation."""
        validation_row = self.runs[0].best.get("val")
        if not validation_row:
            return LOSS
        key, sign = get_selection_metric(self.settings, validation_row)
        return Metric(key, sign)

    def get_best_values(self, split: str, metric: Metric) -> np.ndarray:
        """Return each run's value of `metric` on `split`, at its best validation epoch."""
        return np.array([run.best[split][metric.key] for run in self.runs], dtype=float)


def read_experiment(directory: Path) -> Experiment | None:
    """Read the directory of an experiment or of one run. Return None if no run has finished."""
    if (directory / SUMMARY_FILE).is_file():
        candidates = [directory]
        directory = directory.parent
    else:
        candidates = [path.parent for path in directory.glob(f"*/{SUMMARY_FILE}")]
    run_directories = [path for path in candidates if path.name.isdecimal()]
    if not run_directories:
        return None

    config_path = _find_config(directory)
    settings = dict(flatten_config(read_yaml(config_path)))
    missing_keys = sorted(_REQUIRED_KEYS - settings.keys())
    if missing_keys:
        raise InputError(
            f"{config_path} is not a config that a run saved: it lacks {missing_keys}."
        )

    runs = sorted(map(_read_run, run_directories), key=lambda run: run.seed)
    return Experiment(config_path, settings, runs)


def _find_config(directory: Path) -> Path:
    default_path = directory / "config.yaml"
    if default_path.is_file():
        return default_path
    return next(directory.glob("*.yaml"), default_path)  # `cfg_dest` sets another file name


def _read_run(directory: Path) -> Run:
    try:
        summary = json.loads((directory / SUMMARY_FILE).read_bytes())
        best_epoch = summary["best_epoch"]
        rows = read_rows(directory)
    except (ValueError, KeyError, TypeError) as error:  # not JSON, a missing key, or not an object
        raise InputError(
            f"The results in {directory} are truncated or corrupt: {error!r}."
        ) from error
    if "train" not in rows:
        raise InputError(f"The run in {directory} logged no training epoch.")
    best = {split: get_row_at_epoch(split_rows, best_epoch) for split, split_rows in rows.items()}
    return Run(directory, summary, rows, best)
