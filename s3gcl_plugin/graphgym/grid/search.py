"""Running a grid search, from the grid file to the summary tables."""

import logging
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.plan import (
    archive_stale_results,
    build_tasks,
    find_base_config,
    select_pending_tasks,
)
from s3gcl_plugin.graphgym.grid.points import read_grid
from s3gcl_plugin.graphgym.grid.summary import GridResults, summarize_grid
from s3gcl_plugin.graphgym.grid.task import Failure, Task
from s3gcl_plugin.graphgym.grid.unread_keys import check_grid_keys_are_read
from s3gcl_plugin.graphgym.grid.workers import Worker, create_local_workers, run_tasks
from s3gcl_plugin.graphgym.host.config import preserve_config
from s3gcl_plugin.graphgym.host.process_state import preserve_process_state
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.pipeline.config import Overrides, find_config_file, parse_overrides, read_yaml
from s3gcl_plugin.storage import lock_path

logger = logging.getLogger(__name__)

_DEFAULT_CONFIG_NAME = "configs"  # in the names of directories, if there is no base config
_MAX_RAY_PYTHON_VERSION = (3, 14)


@preserve_process_state()
@preserve_config()
def run_grid(
    config: str | Path | None,
    grid: str | Path,
    overrides: Overrides = (),
    repeat: int = 1,
    jobs: int | None = None,
    ray_address: str | None = None,
    trials: int | None = None,
) -> GridResults:
    """Run the unfinished points of a grid, into `<out_dir>/<config>_grid_<grid>`.

    The global config and the process state of the caller are restored afterwards.

    Args:
        config: The base config of each point that names none: a path, or a bundled name.
        grid: The grid file: a path, or the name of a bundled grid.
        overrides: Settings for every point.
        repeat: The number of runs of each point.
        jobs: The number of concurrent points. By default, as many as the resources allow.
        ray_address: The address of a Ray cluster to run on, instead of this machine.
        trials: The number of points to sample with Optuna. By default every point runs.
    """
    if Ranks.from_environment().world_size > 1:
        raise InputError("A grid starts its own workers. Run it without torchrun.")
    if ray_address:
        _check_ray_installed()
    if trials is not None and find_spec("optuna") is None:
        raise InputError(
            '--trials needs Optuna: run `pip install ".[search]"` in a clone of s3gcl-plugin.'
        )

    config_path = None if config is None else find_config_file(config)
    config_name = _DEFAULT_CONFIG_NAME if config_path is None else config_path.stem
    grid_path = find_config_file(grid, ".txt")
    override_settings = dict(parse_overrides(overrides))
    grid_name = f"{config_name}_grid_{grid_path.stem}"
    plan = partial(build_tasks, config_path, override_settings, grid_name=grid_name, repeat=repeat)
    if trials is None:
        validated_tasks = plan(read_grid(grid_path, config_name))
    else:
        from s3gcl_plugin.graphgym.grid.trials import Search  # Optuna is optional

        search = Search(grid_path, config_name, plan)
        validated_tasks = search.covering_tasks
    check_grid_keys_are_read(validated_tasks, override_settings)
    thread_count = _find_thread_count(validated_tasks, config_path, override_settings)
    use_gpu = any(task.settings["accelerator"] != "cpu" for task in validated_tasks)

    grid_directory = validated_tasks[0].output_directory.parent
    with lock_path(grid_directory):
        tasks = validated_tasks if trials is None else search.restore_tasks()
        pending_tasks = _prepare_tasks(tasks)
        queue: Iterable[Task] = pending_tasks
        task_count = len(pending_tasks)
        if trials is not None:
            queue = chain(queue, search.sample_tasks(trials))  # it appends to `tasks`
            task_count += max(trials - len(tasks), 0)

        failures = {}
        if task_count > 0:
            with _open_workers(task_count, jobs, thread_count, use_gpu, ray_address) as workers:
                if thread_count is None:
                    queue = (_set_thread_count(task, workers[0].thread_count) for task in queue)
                failures = _run_pending_tasks(queue, task_count, workers)
        grid_directory.mkdir(exist_ok=True)
        return summarize_grid(grid_directory, tasks, failures)


def _find_thread_count(
    tasks: list[Task], config_path: Path | None, overrides: dict[str, Any]
) -> int | None:
    """Return the largest `num_threads`, or `None` unless a file or `overrides` sets that key."""
    config_paths = {find_base_config(task.point, config_path) for task in tasks}
    sources = [overrides, *map(read_yaml, config_paths), *(task.point.settings for task in tasks)]
    if not any("num_threads" in settings for settings in sources):
        return None
    return max(task.settings["num_threads"] for task in tasks)


def _set_thread_count(task: Task, thread_count: int) -> Task:
    return replace(task, settings=task.settings | {"num_threads": thread_count})


def _prepare_tasks(tasks: list[Task]) -> list[Task]:
    """Archive the stale results of `tasks`, and return the tasks that have to run."""
    archive_stale_results(tasks)
    pending_tasks = select_pending_tasks(tasks)
    skipped_count = len(tasks) - len(pending_tasks)
    if skipped_count > 0:
        noun = "point" if skipped_count == 1 else "points"
        logger.info("Skipping %d finished %s.", skipped_count, noun)
    return pending_tasks


def _check_ray_installed() -> None:
    if find_spec("ray") is not None:
        return
    instruction = 'run `pip install ".[ray]"` in a clone of s3gcl-plugin'
    if sys.version_info[:2] <= _MAX_RAY_PYTHON_VERSION:
        raise InputError(f"--ray needs Ray, which is not installed: {instruction}.")
    raise InputError(
        f"--ray needs Ray, which has no build for Python {_format_version(sys.version_info[:2])}. "
        f"Under Python {_format_version(_MAX_RAY_PYTHON_VERSION)}, {instruction}. "
        "Without --ray, the grid runs on this machine."
    )


def _format_version(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))


def _open_workers(
    task_count: int,
    jobs: int | None,
    thread_count: int | None,
    use_gpu: bool,
    ray_address: str | None,
) -> AbstractContextManager[Sequence[Worker]]:
    """Return a context manager that yields the workers, on this machine or on a Ray cluster."""
    if not ray_address:
        return nullcontext(create_local_workers(task_count, jobs, thread_count, use_gpu))

    from s3gcl_plugin.graphgym.grid.cluster import connect_ray_workers  # Ray is optional

    return connect_ray_workers(ray_address, task_count, jobs, thread_count, use_gpu)


def _run_pending_tasks(
    tasks: Iterable[Task], task_count: int, workers: Sequence[Worker]
) -> dict[str, Failure]:
    """Run `tasks` on `workers`, log the progress, and return the failures by point name."""
    logger.info(
        "Points to run: %d. Workers: %d. Threads for each: %d.",
        task_count,
        len(workers),
        workers[0].thread_count,
    )

    failures = {}
    with closing(run_tasks(tasks, workers)) as outcomes:
        for completed_count, (task, failure) in enumerate(outcomes, start=1):
            if failure is None and not task.read_completion_record():
                message = f"{task.output_directory} is missing. The machines must share out_dir."
                failure = Failure(message)
            if failure is not None:
                failures[task.point.name] = failure
            status = "done" if failure is None else f"failed. {failure.message}"
            logger.info("[%d/%d] %s: %s", completed_count, task_count, task.point.name, status)
    return failures
