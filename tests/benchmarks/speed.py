"""Times whole S3GCL commands on Cora against the published recipe, and `--help` against torch.

    python tests/benchmarks/speed.py DATASET_DIR [--epochs N]

The baseline is `published_s3gcl.py`. With under 200 epochs, the time of the remaining ones is
extrapolated.
"""

import argparse
import sys
from tempfile import TemporaryDirectory

from timing import (
    GRAPHGYM,
    S3GCL,
    describe_processor,
    measure_command,
    measure_median,
    measure_script,
    print_header,
    print_row,
    to_arguments,
)

PUBLISHED_EPOCH_COUNT = 200


def measure_recipe(dataset_directory, epoch_count):
    measurement = measure_script("published_s3gcl.py", dataset_directory, epoch_count)
    seconds_per_epoch = float(measurement.stdout)
    remaining_seconds = (PUBLISHED_EPOCH_COUNT - epoch_count) * seconds_per_epoch
    return measurement._replace(seconds=measurement.seconds + remaining_seconds)


def benchmark_training(dataset_directory, output_directory, epoch_count):
    settings = {"dataset.dir": dataset_directory, "out_dir": output_directory}
    command = [GRAPHGYM, "--cfg", "s3gcl_cora", *to_arguments(settings)]
    measure_command(*command, "optim.max_epoch", 1)  # PyG processes the data set before any timing

    baseline = measure_recipe(dataset_directory, epoch_count)
    measurements = {
        "The published recipe": baseline,
        "`s3gcl_cora`": measure_median(*command),
        "`s3gcl_cora`, fp32": measure_median(*command, "s3gcl.precision", "fp32"),
    }
    print_header("Command", "Seconds", "Peak GiB", "Speed-up")
    for title, (seconds, peak_gib, _) in measurements.items():
        print_row(title, f"{seconds:.1f}", f"{peak_gib:.2f}", f"{baseline.seconds / seconds:.0f}")


def benchmark_help():
    import_seconds = measure_median(sys.executable, "-c", "import torch").seconds
    print_header("Command", "Seconds", "Fraction of `import torch`")
    for executable in GRAPHGYM, S3GCL:
        seconds = measure_median(executable, "--help").seconds
        print_row(
            f"`{executable.name} --help`", f"{seconds:.2f}", f"{seconds / import_seconds:.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_dir")
    parser.add_argument("--epochs", type=int, default=PUBLISHED_EPOCH_COUNT)
    arguments = parser.parse_args()
    print(describe_processor())
    with TemporaryDirectory() as output_directory:
        benchmark_training(arguments.dataset_dir, output_directory, arguments.epochs)
    benchmark_help()


if __name__ == "__main__":
    main()
