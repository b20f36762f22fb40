"""Scores and times `s3gcl fit` against the baselines of `peers.py`, on real tables.

    python tests/benchmarks/comparison.py TABLES_DIR [TASK ...] [--splits 0 1] [--without]

TABLES_DIR has a directory for each task, as `table_task.py` describes. `--without` runs no
baseline, and compares the stacking ensemble with and without S3GCL's embeddings.
"""

import argparse
import json
import logging
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from table_task import TableTask
from timing import (
    S3GCL,
    describe_processor,
    measure_command,
    measure_script,
    print_header,
    print_row,
)

from s3gcl_plugin import S3GCLEstimator, S3GCLRegressor, TableOptions
from s3gcl_plugin.pipeline.ensemble import supervised
from s3gcl_plugin.pipeline.ensemble.scores import COLD_START, MODEL_ROW, TRANSDUCTIVE

LABEL_RATES = (0.5, 0.05)
REGIMES = ("transductive", "inductive", "cold-start")
INTERVAL_KEYS = {"transductive": TRANSDUCTIVE, "cold-start": COLD_START}


class Comparison(NamedTuple):
    """A fitted estimator, each baseline's score by input regime, and the times of both."""

    estimator: S3GCLEstimator | S3GCLRegressor
    baseline_scores: dict[str, dict[str, float]]
    fit_seconds: float = np.nan
    baseline_seconds: float = np.nan


def write_tables(task, directory):
    nodes = task.nodes.copy()
    nodes[task.label_column] = nodes[task.label_column].astype(str).where(task.is_labelled, "")
    tables = {
        "nodes.csv": nodes[~task.is_held_out],
        "edges.csv": task.edges[task.is_training_edge],
        "all_nodes.csv": nodes,
        "all_edges.csv": task.edges,
        "held_out_nodes.csv": nodes[task.is_held_out],
    }
    for file_name, table in tables.items():
        table.to_csv(directory / file_name, index=False)


def evaluate_estimator(estimator, task, directory):
    """Return the test score of `estimator`, by input regime."""

    def compute_score(test_mask, node_path, edge_path=None):
        predictions = estimator.predict_frame(node_path, edges=edge_path)
        test_ids = task.nodes[task.id_column][test_mask].astype(str)
        test_rows = predictions.set_index(predictions.columns[0]).loc[test_ids]
        if task.is_regression:
            return task.compute_score(test_rows["prediction"], test_mask)
        probabilities = test_rows.reindex(columns="p_" + task.classes, fill_value=0)
        return task.compute_score(probabilities.to_numpy(), test_mask)

    scores = {
        "transductive": compute_score(
            task.is_transductive, directory / "nodes.csv", directory / "edges.csv"
        ),
        "inductive": compute_score(
            task.is_held_out, directory / "all_nodes.csv", directory / "all_edges.csv"
        ),
    }
    if task.has_features:
        scores["cold-start"] = compute_score(task.is_held_out, directory / "held_out_nodes.csv")
    return scores


def fit_estimator(task, directory):
    estimator_class = S3GCLRegressor if task.is_regression else S3GCLEstimator
    estimator = estimator_class(tables=TableOptions(label=task.label_column), compare=False)
    return estimator.fit(directory / "nodes.csv", edges=directory / "edges.csv")


def compare_without_embeddings(task, directory):
    fit_ensemble = supervised.fit_ensemble

    def fit_without_embeddings(node_inputs, *arguments, **keywords):
        return fit_ensemble(replace(node_inputs, z=None), *arguments, **keywords)

    with patch.object(supervised, "fit_ensemble", fit_without_embeddings):
        ablated_estimator = fit_estimator(task, directory)
    ablated_scores = evaluate_estimator(ablated_estimator, task, directory)
    baseline_scores = {regime: {"without S3GCL": score} for regime, score in ablated_scores.items()}
    return Comparison(fit_estimator(task, directory), baseline_scores)


def compare_with_baselines(task, directory, task_arguments):
    model_directory = directory / "model"
    flags = ["--graph", directory, "--label", task.label_column, "--out", model_directory]
    fit = measure_command(S3GCL, "fit", *flags)
    baselines = measure_script("peers.py", *task_arguments)
    baseline_scores = json.loads(baselines.stdout.splitlines()[-1])
    estimator = S3GCLEstimator.load(model_directory)
    return Comparison(estimator, baseline_scores, fit.seconds, baselines.seconds)


def compute_coverage(estimator, regime, score):
    """Return 1 if `score` is in the interval that `fit` reported, 0 if not, and NaN without one."""
    interval = estimator.scores_.rows[MODEL_ROW].get(INTERVAL_KEYS.get(regime))
    if interval is None:
        return np.nan
    return float(interval.low <= score / 100 <= interval.high)


def evaluate_task(task_directory, label_rate, seed, is_ablation):
    """Yield a row of results for each input regime."""
    task_arguments = (task_directory, label_rate, seed)
    task = TableTask(*task_arguments)
    with TemporaryDirectory() as scratch_path:
        directory = Path(scratch_path)
        write_tables(task, directory)
        if is_ablation:
            comparison = compare_without_embeddings(task, directory)
        else:
            comparison = compare_with_baselines(task, directory, task_arguments)
        scores = evaluate_estimator(comparison.estimator, task, directory)

    for regime, score in scores.items():
        yield {
            "task": task_directory.name,
            "label_rate": label_rate,
            "regime": regime,
            "score": score,
            "coverage": compute_coverage(comparison.estimator, regime, score),
            "fit_seconds": comparison.fit_seconds,
            "baseline_seconds": comparison.baseline_seconds,
            **comparison.baseline_scores[regime],
        }


def print_results(results):
    means = results.groupby(["task", "label_rate", "regime"], sort=False).mean()
    baseline_scores = means.drop(columns=["score", "coverage", "fit_seconds", "baseline_seconds"])
    means["best_score"] = baseline_scores.max(axis=1)
    means["best_name"] = baseline_scores.idxmax(axis=1)

    print_header("Task", "Labelled", *(regime.capitalize() for regime in REGIMES), "Seconds")
    for (task_name, label_rate), group in means.groupby(["task", "label_rate"], sort=False):
        cells = dict.fromkeys(REGIMES, "")
        for (_, _, regime), row in group.iterrows():
            cells[regime] = f"{row.score:.1f} ({row.best_score:.1f}, {row.best_name})"
        first_row = group.iloc[0]
        seconds = f"{first_row.fit_seconds:.1f} ({first_row.baseline_seconds:.1f})"
        print_row(task_name, f"{label_rate:.0%}", *cells.values(), seconds)

    margins = means.score - means.best_score
    error_reductions = (margins / (100 - means.best_score)).groupby("regime").mean()
    reduction_cells = [f"{value:.1%}" for value in error_reductions.reindex(REGIMES)]
    timings = means.xs("transductive", level="regime")
    speedup = np.exp(np.log(timings.baseline_seconds / timings.fit_seconds).mean())
    print_row("Error reduction", "", *reduction_cells, f"{speedup:.2f} times as fast")
    print(f"\nThe smallest margin is {margins.min():.1f} points.")
    coverage = results["coverage"]
    print(f"{coverage.sum():.0f} of {coverage.count()} test scores lie in fit's intervals.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--splits", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--without", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print(describe_processor())

    all_task_names = sorted(path.parent.name for path in arguments.tables.glob("*/task.json"))
    task_names = arguments.tasks or all_task_names
    rows = []
    for task_name, label_rate, seed in product(task_names, LABEL_RATES, arguments.splits):
        rows.extend(
            evaluate_task(arguments.tables / task_name, label_rate, seed, arguments.without)
        )
    print_results(pd.DataFrame(rows))


if __name__ == "__main__":
    main()
