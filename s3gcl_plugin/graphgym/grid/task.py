"""A grid point as a task, and the function that runs it in a worker."""

import traceback
from contextlib import chdir
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.data.sources import Source, is_loaded_by_plugin, load_source
from s3gcl_plugin.graphgym.grid.points import Point
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.run.directories import lock_dataset_directory, read_record, write_rows
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from s3gcl_plugin.graphgym.run.metrics import get_selection_metric

COMPLETION_FILE = "point.json"
"""The last file that a point writes, so a point that has it is finished."""

# Neither this package's data set formats nor GraphGym's read keys with these prefixes.
_DATA_INDEPENDENT_PREFIXES = (
    "bgrl.",
    "bn.",
    "cca_ssg.",
    "clustering.",
    "dataset.split",
    "dataset.transform",
    "ggd.",
    "gnn.",
    "grace.",
    "graphmae.",
    "gsr.",
    "model.",
    "num_threads",
    "optim.",
    "output.",
    "perturb.",
    "probe.",
    "s3gcl.",
    "train.",
    "val.",
)


class Failure(NamedTuple):
    """The error message of a failed point, and the traceback unless the input was invalid."""

    message: str
    details: str = ""


@dataclass(frozen=True)
class Task:
    """Everything that a worker needs to run a point.

    Attributes:
        point: The point.
        settings: The complete config, by dotted key, so that no worker reads the config file.
        repeat: The number of runs.
        working_directory: The base of relative paths.
        plugin_sources: The values of `--plugin`.
    """

    point: Point
    settings: dict[str, Any]
    repeat: int
    working_directory: Path
    plugin_sources: tuple[str, ...] = ()

    @property
    def output_directory(self) -> Path:
        """The directory of the point's results."""
        return Path(self.settings["out_dir"], self.point.name).expanduser()

    def apply_config(self) -> None:
        """Load the task's plugins, and load its settings into the global config."""
        for source in self.plugin_sources:
            load_plugins().add(source)
        load_config("s3gcl_default", self.settings)

    def read_completion_record(self) -> dict[str, Any]:
        """Return the record of a finished point, or an empty dictionary for an unfinished one.

        `runs` is the number of runs, `metric` is the selection metric, `sign` is 1 if higher
        values of it are better and -1 otherwise, and `labels` is `Point.labels`.
        """
        return read_record(self.output_directory / COMPLETION_FILE)


def get_source_key(settings: dict[str, Any]) -> str:
    """Return a cache key that is equal for all `settings`, by dotted key, with the same data."""
    data_settings = [
        (key, value)
        for key, value in settings.items()
        if not key.startswith(_DATA_INDEPENDENT_PREFIXES)
    ]
    return repr(sorted(data_settings))


def run_task(task: Task) -> Failure | None:
    """Run a point in this process, and return its failure, or `None` on success."""
    try:
        with chdir(task.working_directory):
            _run_point(task)
    except (InputError, OSError) as error:
        return Failure(str(error))
    except (Exception, SystemExit) as error:  # an error in one point must not stop the others
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    return None


def _run_point(task: Task) -> None:
    task.apply_config()
    if is_loaded_by_plugin():  # a plugin's loader may read any key, so it can't be cached
        load = _load_source_under_lock
    else:
        load = partial(_load_source_cached, get_source_key(task.settings))
    results = run_experiment(task.point.name, task.repeat, load)

    metric, sign = get_selection_metric(cfg, results.best.get("val", {}))
    record = {"runs": task.repeat, "metric": metric, "sign": sign, "labels": task.point.labels}
    write_rows(task.output_directory / COMPLETION_FILE, [record])


@lru_cache(maxsize=1)
def _load_source_cached(source_key: str) -> Source:
    """Load the configured data set. `source_key` only serves as the cache key."""
    return _load_source_under_lock()


def _load_source_under_lock() -> Source:
    with lock_dataset_directory():
        return load_source()
