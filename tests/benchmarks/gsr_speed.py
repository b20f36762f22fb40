"""Times GSR.

python tests/benchmarks/gsr_speed.py cora DATA_DIR   whole commands: no transform, first run, cached
python tests/benchmarks/gsr_speed.py csbm            the transform at 10,000 and 100,000 nodes
"""

import argparse
import statistics
import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import GRAPHGYM, get_peak_gib, measure_command, to_arguments

from s3gcl_plugin.datasets.benchmarks import load_benchmark
from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.methods.gsr import GSR, GSROptions

ROUND_COUNT = 3
CSBM_NODE_COUNTS = (10_000, 100_000)
TRANSFORMS = {"no transform": "none", "first run": "gsr", "cached": "gsr"}


def benchmark_cora(dataset_directory):
    load_benchmark("Cora", dataset_directory)  # PyG processes the data set before any timing
    timings = defaultdict(list)
    for _ in range(ROUND_COUNT):
        with TemporaryDirectory() as scratch_directory:
            for title, transform in TRANSFORMS.items():
                settings = {
                    "dataset.dir": dataset_directory,
                    "dataset.transform": transform,
                    "out_dir": Path(scratch_directory, "results"),
                    "gsr.cache_dir": Path(scratch_directory, "cache"),
                }
                measurement = measure_command(
                    GRAPHGYM, "--cfg", "gsr_cora", *to_arguments(settings)
                )
                timings[title].append(measurement.seconds)

    medians = {title: statistics.median(seconds) for title, seconds in timings.items()}
    for title, seconds in medians.items():
        print(f"{title:13} {seconds:.2f} s  {seconds / medians['no transform']:.2f}×")


def benchmark_csbm():
    # Every step runs: the pre-training, all four views, the additions and the removals.
    transform = GSR(GSROptions(view_weights=(1, 1, 1, 1), add_ratio=0.5, remove_ratio=0.1))
    transform(sample_csbm(CSBMOptions(num_nodes=500, num_features=128)))  # loads torch's kernels
    for num_nodes in CSBM_NODE_COUNTS:
        graph = sample_csbm(CSBMOptions(num_nodes=num_nodes, num_features=128))
        start_time = time.perf_counter()
        transform(graph)
        seconds = time.perf_counter() - start_time
        print(f"{num_nodes:>7,} nodes  {seconds:.2f} s  peak {get_peak_gib():.2f} GiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["cora", "csbm"])
    parser.add_argument("data_dir", type=Path, nargs="?", default=Path("datasets"))
    arguments = parser.parse_args()
    if arguments.study == "cora":
        benchmark_cora(arguments.data_dir)
    else:
        benchmark_csbm()


if __name__ == "__main__":
    main()
