"""The test scores of a grid, as tables of methods by data sets."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.components.self_supervised import CLUSTERING_METRICS
from s3gcl_plugin.graphgym.grid.datasets import DatasetId
from s3gcl_plugin.graphgym.grid.points import METHOD_ALIAS
from s3gcl_plugin.report.experiment import Experiment, read_experiment
from s3gcl_plugin.report.grid import Grid, read_grid
from s3gcl_plugin.report.markup import format_latex, format_markdown
from s3gcl_plugin.report.metrics import LOSS, Metric, find_metrics
from s3gcl_plugin.report.section import Table

_FORMATTERS = {".md": format_markdown, ".tex": format_latex}
_MISSING_CELL = "–"
_RANK_DECIMALS = 8  # means that differ only by rounding errors are tied


class Column(NamedTuple):
    """The test scores on one data set.

    Attributes:
        dataset: The data set.
        metric: The metric of the scores.
        scores: For each method, the score of each run of its best point on validation.
    """

    dataset: DatasetId
    metric: Metric
    scores: dict[str, np.ndarray]


def format_comparison(directory: Path, suffix: str) -> str:
    """Return the tables of the grid in `directory`, in the format of `suffix`: .md or .tex."""
    if read_experiment(directory) is not None:
        raise InputError(f"A table compares experiments, so give the parent of {directory}.")
    tables = build_comparison_tables(read_grid(directory))
    if not tables:
        raise InputError(f"No experiment in {directory} has test scores.")
    return "\n".join(map(_FORMATTERS[suffix], tables))


def build_comparison_tables(grid: Grid) -> list[Table]:
    """Return a table of each data set's own metric, and one for each clustering metric."""
    methods = list(dict.fromkeys(_name_methods(grid).values()))
    metrics = [None, *map(Metric, CLUSTERING_METRICS)]
    column_groups = [collect_columns(grid, metric) for metric in metrics]
    return [_build_table(methods, columns) for columns in column_groups if columns]


def collect_columns(grid: Grid, metric: Metric | None = None) -> list[Column]:
    """Return a column for each data set with test scores of `metric`, or of its own metric."""
    methods = _name_methods(grid)
    columns = []
    for ranking in grid.rankings:
        best_points: dict[str, Experiment] = {}
        for point in ranking.points:
            best_points.setdefault(methods[point.name], point)
        column_metric = metric or ranking.metric
        if column_metric.key in (LOSS.key, *CLUSTERING_METRICS) and metric is None:
            column_metric = find_metrics(ranking.points[0].runs[0].best["val"])[0]
        scores = {
            method: best_points[method].get_best_values("test", column_metric)
            for method in methods.values()
            if method in best_points and _has_test_scores(best_points[method], column_metric)
        }
        if scores:
            columns.append(Column(ranking.dataset, column_metric, scores))
    return columns


def _has_test_scores(point: Experiment, metric: Metric) -> bool:
    return all(metric.key in run.best.get("test", {}) for run in point.runs)


def _name_methods(grid: Grid) -> dict[str, str]:
    """Return each point's method: its label `method`, or else what varies within a data set."""
    keys = {key for ranking in grid.rankings for key in grid.find_varied_keys(ranking.points)}
    methods = {}
    for point in grid.points:
        labels = grid.labels[point.name]
        parts = [
            label if len(keys) == 1 else f"{key} {label}"
            for key, label in labels.items()
            if key in keys
        ]
        name = labels.get(METHOD_ALIAS, ", ".join(parts))
        methods[point.name] = name or point.settings["model.type"]
    return methods


def _build_table(methods: list[str], columns: list[Column]) -> Table:
    methods = [name for name in methods if any(name in column.scores for column in columns)]
    main_metric = columns[0].metric
    header = ["Method"]
    rows = [[method] for method in methods]
    bold_cells = set()
    ranks = defaultdict(list)
    for column_index, (dataset, metric, scores) in enumerate(columns, start=1):
        header.append(str(dataset) if metric == main_metric else f"{dataset} ({metric.label})")
        means = np.round(
            [metric.sign * values.mean() for values in scores.values()], _RANK_DECIMALS
        )
        for method, mean, rank in zip(scores, means, rankdata(-means), strict=True):
            ranks[method].append(rank)
            if mean == means.max():
                bold_cells.add((methods.index(method), column_index))
        for method, row in zip(methods, rows, strict=True):
            cell = metric.format_values(scores[method]) if method in scores else _MISSING_CELL
            row.append(cell.removesuffix("%"))

    if len(columns) > 1:
        header.append("Mean rank")
        for method, row in zip(methods, rows, strict=True):
            is_complete = len(ranks[method]) == len(columns)
            row.append(f"{np.mean(ranks[method]):.2f}" if is_complete else _MISSING_CELL)
    return Table(header, rows, caption=_build_caption(columns), bold_cells=bold_cells)


def _build_caption(columns: list[Column]) -> str:
    metric = columns[0].metric
    title = f"{metric.label} (%)" if metric.is_percentage else metric.label
    run_counts = {len(values) for column in columns for values in column.scores.values()}
    if run_counts == {1}:
        return f"{title}, as the test score of one run."
    count = " to ".join(map(str, sorted({min(run_counts), max(run_counts)})))
    return f"{title}, as the mean ± standard deviation of the test scores of {count} runs."
