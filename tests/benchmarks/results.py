"""Regenerates the docs' tables of S3GCL's accuracy.

    python tests/benchmarks/results.py DATASET_DIR OUT_DIR [TABLE ...]

Each cell is an experiment in a separate process, and its result is cached under OUT_DIR. After an
interruption, the same command resumes. A cell whose settings have changed runs again. Times exclude
the imports.
"""

import argparse
import hashlib
import json
import multiprocessing
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple
from unittest.mock import patch

import torch
from timing import describe_processor, get_peak_gib, print_header, print_row
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin import S3GCL
from s3gcl_plugin.datasets import load_benchmark
from s3gcl_plugin.datasets.splits import split_randomly
from s3gcl_plugin.evaluation import evaluate_linear_probe
from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.grid.points import read_grid
from s3gcl_plugin.graphgym.host.config import dump_config, load_config
from s3gcl_plugin.graphgym.run import experiment
from s3gcl_plugin.graphgym.run.results import SUMMARY_FILE
from s3gcl_plugin.graphgym.run.training import train_model
from s3gcl_plugin.losses.cross_pass import Loss
from s3gcl_plugin.pipeline.config import find_config_file
from s3gcl_plugin.storage import write_atomically

TRAINED_BASELINES = ("dgi", "bgrl", "grace", "cca_ssg", "graphmae", "ggd")
AUC_DATASET_NAMES = ("Minesweeper", "Tolokers")  # they also have standard splits
DATASET_NAMES = (
    "Cora",
    "CiteSeer",
    "AmazonPhoto",
    "AmazonComputers",
    "CoauthorCS",
    "Texas",
    "Wisconsin",
    "Cornell",
    "Actor",
    "PubMed",
    "Roman-empire",
    *AUC_DATASET_NAMES,
)
MLP_READOUT = {"s3gcl.readout": "mlp"}
PUBLIC_SPLIT = {"dataset.split_mode": "standard"}
COLD_START = {"probe.cold_start": True}


class Result(NamedTuple):
    """An experiment's scores in percent, the time of its first run, and its peak memory."""

    validation_score: float
    test_score: float
    test_deviation: float
    seconds: float
    peak_gib: float

    def __str__(self):
        return f"{self.test_score:.1f} ± {self.test_deviation:.1f}"

    def format_cost(self):
        return f"{self.seconds:.1f} s, {self.peak_gib:.1f} GiB"


def reuse_first_encoder():
    """Return a patch under which later runs probe the encoder that the first run trained.

    This is valid for a baseline, whose training does not depend on the split.
    """
    trained_state = {}

    def train_once(module, *arguments):
        method = module.model.method
        if trained_state:
            method.load_state_dict(trained_state)
            method.loss = lambda *_: Loss(torch.zeros((), requires_grad=True), {})
            cfg.optim.max_epoch = 1
        train_model(module, *arguments)
        trained_state.update(method.state_dict())

    cfg.train.eval_period = cfg.optim.max_epoch  # one split's labels must not select for the others
    return patch.object(experiment, "train_model", train_once)


def evaluate_config(config, settings, name, run_count):
    """Run an experiment, and return the fields of its `Result`."""
    load_config(config, settings)
    source = load_source()
    shares_encoder = cfg.model.type in TRAINED_BASELINES and run_count is None
    if run_count is None:
        run_count = 3 if source.num_nodes > 7000 else 10
    with reuse_first_encoder() if shares_encoder else nullcontext():
        best = experiment.run_experiment(name, run_count, lambda: source).best

    metric = "auc" if settings.get("dataset.name") in AUC_DATASET_NAMES else "accuracy"
    # Only the first run reuses no work.
    first_summary = json.loads(Path(settings["out_dir"], name, "0", SUMMARY_FILE).read_text())
    return {
        "validation_score": 100 * best["val"][metric],
        "test_score": 100 * best["test"][metric],
        "test_deviation": 100 * best["test"][f"{metric}_std"],
        "seconds": first_summary["seconds"],
        "peak_gib": get_peak_gib(),
    }


class ExperimentRunner:
    """Runs each experiment in a new process, and caches its result by its settings."""

    def __init__(self, dataset_directory, output_directory):
        self.dataset_directory = dataset_directory
        self.output_directory = output_directory
        self.context = multiprocessing.get_context("forkserver")
        self.context.set_forkserver_preload([experiment.__name__])

    def run(self, config, dataset_name=None, overrides=(), run_count=None):
        settings = {"dataset.dir": self.dataset_directory, "out_dir": self.output_directory}
        settings.update(overrides)
        if dataset_name is not None:
            settings["dataset.name"] = dataset_name
        if dataset_name in AUC_DATASET_NAMES:
            settings["dataset.split_mode"] = "standard"

        load_config(config, settings)
        digest = hashlib.sha256(json.dumps([dump_config(), run_count]).encode()).hexdigest()
        name = f"{Path(config).name}-{dataset_name or 'CSBM'}-{digest[:10]}"
        cache_path = self.output_directory / f"{name}.result.json"
        if not cache_path.exists():
            with ProcessPoolExecutor(1, self.context) as executor:
                future = executor.submit(evaluate_config, config, settings, name, run_count)
            with write_atomically(cache_path) as temporary_path:
                temporary_path.write_text(json.dumps(future.result()))
        return Result(**json.loads(cache_path.read_text()))


def get_tuned_config(dataset_name):
    return f"s3gcl_{dataset_name.lower()}"


def read_bundled_grid(name):
    return read_grid(find_config_file(f"grids/{name}", ".txt"), "")


def print_tuned_table(runner):
    print_header("Graph", "`mlp`", "`graph`", "Best on validation", "One run")
    for dataset_name in DATASET_NAMES:
        config = get_tuned_config(dataset_name)
        results = {
            readout: runner.run(config, dataset_name, {"s3gcl.readout": readout})
            for readout in ("mlp", "graph")
        }
        best_readout = max(results, key=lambda readout: results[readout].validation_score)
        best = results[best_readout]
        selection = f"`{best_readout}`, {best.test_score:.2f}"
        print_row(dataset_name, *results.values(), selection, best.format_cost())


def print_default_table(runner):
    print_header("Graph", "Raw", "Â²X", "`s3gcl_default`", "Gain over the better", "One run")
    gains = []
    for dataset_name in DATASET_NAMES:
        raw = runner.run("baselines/raw", dataset_name)
        smoothed = runner.run("baselines/smoothed", dataset_name)
        s3gcl = runner.run("s3gcl_default", dataset_name)
        gain = s3gcl.test_score - max(raw.test_score, smoothed.test_score)
        gains.append(gain)
        print_row(dataset_name, raw, smoothed, s3gcl, f"{gain:+.1f}", s3gcl.format_cost())
    print_row("Mean", "", "", "", f"{mean(gains):+.1f}", "")


def print_cold_start_table(runner):
    print_header("Graph", "Raw", "`s3gcl_default`", "The tuned config")
    for dataset_name in "Cora", "CiteSeer", "AmazonPhoto", "Actor":
        configs = ["baselines/raw", "s3gcl_default", get_tuned_config(dataset_name)]
        if dataset_name == "Cora":
            configs[-1] = "s3gcl_cora_cold_start"
        results = [runner.run(config, dataset_name, COLD_START | MLP_READOUT) for config in configs]
        print_row(dataset_name, *results)


def print_public_table(runner):
    print_header("Graph", "Â²X", "`s3gcl_default`", "The tuned config")
    for dataset_name in "Cora", "CiteSeer", "PubMed":
        tuned_config = f"{get_tuned_config(dataset_name)}_public"
        rows = [
            ("baselines/smoothed", PUBLIC_SPLIT),
            ("s3gcl_default", PUBLIC_SPLIT),
            (tuned_config, PUBLIC_SPLIT),
        ]
        results = [runner.run(config, dataset_name, overrides, 10) for config, overrides in rows]
        print_row(dataset_name, *results)


def print_training_table(runner):
    """Probe an embedding with and without its trained part, with a tenth of the labels."""
    print_header("Graph", "`mlp`, untrained", "`mlp`", "`graph`, untrained", "`graph`")
    for dataset_name in "Cora", "CiteSeer", "AmazonPhoto", "Actor":
        data = load_benchmark(dataset_name, runner.dataset_directory)
        accuracies = []
        for seed in range(3):
            split_data = split_randomly(data, (0.1, 0.1, 0.8), seed)
            method = S3GCL(data.num_features).fit(split_data, seed=seed)
            z = method.embed(data)
            embeddings = (z[:, method.out_channels :], None), (z, method.parts)
            for hops, (embedding, parts) in product((0, 2), embeddings):
                metrics = evaluate_linear_probe(embedding, split_data, parts=parts, hops=hops)
                accuracies.append(100 * metrics["accuracy"])
        means = torch.tensor(accuracies).view(3, -1).mean(0)
        print_row(dataset_name, *(f"{accuracy:.1f}" for accuracy in means))


def print_ensemble_table(runner):
    print_header("Graph", "`probe.head blend`")
    ensemble = {"probe.head": "blend"}
    for dataset_name in "Cora", "Minesweeper", "Tolokers":
        print_row(dataset_name, runner.run(get_tuned_config(dataset_name), dataset_name, ensemble))
    print_row("Cora, cold-start nodes", runner.run("s3gcl_cora", "Cora", ensemble | COLD_START))


def print_ablation_table(runner):
    print_header("Variant", "Cora", "Texas")
    for point in read_bundled_grid("s3gcl_ablations"):
        overrides = point.settings | MLP_READOUT
        cora = runner.run("s3gcl_cora", "Cora", overrides, run_count=3)
        texas = runner.run("s3gcl_texas", "Texas", overrides, run_count=10)
        print_row(f"`{point.choices[0].value}`", cora, texas)


def print_homophily_table(runner):
    rows = defaultdict(dict)
    for point in read_bundled_grid("csbm_homophily"):
        homophily, encoder = (choice.value for choice in point.choices)
        result = runner.run("baselines/grace_csbm", overrides=point.settings, run_count=1)
        rows[homophily][f"GRACE, `{encoder}`"] = result
    for homophily, row in rows.items():
        for readout in "mlp", "graph":
            overrides = {"s3gcl.readout": readout, "csbm.homophily": homophily}
            row[f"S3GCL, `{readout}`"] = runner.run("s3gcl_csbm", overrides=overrides, run_count=1)

    first_row = next(iter(rows.values()))
    print_header("Homophily", *first_row)
    for homophily, row in rows.items():
        print_row(homophily, *(f"{result.test_score:.1f}" for result in row.values()))
    raw = runner.run("baselines/raw", overrides={"dataset.format": "CSBM"}, run_count=1)
    print(f"Raw features, at any homophily: {raw.test_score:.1f}")


TABLES = {
    "tuned": print_tuned_table,
    "default": print_default_table,
    "cold_start": print_cold_start_table,
    "public": print_public_table,
    "training": print_training_table,
    "blend": print_ensemble_table,
    "ablations": print_ablation_table,
    "homophily": print_homophily_table,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("tables", nargs="*", choices=TABLES)
    arguments = parser.parse_args()
    runner = ExperimentRunner(arguments.dataset_dir, arguments.out_dir)
    print(describe_processor())
    for name in arguments.tables or TABLES:
        TABLES[name](runner)


if __name__ == "__main__":
    main()
