"""The sections of an experiment that need only its results directory."""

import numpy as np

from s3gcl_plugin.report.experiment import Experiment
from s3gcl_plugin.report.metrics import find_metrics
from s3gcl_plugin.report.plots import (
    BarChart,
    plot_bars,
    plot_filter_responses,
    plot_training_curves,
)
from s3gcl_plugin.report.section import Section, Table

_SPLIT_LABELS = {"train": "Training", "val": "Validation", "test": "Test"}


def build_headline(experiment: Experiment) -> dict[str, str]:
    """Return the formatted values at the top of the page, by label."""
    metric = experiment.metric
    evaluation_splits = sorted(experiment.runs[0].best.keys() - {"train"})
    headline = {}
    for split in evaluation_splits or ["train"]:
        values = experiment.get_best_values(split, metric)
        headline[f"{metric.label}, {_SPLIT_LABELS[split].lower()}"] = metric.format_values(values)
    headline["Runs"] = str(len(experiment.runs))
    headline["Time per run"] = f"{_average_summary_value(experiment, 'seconds'):,.1f} s"
    return headline


def build_training_section(experiment: Experiment) -> Section:
    """Return the training curves, and the metrics of each split."""
    first_run = experiment.runs[0]
    has_several_runs = len(experiment.runs) > 1
    epoch_name = "best validation" if "val" in first_run.best else "last"
    text = f"The table shows the {epoch_name} epoch."
    if has_several_runs:
        text += " ± is the standard deviation of the runs."

    figure = None
    if len(first_run.rows["train"]) > 1:
        figure = plot_training_curves(experiment.runs, experiment.metric)
        if has_several_runs:
            text += " Lines are their means, and bands are their ranges."
    return Section("Training", text, figure, [_build_metric_table(experiment)])


def build_transform_section(experiment: Experiment) -> Section:
    """Return the edge counts and the homophily before and after `dataset.transform`."""
    original_count = _average_summary_value(experiment, "edges_before")
    added_count = _average_summary_value(experiment, "edges_added")
    removed_count = _average_summary_value(experiment, "edges_removed")
    edge_counts = {
        "Before": original_count,
        "Added": added_count,
        "Removed": removed_count,
        "After": original_count + added_count - removed_count,
    }
    charts = [BarChart("Edges", edge_counts, ",.0f")]
    text = "Each undirected edge counts once."

    homophily = {
        "Before": _average_summary_value(experiment, "homophily_before"),
        "After": _average_summary_value(experiment, "homophily_after"),
    }
    if np.isfinite(list(homophily.values())).all():
        charts.append(BarChart("Homophily", homophily, ".1%"))
        text += (
            " Homophily is the fraction of edges between training nodes that are within a class."
        )

    transform_name = experiment.settings["dataset.transform"]
    title = "GSR's changes" if transform_name == "gsr" else f"The changes by {transform_name}"
    return Section(title, text, plot_bars(charts))


def build_filter_section(experiment: Experiment, histogram: np.ndarray | None) -> Section:
    """Return the responses of the learned filters, over any `histogram` of eigenvalues."""
    run_responses = [run.summary["filter_responses"] for run in experiment.runs]
    gains = {
        name: np.array([responses[name] for responses in run_responses])
        for name in run_responses[0]
    }
    text = "Signals near 0 vary slowly along the edges, and those near 2 alternate in sign."
    if histogram is not None:
        text += (
            " A gain matters only where the graph has eigenvalues, which the histogram estimates."
        )
    return Section("Learned filters", text, plot_filter_responses(gains, histogram))


def build_settings_section(experiment: Experiment) -> Section:
    """Return the whole config, as a collapsed table."""
    table = Table(["Key", "Value"], list(experiment.settings.items()), "Show every setting")
    return Section("Settings", f"As saved in {experiment.config.name}.", tables=[table])


def _build_metric_table(experiment: Experiment) -> Table:
    best_rows = experiment.runs[0].best
    metrics = find_metrics(best_rows.get("val", best_rows["train"]))
    rows = []
    for split, best_row in best_rows.items():
        cells = [_SPLIT_LABELS[split]]
        for metric in metrics:
            if metric.key in best_row:
                cells.append(metric.format_values(experiment.get_best_values(split, metric)))
            else:
                cells.append("")
        rows.append(cells)
    header = ["Split", *(metric.label for metric in metrics)]
    return Table(header, rows)


def _average_summary_value(experiment: Experiment, key: str) -> float:
    """Return the mean of `key` in the runs' summaries, or NaN if a summary lacks it."""
    return float(np.mean([run.summary.get(key, np.nan) for run in experiment.runs]))
