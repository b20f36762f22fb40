"""The plots of a results page. Each public function returns a matplotlib figure."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from s3gcl_plugin.report.canvas import COLORS, GREY, MAX_COLUMNS, create_subplots, format_label
from s3gcl_plugin.report.experiment import Run
from s3gcl_plugin.report.metrics import Metric

_FILTER_LABELS = {"low": "Low pass", "high": "High pass"}
_LOSS_LABELS = {"loss": "Total", "loss_low": "Low-pass term", "loss_high": "High-pass term"}
_MAX_MARKED_POINTS = 15
_MAX_TICK_CHARACTERS_PER_ROW = 90
_MIN_PERCENTAGE_RANGE = 0.01  # on a shorter axis, rounding errors would look like an effect


class BarChart(NamedTuple):
    """One subplot of horizontal bars.

    Attributes:
        title: The title of the subplot.
        values: The value of each bar, by its label.
        format_spec: The format of the values, such as `.1%`.
    """

    title: str
    values: Mapping[str, float]
    format_spec: str


class LineChart(NamedTuple):
    """One subplot of test scores against a config key.

    Attributes:
        title: The title of the subplot.
        key: The config key on the horizontal axis.
        metric: The metric of the scores.
        lines: For each line's label, the runs' scores at each ascending value of `key`.
    """

    title: str
    key: str
    metric: Metric
    lines: dict[str, dict[float, np.ndarray]]


def plot_training_curves(runs: Sequence[Run], metric: Metric) -> Figure:
    """Plot the training loss and its terms by epoch, and `metric` if it has several values."""
    has_validation_curve = len(runs[0].rows.get("val", ())) > 1
    figure, all_axes = create_subplots(2 if has_validation_curve else 1)

    loss_axes = all_axes[0]
    loss_axes.set_title("Training loss")
    for key in runs[0].rows["train"][0]:
        if key.startswith("loss"):
            _draw_curve(loss_axes, runs, "train", key, _LOSS_LABELS.get(key, key))
    if has_validation_curve:
        metric_axes = all_axes[1]
        _draw_metric_curves(metric_axes, runs, metric)
        metric_axes.set_xlim(loss_axes.get_xlim())

    for axes in all_axes:
        axes.set_xlabel("Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.legend()
    return figure


def plot_filter_responses(gains: Mapping[str, np.ndarray], histogram: np.ndarray | None) -> Figure:
    """Plot each filter's `gains` [runs, points] on [0, 2], over any `histogram` of eigenvalues."""
    figure, (axes,) = create_subplots(1, height=3.3)
    for name, run_gains in gains.items():
        eigenvalues = np.linspace(0, 2, run_gains.shape[1])
        _draw_mean_and_range(axes, eigenvalues, run_gains, _FILTER_LABELS.get(name, name))
    axes.set(xlim=(0, 2), xlabel="Eigenvalue of the normalised Laplacian", ylabel="Gain")

    handles: list[Artist] = list(axes.lines)
    if histogram is not None:
        background = axes.twinx()
        bin_edges = np.linspace(0, 2, len(histogram) + 1)
        patch = background.stairs(
            histogram, bin_edges, fill=True, color="#dbe3ee", label="Eigenvalues"
        )
        handles.append(patch)
        background.set(ylabel="Fraction of eigenvalues", zorder=-1)
        background.yaxis.set_major_formatter(PercentFormatter(1))
        background.grid(False)
        axes.set_facecolor("none")
        axes.grid(False)
    figure.legend(handles=handles, loc="outside upper center", ncols=len(handles))
    return figure


def plot_nodes(points: np.ndarray, labels: np.ndarray, class_names: Sequence[object]) -> Figure:
    """Scatter `points` [N, 2], coloured by the most frequent class indices in `labels` [N]."""
    is_labelled = (labels >= 0) & (labels < len(class_names))
    classes, counts = np.unique(labels[is_labelled], return_counts=True)
    classes_by_frequency = classes[np.argsort(-counts)]
    colored_classes = np.sort(classes_by_frequency[: len(COLORS)])

    figure, (axes,) = create_subplots(1, height=5.4)
    marker_size = np.clip(28_000 / len(points), 14, 50)
    style = {"s": marker_size, "alpha": 0.8, "linewidth": 0}
    handles = []
    legend_labels = []
    for class_index, color in zip(colored_classes, COLORS, strict=False):
        x, y = points[labels == class_index].T
        handles.append(axes.scatter(x, y, color=color, **style))
        legend_labels.append(format_label(class_names[class_index]))

    is_uncolored = ~np.isin(labels, colored_classes)
    if is_uncolored.any():
        x, y = points[is_uncolored].T
        handles.append(axes.scatter(x, y, color=GREY, zorder=0, **style))
        legend_labels.append("Other, or no label")
    if len(colored_classes):
        figure.legend(
            handles, legend_labels, loc="outside right center", title="Class", markerscale=1.8
        )
    axes.set_axis_off()
    return figure


def plot_similarities(similarities: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    """Plot a subplot for each vector space, with a histogram for each kind of pair."""
    figure, all_axes = create_subplots(len(similarities))
    for axes, (space, cosines_by_kind) in zip(all_axes, similarities.items(), strict=True):
        all_cosines = np.concatenate(list(cosines_by_kind.values())).astype(float)
        bin_edges = np.linspace(all_cosines.min() - 0.01, all_cosines.max() + 0.01, 41)
        for color, (kind, cosines) in zip(COLORS, cosines_by_kind.items(), strict=False):
            counts, _ = np.histogram(cosines, bin_edges)
            fractions = counts / len(cosines)
            legend_label = f"{kind}: {cosines.mean():.2f}"
            axes.stairs(fractions, bin_edges, fill=True, color=color, alpha=0.12)
            axes.stairs(fractions, bin_edges, color=color, linewidth=1.6, label=legend_label)
        axes.set(title=space, xlabel="Cosine similarity", ylabel="Fraction of pairs")
        axes.set_ymargin(0.4)  # reserves space for the legend
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.legend(title="Mean")
    return figure


def plot_bars(charts: Sequence[BarChart]) -> Figure:
    """Plot a subplot for each of `charts`, and highlight its last bar."""
    max_bar_count = max(len(chart.values) for chart in charts)
    figure, all_axes = create_subplots(len(charts), height=0.6 + 0.36 * max_bar_count)
    for axes, chart in zip(all_axes, charts, strict=True):
        values = list(chart.values.values())
        positions = range(len(values))
        colors = [GREY] * len(values)
        colors[-1] = COLORS[0]
        bars = axes.barh(positions, values, height=0.66, color=colors)
        axes.bar_label(bars, [format(value, chart.format_spec) for value in values], padding=4)
        axes.set_yticks(positions, [format_label(name) for name in chart.values])
        axes.set(
            title=format_label(chart.title),
            xticks=[],
            xmargin=0.2,
            ylim=(max_bar_count - 0.5, -0.5),
        )
        axes.grid(False)
        axes.spines["bottom"].set_visible(False)
    return figure


def plot_grid_scores(scores: Mapping[str, Mapping[str, list[float]]], metric: Metric) -> Figure:
    """Plot a subplot for each config key, with the `scores` at each value and their mean."""
    figure, all_axes = create_subplots(len(scores), height=2.8, sharey=True)
    max_tick_characters = _MAX_TICK_CHARACTERS_PER_ROW / min(len(scores), MAX_COLUMNS)
    for axes, (key, scores_by_value) in zip(all_axes, scores.items(), strict=True):
        groups = list(scores_by_value.values())
        for index, group in enumerate(groups):
            axes.scatter([index] * len(group), group, s=18, color=GREY, linewidth=0)
        axes.plot([np.mean(group) for group in groups], marker="o")

        tick_labels = [format_label(value) for value in scores_by_value]
        axes.set_xticks(range(len(groups)), tick_labels)
        if len(groups) * max(map(len, tick_labels)) > max_tick_characters:
            for text in axes.get_xticklabels():
                text.set(rotation=35, horizontalalignment="right")
        axes.set(title=format_label(key), xlim=(-0.5, len(groups) - 0.5))
    _format_metric_axis(all_axes[0], metric)
    all_axes[0].set_ylabel(format_label(f"{metric.label} on validation"))
    return figure


def plot_lines(charts: Sequence[LineChart]) -> Figure:
    """Plot a subplot for each of `charts`. A label has the same colour in all of them."""
    figure, all_axes = create_subplots(len(charts), height=3.4)
    names = dict.fromkeys(name for chart in charts for name in chart.lines)
    colors = dict(zip(names, cycle(COLORS)))
    handles = {}
    for axes, chart in zip(all_axes, charts, strict=True):
        for name, scores in chart.lines.items():
            x = list(scores)
            y = list(scores.values())
            (handles[name],) = axes.plot(x, list(map(np.mean, y)), "o-", color=colors[name])
            band = (list(map(np.min, y)), list(map(np.max, y)))
            axes.fill_between(x, *band, color=colors[name], alpha=0.15, linewidth=0)
        axes.set_title("\n".join(map(format_label, chart.title.split(", "))))
        axes.set(xlabel=chart.key, ylabel=format_label(f"{chart.metric.label} on test"))
        _format_metric_axis(axes, chart.metric)
    labels = list(map(format_label, handles))
    figure.legend(handles.values(), labels, loc="outside upper center", ncols=4)
    return figure


def _draw_metric_curves(axes: Axes, runs: Sequence[Run], metric: Metric) -> None:
    _draw_curve(axes, runs, "train", metric.key, "Training")
    _draw_curve(axes, runs, "val", metric.key, "Validation")
    best_epochs = [run.best["val"]["epoch"] for run in runs]
    best_values = [run.best["val"][metric.key] for run in runs]
    axes.scatter(best_epochs, best_values, s=70, c="none", edgecolors="#0f172a", label="Best epoch")
    axes.set_title(format_label(metric.label))
    _format_metric_axis(axes, metric)


def _draw_curve(axes: Axes, runs: Sequence[Run], split: str, key: str, name: str) -> None:
    """Draw the values of `key` on `split`, at the epochs at which every run logged one."""
    values_by_epoch = defaultdict(list)
    for run in runs:
        for row in run.rows[split]:
            if key in row:
                values_by_epoch[row["epoch"]].append(row[key])
    epochs = [epoch for epoch, values in values_by_epoch.items() if len(values) == len(runs)]
    if epochs:
        run_values = np.array([values_by_epoch[epoch] for epoch in epochs]).T
        _draw_mean_and_range(axes, np.array(epochs), run_values, name)


def _draw_mean_and_range(axes: Axes, x: np.ndarray, run_values: np.ndarray, name: str) -> None:
    """Draw the mean of `run_values` [runs, len(x)] as a line, and their range as a band."""
    marker = "o" if len(x) <= _MAX_MARKED_POINTS else ""
    (line,) = axes.plot(
        x, run_values.mean(axis=0), marker=marker, markersize=4, label=format_label(name)
    )
    minimum = run_values.min(axis=0)
    maximum = run_values.max(axis=0)
    axes.fill_between(x, minimum, maximum, color=line.get_color(), alpha=0.15, linewidth=0)


def _format_metric_axis(axes: Axes, metric: Metric) -> None:
    if not metric.is_percentage:
        return
    bottom, top = axes.get_ylim()
    margin = max(_MIN_PERCENTAGE_RANGE - (top - bottom), 0) / 2
    axes.set_ylim(bottom - margin, top + margin)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
