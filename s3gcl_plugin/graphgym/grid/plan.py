"""Validating every point of a grid, and selecting the points that still have to run."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch_geometric import seed_everything
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.benchmarks import BENCHMARKS
from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.graphgym.data.fingerprint import compute_fingerprint
from s3gcl_plugin.graphgym.data.sources import is_loaded_by_plugin, load_source
from s3gcl_plugin.graphgym.grid.points import CONFIG_KEY, Point
from s3gcl_plugin.graphgym.grid.task import Task, get_source_key
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.run.directories import (
    archive_results,
    describe_config_changes,
    has_data_changed,
    read_data_record,
)
from s3gcl_plugin.graphgym.run.module import build_model
from s3gcl_plugin.graphgym.run.samplers import check_samplers
from s3gcl_plugin.pipeline.config import find_config_file, flatten_config

logger = logging.getLogger(__name__)

_RESERVED_KEYS = ("out_dir", "train.auto_resume", "train.epoch_resume")  # the grid sets these


def build_tasks(
    config_path: Path | None,
    overrides: dict[str, Any],
    points: list[Point],
    grid_name: str,
    repeat: int,
) -> list[Task]:
    """Return a task for each point, with its results in `<out_dir>/<grid_name>`.

    Raises:
        InputError: The config of a point is invalid.
    """
    tasks = []
    for point in points:
        _check_grid_keys(point, overrides)
        try:
            load_config(find_base_config(point, config_path), overrides | point.settings)
            settings = json.loads(json.dumps(dict(flatten_config(cfg))))  # a copy, without tuples
            _check_point_config()
        except InputError as error:
            raise InputError(f"{error} (At the point {point.name}. Nothing was run.)") from error
        settings["out_dir"] = str(Path(cfg.out_dir, grid_name))
        settings["train.epoch_resume"] = -1
        plugin_sources = tuple(load_plugins().local_sources)
        tasks.append(Task(point, settings, repeat, Path.cwd(), plugin_sources))
    if len({task.settings["out_dir"] for task in tasks}) > 1:
        raise InputError("The configs of the grid differ in out_dir. Set it on the command line.")
    return tasks


def find_base_config(point: Point, default_path: Path | None) -> Path:
    """Return the config file that `point` names, or else `default_path`."""
    if CONFIG_KEY in point.values:
        return find_config_file(str(point.values[CONFIG_KEY]))
    if default_path is None:
        raise InputError(f"Give --cfg FILE, or a `{CONFIG_KEY}` line in every block of the grid.")
    return default_path


def archive_stale_results(tasks: list[Task]) -> None:
    """Archive the results of each task whose config or data has changed since it ran."""
    fingerprint_cache: dict[str, str] = {}
    for task in tasks:
        directory = task.output_directory
        changes = describe_config_changes(directory, task.settings)
        if not changes and read_data_record(directory):
            fingerprint = _compute_task_fingerprint(task, fingerprint_cache)
            if has_data_changed(directory, fingerprint):
                changes = ["the data has changed"]
        if changes:
            logger.info("%s starts again, as %s.", task.point.name, "; ".join(changes))
            archive_results(directory)


def select_pending_tasks(tasks: list[Task]) -> list[Task]:
    """Return the unfinished tasks, sorted so that those with the same data are adjacent."""
    pending_tasks = []
    for task in tasks:
        if task.read_completion_record().get("runs") != task.repeat:
            has_started = (task.output_directory / task.settings["cfg_dest"]).is_file()
            settings = task.settings | {"train.auto_resume": has_started}
            pending_tasks.append(replace(task, settings=settings))
    return sorted(pending_tasks, key=lambda task: get_source_key(task.settings))


def _compute_task_fingerprint(task: Task, cache: dict[str, str]) -> str:
    """Load and hash the task's data, unless `cache` has the hash under the same source key."""
    task.apply_config()
    source_key = get_source_key(task.settings)
    if is_loaded_by_plugin() or source_key not in cache:
        seed_everything(cfg.seed)
        try:
            cache[source_key] = compute_fingerprint(load_source())
        except InputError as error:
            raise InputError(f"{error} (It is needed to check {task.point.name}.)") from error
    return cache[source_key]


def _check_grid_keys(point: Point, overrides: dict[str, Any]) -> None:
    for key in point.settings:
        if key in _RESERVED_KEYS:
            raise InputError(f"A grid can't vary {key}.")
        if key in overrides:
            raise InputError(f"{key} is set both by the grid and on the command line.")


def _check_point_config() -> None:
    """Check what `load_config` does not, without loading the data."""
    if cfg.devices > 1:
        raise InputError("A grid gives each point one device. Use --jobs instead of devices.")
    if cfg.dataset.format == "Benchmark" and cfg.dataset.name not in BENCHMARKS:
        raise build_unknown_name_error("data set", cfg.dataset.name, BENCHMARKS)
    check_samplers()

    # Building the network on the meta device validates its component names, and allocates nothing.
    cfg.share.dim_in = 2
    cfg.share.dim_out = 2
    cfg.device = "meta"
    try:
        with torch.device("meta"):
            build_model()
    except InputError:
        raise
    except Exception:
        # A plugin's network may need the real dimensions or real tensors. Any other error is
        # raised again, with its traceback, when the point runs.
        logger.debug("The network can't be built on the meta device.", exc_info=True)
