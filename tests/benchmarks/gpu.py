"""Times S3GCL, the published recipe and GSR on a GPU, with their peak memory.

    python tests/benchmarks/gpu.py DATASET_DIR [--rows NAME ...]

DATASET_DIR holds Cora. The `arxiv` rows use a CSBM graph with the size of ogbn-arxiv. Each workload
first runs once to warm up. A `graphgym` run is timed in this process, so it includes loading the
graph, the probe and the saved model, but no imports.

Without a GPU, the CSBM graph is small and the long trainings are shortened. That checks the script,
and its timings are not comparable.
"""

import argparse
import io
import statistics
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

import published_s3gcl
import torch
from timing import describe_processor, print_header, print_row, read_best_metrics, to_arguments

from s3gcl_plugin import S3GCL, Model
from s3gcl_plugin.cli.graphgym import main as graphgym_command
from s3gcl_plugin.pipeline.config import find_config_file, read_yaml

HAS_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if HAS_GPU else "cpu")
ROUND_COUNT = 3 if HAS_GPU else 1
ARXIV_SIZED_CSBM = {
    "dataset.format": "CSBM",
    "dataset.name": "CSBM",
    "dataset.split_mode": "random",
    "dataset.split": [0.6, 0.2, 0.2],
    "csbm.num_nodes": 169_343 if HAS_GPU else 2_000,
    "csbm.num_features": 128,
    "csbm.degree": 13.8,
}
WARM_UP = {"optim.max_epoch": 1, "gsr.steps": 2, "csbm.num_nodes": 2_000}


class Directories(NamedTuple):
    dataset: Path
    scratch: Path


def synchronize_device():
    if HAS_GPU:
        torch.cuda.synchronize()


def time_call(function):
    synchronize_device()
    start_time = time.perf_counter()
    function()
    synchronize_device()
    return time.perf_counter() - start_time


def report_workload(title, function, round_count=1, describe_result=str):
    """Print the median time and the peak memory of `function`, with `describe_result()`."""
    if HAS_GPU:
        torch.cuda.reset_peak_memory_stats()
    seconds = statistics.median(time_call(function) for _ in range(round_count))
    peak_memory = f"{torch.cuda.max_memory_allocated() / 2**20:,.0f}" if HAS_GPU else ""
    print_row(title, f"{seconds:.4g}", peak_memory, describe_result())


class Experiment:
    """A bundled config with overrides, whose runs share one GSR cache."""

    def __init__(self, config, overrides, directories):
        self.config = config
        self.scratch_directory = directories.scratch
        self.results_directory = None
        self.settings = {
            "dataset.dir": directories.dataset,
            "gsr.cache_dir": mkdtemp(dir=directories.scratch),
            "accelerator": DEVICE.type,
            "print": "file",
            **overrides,
        }

    def run(self, overrides=()):
        output_directory = Path(mkdtemp(dir=self.scratch_directory))
        self.results_directory = output_directory / Path(self.config).name
        settings = self.settings | dict(overrides) | {"out_dir": output_directory}
        arguments = ["--traceback", "--cfg", self.config, *to_arguments(settings)]
        with redirect_stdout(io.StringIO()):
            graphgym_command(arguments, standalone_mode=False)

    def describe_accuracy(self):
        metrics = read_best_metrics(self.results_directory)
        return f"{metrics['accuracy']:.1%}"

    def report_run(self, title, overrides=(), round_count=1):
        report_workload(title, partial(self.run, overrides), round_count, self.describe_accuracy)


@torch.inference_mode()
def report_inference(title, experiment, x):
    model = Model.load(experiment.results_directory / "0/model").to(DEVICE)
    embed_nodes = partial(model, x.to(DEVICE))
    embed_nodes()
    report_workload(title, embed_nodes, round_count=21)


def benchmark_recipe(directories):
    graph = published_s3gcl.load_cora(directories.dataset).to(DEVICE)
    epoch_count = published_s3gcl.EPOCH_COUNT if HAS_GPU else 1
    published_s3gcl.train_recipe(graph, epoch_count=1)
    title = f"Cora: the published recipe, {epoch_count} epochs"
    report_workload(title, partial(published_s3gcl.train_recipe, graph, epoch_count))


def benchmark_s3gcl(graph_name, experiment, x):
    for precision in "auto", "fp32":
        overrides = {"s3gcl.precision": precision}
        experiment.run(overrides | {"optim.max_epoch": 1})
        title = f"{graph_name}: `{experiment.config}`, precision {precision}"
        experiment.report_run(title, overrides, ROUND_COUNT)
    report_inference(f"{graph_name}: inference on all nodes, fp32", experiment, x)


def benchmark_cora(directories):
    experiment = Experiment("s3gcl_cora", {} if HAS_GPU else {"optim.max_epoch": 2}, directories)
    benchmark_s3gcl("Cora", experiment, published_s3gcl.load_cora(directories.dataset).x)


def benchmark_cora_training(directories):
    """Time `S3GCL.fit` with the settings of `s3gcl_cora`. Like the recipe, it only trains."""
    config = read_yaml(find_config_file("s3gcl_cora"))
    graph = published_s3gcl.load_cora(directories.dataset).to(DEVICE)
    model = S3GCL(graph.num_features, **config["s3gcl"], precision="fp32").to(DEVICE)
    epoch_count = config["optim"]["max_epoch"] if HAS_GPU else 1
    fit_model = partial(model.fit, graph, epochs=epoch_count, lr=config["optim"]["base_lr"])
    fit_model()
    report_workload(f"Cora: `S3GCL.fit`, {epoch_count} epochs, fp32", fit_model, ROUND_COUNT)


def benchmark_arxiv(directories):
    overrides = ARXIV_SIZED_CSBM | {"s3gcl.readout": "mlp"}
    experiment = Experiment("s3gcl_ogbn-arxiv", overrides, directories)
    # The time of inference does not depend on the values of dense features.
    x = torch.randn(overrides["csbm.num_nodes"], overrides["csbm.num_features"])
    benchmark_s3gcl("CSBM", experiment, x)


def benchmark_gsr(config, directories):
    shortened = {} if HAS_GPU else {"gsr.steps": 3, "optim.max_epoch": 3}
    experiment = Experiment(config, ARXIV_SIZED_CSBM | shortened, directories)
    experiment.run(WARM_UP)
    refine_graph = partial(experiment.run, {"optim.max_epoch": 1})
    report_workload(f"CSBM: `{config}`, pre-training and refinement", refine_graph)
    experiment.report_run(f"CSBM: `{config}`, fine-tuning on the cached graph")


BENCHMARKS = {
    "recipe": benchmark_recipe,
    "cora_training": benchmark_cora_training,
    "cora": benchmark_cora,
    "arxiv": benchmark_arxiv,
    "gsr_arxiv": partial(benchmark_gsr, "gsr_arxiv"),
    "published_gsr_arxiv": partial(benchmark_gsr, "paper/gsr_arxiv"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("--rows", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    arguments = parser.parse_args()
    device_name = torch.cuda.get_device_name() if HAS_GPU else "No GPU"
    print(f"{device_name}; {describe_processor()}; torch {torch.__version__}")
    print(f"The CSBM graph has {ARXIV_SIZED_CSBM['csbm.num_nodes']:,} nodes.")
    print_header("Workload", "Seconds", "Peak GPU MiB", "Test accuracy")
    with TemporaryDirectory() as scratch_directory:
        directories = Directories(arguments.dataset_dir, Path(scratch_directory))
        for name in arguments.rows:
            BENCHMARKS[name](directories)


if __name__ == "__main__":
    main()
