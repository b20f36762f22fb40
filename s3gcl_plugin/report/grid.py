"""Reading and ranking the points in the results directory of a grid."""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.datasets import DatasetId, identify_datasets
from s3gcl_plugin.graphgym.grid.summary import has_methods
from s3gcl_plugin.graphgym.grid.task import COMPLETION_FILE, get_source_key
from s3gcl_plugin.graphgym.run.directories import read_data_record
from s3gcl_plugin.report.experiment import Experiment, read_experiment
from s3gcl_plugin.report.metrics import ACCURACY, LOSS, Metric

_RESERVED_DIRECTORY_NAMES = ("agg", "earlier")
_IGNORED_KEY_PREFIXES = ("out_dir", "num_threads", "print", "train.auto_resume", "share.")
_UNFINISHED_REASON = "It has not finished."


@dataclass(frozen=True)
class Ranking:
    """The points of one data set.

    Attributes:
        dataset: The data set.
        metric: The validation metric that ranks the points.
        points: The points, from the best validation score to the worst.
    """

    dataset: DatasetId
    metric: Metric
    points: list[Experiment]


@dataclass(frozen=True)
class Grid:
    """The points of a grid.

    Attributes:
        points: The finished points, in the order of the grid file.
        unfinished: The reason why each other point is omitted, by its name.
        labels: For each point's name, the values that the grid gave it, as in `Point.labels`.
        rankings: The ranking of each data set.
    """

    points: list[Experiment]
    unfinished: dict[str, str]
    labels: dict[str, dict[str, str]]
    rankings: list[Ranking]

    @property
    def is_comparison(self) -> bool:
        """Whether the grid compares methods or data sets."""
        return len(self.rankings) > 1 or has_methods(self.labels.values())

    def get_label(self, point: Experiment, key: str) -> str:
        """Return the value of `key` that the grid gave `point`, or else that of its config."""
        return self.labels[point.name].get(key, str(point.settings.get(key, "")))

    def find_varied_keys(self, points: list[Experiment]) -> list[str]:
        """Return the grid's keys whose values differ between `points`."""
        keys = sorted({key for point in points for key in self.labels[point.name]})
        return [key for key in keys if len({self.get_label(point, key) for point in points}) > 1]

    def group_scores(self, key: str, metric: Metric) -> dict[str, list[float]]:
        """Return the points' validation scores for each value of `key`, by ascending value."""

        def get_sort_key(point: Experiment) -> tuple[float, str]:
            value = point.settings.get(key)
            number = value if isinstance(value, int | float) else 0
            return number, self.get_label(point, key)

        scores = defaultdict(list)
        for point in sorted(self.points, key=get_sort_key):
            scores[self.get_label(point, key)].append(_compute_validation_score(point, metric))
        return dict(scores)


def read_grid(directory: Path) -> Grid:
    """Read and rank the experiments in the subdirectories of `directory`."""
    points = []
    unfinished = {}
    for path in sorted(directory.glob("[!.]*/")):
        if path.name in _RESERVED_DIRECTORY_NAMES:
            continue
        point = read_experiment(path)
        if point is not None:
            points.append(point)
        else:
            unfinished[path.name] = _UNFINISHED_REASON
    if not points:
        raise InputError(
            f"{directory} holds no finished run. Pass the directory that graphgym printed when it "
            "ended: that of an experiment, of one of its runs, or of a grid."
        )

    # The latest grid verified the data of its own points, which a plugin may vary by any key.
    verified_names = _read_point_names(directory / "agg" / "points.json")
    stale_names = _find_stale_point_names(points).difference(verified_names)
    unfinished |= dict.fromkeys(sorted(stale_names), "The data has changed since it ran.")
    points = [point for point in points if point.name not in stale_names]
    labels = _read_labels(points)
    unfinished |= {point.name: _UNFINISHED_REASON for point in points if point.name not in labels}
    unfinished |= _read_error_messages(directory)

    indices = {name: index for index, name in enumerate(verified_names)}
    points = [point for point in points if point.name in labels]
    points.sort(key=lambda point: indices.get(point.name, len(indices)))
    return Grid(points, unfinished, labels, _rank_points(points, directory))


def _read_labels(points: list[Experiment]) -> dict[str, dict[str, str]]:
    """Return the labels that each finished point recorded, by its name.

    Plain experiments and the grids of earlier releases have none. Each setting is then a label.
    """
    labels = {}
    for point in points:
        for record in _read_records(point.directory / COMPLETION_FILE):
            labels[point.name] = record.get("labels", {})
    if labels and all(labels.values()):
        return labels
    return {point.name: _format_settings(point) for point in points}


def _format_settings(point: Experiment) -> dict[str, str]:
    settings = point.settings.items()
    return {key: str(value) for key, value in settings if not key.startswith(_IGNORED_KEY_PREFIXES)}


def _rank_points(points: list[Experiment], directory: Path) -> list[Ranking]:
    """Rank `points` within each data set. A tie keeps their order, as in the grid's own choice."""
    groups = defaultdict(list)
    dataset_ids = identify_datasets([point.settings for point in points])
    for point, dataset_id in zip(points, dataset_ids, strict=True):
        groups[dataset_id].append(point)

    rankings = []
    for dataset_id, group in groups.items():
        metric = _choose_ranking_metric(group, directory)
        group.sort(key=partial(_compute_validation_score, metric=metric), reverse=metric.sign > 0)
        rankings.append(Ranking(dataset_id, metric, group))
    return rankings


def _choose_ranking_metric(points: list[Experiment], directory: Path) -> Metric:
    """Return the first selection metric, or else standard metric, that every run has logged."""
    validation_rows = [run.best.get("val", {}) for point in points for run in point.runs]
    selection_metrics = [point.metric for point in points]
    for metric in [*selection_metrics, ACCURACY, LOSS]:
        if all(metric.key in row for row in validation_rows):
            return metric
    raise InputError(
        f"Not every experiment in {directory} has validation scores, so they can't be compared. "
        f"Pass one of them, such as {points[0].directory}."
    )


def _compute_validation_score(point: Experiment, metric: Metric) -> float:
    mean = point.get_best_values("val", metric).mean()
    return float(mean.round(point.settings["round"]))


def _find_stale_point_names(points: list[Experiment]) -> set[str]:
    """Return the names of the points whose data had changed when a later point loaded it."""
    records = {point.name: read_data_record(point.directory) for point in points}
    recorded_points = [point for point in points if records[point.name]]
    recorded_points.sort(key=lambda point: records[point.name].get("recorded", ""))

    latest_fingerprints: dict[str, str] = {}
    stale_names = set()
    for point in reversed(recorded_points):
        fingerprint = records[point.name]["fingerprint"]
        latest_fingerprint = latest_fingerprints.setdefault(_get_data_key(point), fingerprint)
        if fingerprint != latest_fingerprint:
            stale_names.add(point.name)
    return stale_names


def _get_data_key(point: Experiment) -> str:
    """Return a key that is equal for points that should load the same data."""
    # A plugin's loader may also split the data, so the split settings are part of the key.
    settings = point.settings
    split_values = [value for key, value in settings.items() if key.startswith("dataset.split")]
    return get_source_key(settings) + repr(split_values)


def _read_error_messages(directory: Path) -> dict[str, str]:
    """Return the error message of each failed point, which may have no directory, by its name."""
    # In `errors.txt`, the line after a point's name is its message.
    lines = _read_lines(directory / "agg" / "errors.txt")
    config_name, _, _ = directory.name.partition("_grid_")
    return {
        name: message for name, message in pairwise(lines) if name.startswith(f"{config_name}-")
    }


def _read_point_names(path: Path) -> list[str]:
    return [record["point"] for record in _read_records(path)]


def _read_records(path: Path) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in _read_lines(path)]
    except json.JSONDecodeError as error:
        raise InputError(f"{path} is truncated or corrupt: {error}.") from error


def _read_lines(path: Path) -> list[str]:
    """Return the lines of `path`, or an empty list if the file does not exist."""
    if not path.is_file():
        return []
    return path.read_text(encoding="utf-8").splitlines()
