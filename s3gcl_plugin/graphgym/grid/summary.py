"""The summary tables of a grid, and its best points."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
from torch_geometric.graphgym.utils.io import json_to_dict_list

from s3gcl_plugin.datasets.splits import SPLITS
from s3gcl_plugin.graphgym.grid.datasets import DatasetId, identify_datasets
from s3gcl_plugin.graphgym.grid.points import CONFIG_KEY, METHOD_ALIAS
from s3gcl_plugin.graphgym.grid.task import Failure, Task
from s3gcl_plugin.graphgym.run.directories import archive_results, read_record, write_rows
from s3gcl_plugin.graphgym.run.logger import Stats
from s3gcl_plugin.graphgym.run.results import Results
from s3gcl_plugin.tables.writing.files import write_table

_TABLE_SUFFIXES = ("", "_best", "_bestepoch")
_OMITTED_COLUMNS = ("lr", "lr_std", "eta", "eta_std", "params_std")  # as in the stock tables


@dataclass(frozen=True)
class GridResults:
    """The results of a grid search.

    Attributes:
        directory: The output directory.
        point_count: The number of points.
        best: For each data set, the results of the point with the best validation score.
        failures: The failure of each failed point, by point name.
        is_comparison: Whether the grid compares methods or data sets.
    """

    directory: Path
    point_count: int
    best: list[Results]
    failures: dict[str, Failure]
    is_comparison: bool

    def __str__(self) -> str:
        finished_count = self.point_count - len(self.failures)
        lines = [f"Best on validation is {results}" for results in self.best]
        lines.append(
            f"{finished_count} of {self.point_count} points are finished. "
            f"The tables are in {self.directory / 'agg'}"
        )
        return "\n".join(lines)


def summarize_grid(directory: Path, tasks: list[Task], failures: dict[str, Failure]) -> GridResults:
    """Write `<directory>/agg`. An existing one is archived if its contents differ."""
    finished_tasks = [task for task in tasks if task.point.name not in failures]
    best_tasks = _select_best_tasks(finished_tasks)
    best_rows = [
        {"point": task.point.name, "settings": task.point.values, **_read_best_stats(task)}
        for task in best_tasks
    ]
    point_rows = [{"point": task.point.name} for task in finished_tasks]

    summary_directory = directory / "agg"
    with TemporaryDirectory(dir=directory, prefix=".partial-") as temporary_directory:
        staging_directory = Path(temporary_directory, "agg")
        for split in SPLITS:
            _write_split_tables(staging_directory, split, tasks, failures)
        write_rows(staging_directory / "best.json", best_rows)
        write_rows(staging_directory / "points.json", point_rows)
        if failures:
            _write_failures(staging_directory / "errors.txt", failures)
        if _read_files(staging_directory) != _read_files(summary_directory):
            archive_results(summary_directory)
            staging_directory.rename(summary_directory)

    best_results = [
        Results(task.output_directory, task.repeat, _read_best_stats(task)) for task in best_tasks
    ]
    is_comparison = len(best_tasks) > 1 or has_methods(task.point.labels for task in tasks)
    return GridResults(directory, len(tasks), best_results, failures, is_comparison)


def has_methods(point_labels: Iterable[Mapping[str, str]]) -> bool:
    """Return whether the labels of any point name a method or a base config."""
    return any(METHOD_ALIAS in labels or CONFIG_KEY in labels for labels in point_labels)


def read_validation_score(task: Task) -> float | None:
    """Return a finished task's mean selection metric, signed so that higher is better."""
    record = task.read_completion_record()
    validation_row = _read_best_stats(task).get("val")
    if record.get("runs") != task.repeat or not validation_row:
        return None
    return _compute_score(validation_row, record)


def _read_best_stats(task: Task) -> dict[str, Stats]:
    """Return each split's aggregated statistics at the best validation epochs."""
    paths = {split: task.output_directory / "agg" / split / "best.json" for split in SPLITS}
    return {split: read_record(path) for split, path in paths.items() if path.exists()}


def _compute_score(row: Stats, completion_record: dict[str, Any]) -> float:
    """Return the selection metric of `row`, signed so that higher is better."""
    return completion_record["sign"] * row[completion_record["metric"]]


def _select_best_tasks(finished_tasks: list[Task]) -> list[Task]:
    """Return the best task for each data set and selection metric. Ties select the first."""
    scores: dict[str, float] = {}
    groups: dict[tuple[DatasetId, str], list[Task]] = defaultdict(list)
    dataset_ids = identify_datasets([task.settings for task in finished_tasks])
    for task, dataset_id in zip(finished_tasks, dataset_ids, strict=True):
        score = read_validation_score(task)
        if score is not None:
            scores[task.point.name] = score
            groups[dataset_id, task.read_completion_record()["metric"]].append(task)
    return [max(group, key=lambda task: scores[task.point.name]) for group in groups.values()]


def _write_split_tables(
    directory: Path, split: str, tasks: list[Task], failures: dict[str, Failure]
) -> None:
    """Write `<split>.csv`, `<split>_best.csv` and `<split>_bestepoch.csv`."""
    tables: dict[str, dict[str, Stats]] = {suffix: {} for suffix in _TABLE_SUFFIXES}
    for task in tasks:
        if task.point.name not in failures:
            for suffix, row in _read_table_rows(task, split).items():
                tables[suffix][task.point.name] = row
    for suffix, rows_by_point in tables.items():
        if rows_by_point or failures:
            table = _build_table(tasks, rows_by_point, failures)
            write_table(directory / f"{split}{suffix}.csv", [table])


def _read_table_rows(task: Task, split: str) -> dict[str, Stats]:
    """Return the task's row in each table of `split`, by table suffix."""
    best_row = _read_best_stats(task).get(split)
    if not best_row:
        return {}
    record = task.read_completion_record()
    epoch_rows = json_to_dict_list(task.output_directory / "agg" / split / "stats.json")
    last_row = epoch_rows[-1]
    scored_rows = [row for row in epoch_rows if record["metric"] in row]
    best_epoch_row = max(scored_rows, key=lambda row: _compute_score(row, record), default=last_row)
    return {"": last_row, "_best": best_row, "_bestepoch": best_epoch_row}


def _build_table(
    tasks: list[Task], rows_by_point: dict[str, Stats], failures: dict[str, Failure]
) -> pa.Table:
    """Return a table with the grid values, the metrics and any error message of each point."""
    point_names = rows_by_point.keys() | failures.keys()
    points = [task.point for task in tasks if task.point.name in point_names]
    metric_columns = _build_columns([rows_by_point.get(point.name, {}) for point in points])
    for name in _OMITTED_COLUMNS:
        metric_columns.pop(name, None)

    # An alias such as `epoch` would collide with a metric, so its column is named by its key.
    reserved_names = {*metric_columns, "error"}
    choice_rows = [
        {key if alias in reserved_names else alias: label for key, alias, _, label in point.choices}
        for point in points
    ]
    columns = _build_columns(choice_rows) | metric_columns
    if failures:
        messages = {name: failure.message for name, failure in failures.items()}
        columns["error"] = pa.array([messages.get(point.name) for point in points], pa.string())
    return pa.table(columns)


def _build_columns(rows: list[dict[str, Any]]) -> dict[str, pa.Array]:
    """Transpose `rows`. A missing value is null, and a non-numeric column holds strings."""
    columns = {}
    column_names = dict.fromkeys(name for row in rows for name in row)
    for name in column_names:
        values = [row.get(name) for row in rows]
        is_numeric = all(type(value) in (int, float) for value in values if value is not None)
        if not is_numeric:
            values = [None if value is None else str(value) for value in values]
        columns[name] = pa.array(values)
    return columns


def _write_failures(path: Path, failures: dict[str, Failure]) -> None:
    entries = [
        f"{point_name}\n{failure.message}\n{failure.details}\n"
        for point_name, failure in failures.items()
    ]
    path.write_text("".join(sorted(entries)), encoding="utf-8")


def _read_files(directory: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in directory.glob("*") if path.is_file()}
