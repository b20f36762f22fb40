"""Compares the time that S3GCL and the trained baselines need to reach an accuracy.

    python tests/benchmarks/time_to_accuracy.py DATASET_DIR OUT_DIR FIGURE.svg

Each point is a separate experiment, which `results.py` runs and caches. Its time is that of the
first split: set-up, training and one probe. S3GCL uses the default config with the `mlp` readout.
The figure plots the curves of Cora.
"""

import argparse
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter
from results import MLP_READOUT, ExperimentRunner
from timing import describe_processor, print_header, print_row

DATASET_NAMES = ("Cora", "CiteSeer", "AmazonPhoto")
S3GCL_EPOCH_COUNTS = (2, 5, 10, 15, 30)
BASELINE_EPOCH_COUNTS = {"DGI": (30, 100, 300), "BGRL": (50, 500), "GRACE": (20, 70, 200)}


def get_baseline_config(baseline, dataset_name):
    if baseline == "GRACE" and dataset_name == "CiteSeer":
        return "baselines/grace_citeseer"
    return f"baselines/{baseline.lower()}"


def measure_curves(runner, dataset_name):
    """Return each method's results, by increasing number of epochs."""

    def measure_curve(config, epoch_counts, overrides):
        results = []
        for epoch_count in epoch_counts:
            schedule = {"optim.max_epoch": epoch_count, "train.eval_period": epoch_count}
            results.append(runner.run(config, dataset_name, overrides | schedule))
        return results

    s3gcl_overrides = MLP_READOUT | {"s3gcl.max_steps": 0}
    curves = {"S3GCL": measure_curve("s3gcl_default", S3GCL_EPOCH_COUNTS, s3gcl_overrides)}
    for baseline, epoch_counts in BASELINE_EPOCH_COUNTS.items():
        config = get_baseline_config(baseline, dataset_name)
        curves[baseline] = measure_curve(config, epoch_counts, {})
    return curves


def plot_curves(curves, dataset_name, figure_path):
    figure = Figure((6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    for method, results in curves.items():
        seconds = [result.seconds for result in results]
        scores = [result.test_score for result in results]
        axes.plot(seconds, scores, "o-", label=method)
    axes.set(xscale="log", xticks=[0.5, 1, 2, 5, 10, 20])
    axes.set_xlabel("Seconds of set-up, training and probe, on two CPU cores")
    axes.set_ylabel(f"Test accuracy on {dataset_name}, %")
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower right")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(figure_path, metadata={"Date": None})


def print_comparison(curves, dataset_name, baseline):
    best = max(curves[baseline], key=lambda result: result.test_score)
    cells = [dataset_name, baseline, f"{best.test_score:.1f}", f"{best.seconds:.1f} s"]
    for result in curves["S3GCL"]:
        if result.test_score >= best.test_score:
            print_row(*cells, f"{result.seconds:.1f} s", f"{result.seconds / best.seconds:.2f}")
            return
    print_row(*cells, "never", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("figure", type=Path)
    arguments = parser.parse_args()
    runner = ExperimentRunner(arguments.dataset_dir, arguments.out_dir)

    print(describe_processor())
    print_header("Graph", "Baseline", "Its best accuracy", "Its time", "S3GCL's time", "Ratio")
    for dataset_name in DATASET_NAMES:
        curves = measure_curves(runner, dataset_name)
        if dataset_name == DATASET_NAMES[0]:
            plot_curves(curves, dataset_name, arguments.figure)
        for baseline in BASELINE_EPOCH_COUNTS:
            print_comparison(curves, dataset_name, baseline)


if __name__ == "__main__":
    main()
