"""Times a grid of full-length Cora runs against separate commands, and compares their metrics.

python tests/benchmarks/grid.py DATASET_DIR [--points 24]
"""

import argparse
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from timing import GRAPHGYM, measure_command, read_best_metrics, to_arguments

CONFIG = "s3gcl_cora"
LEARNING_RATES = [0.001, 0.002, 0.003, 0.004, 0.006, 0.008]
TEMPERATURES = [0.3, 0.5, 0.7, 1.0]


def read_untimed_metrics(results_directory):
    """Return the best metrics of every split, except for the timings."""
    metrics = {}
    for split in "train", "val", "test":
        for key, value in read_best_metrics(results_directory, split).items():
            if not key.startswith(("time", "eta")):
                metrics[split, key] = value
    return metrics


def benchmark_grid(dataset_directory, point_count, scratch_directory):
    def run_graphgym(settings, *flags):
        """Return the seconds of a command, and its output directory."""
        output_directory = Path(mkdtemp(dir=scratch_directory))
        settings = settings | {"dataset.dir": dataset_directory, "out_dir": output_directory}
        measurement = measure_command(GRAPHGYM, "--cfg", CONFIG, *flags, *to_arguments(settings))
        return measurement.seconds, output_directory

    learning_rates = LEARNING_RATES[: point_count // len(TEMPERATURES)]
    points = {
        f"lr={rate}-t={temperature}": {"optim.base_lr": rate, "s3gcl.temperature": temperature}
        for rate, temperature in product(learning_rates, TEMPERATURES)
    }
    separate_seconds = sum(run_graphgym(settings)[0] for settings in points.values())
    print(f"{len(points)} separate commands: {separate_seconds:.1f} s", flush=True)

    grid_path = scratch_directory / "grid.txt"
    grid_path.write_text(f"optim.base_lr lr {learning_rates}\ns3gcl.temperature t {TEMPERATURES}\n")
    grid_seconds, grid_directory = run_graphgym({}, "--grid", grid_path)
    speedup = separate_seconds / grid_seconds
    print(f"The grid: {grid_seconds:.1f} s, {speedup:.2f} times as fast", flush=True)

    first_name, *_, last_name = points
    for name in first_name, last_name:
        _, separate_directory = run_graphgym(points[name] | {"num_threads": 1})
        expected = read_untimed_metrics(separate_directory / CONFIG)
        actual = read_untimed_metrics(grid_directory / f"{CONFIG}_grid_grid" / f"{CONFIG}-{name}")
        print(f"{name} has the metrics of a separate command with one thread: {actual == expected}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_dir")
    parser.add_argument("--points", type=int, choices=range(4, 25, 4), default=24)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch_directory:
        benchmark_grid(arguments.dataset_dir, arguments.points, Path(scratch_directory))


if __name__ == "__main__":
    main()
