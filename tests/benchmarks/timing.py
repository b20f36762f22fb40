"""Measuring the time and peak memory of processes, and printing Markdown tables.

On Linux, a child's peak memory starts at that of its parent. This module therefore imports only the
standard library, and a script that reports memory imports large libraries inside its functions.
"""

import inspect
import json
import os
import platform
import re
import resource
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

GRAPHGYM = Path(sys.executable).with_name("graphgym")
S3GCL = Path(sys.executable).with_name("s3gcl")
BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
KIB_PER_GIB = 2**20


class Measurement(NamedTuple):
    seconds: float
    peak_gib: float
    stdout: str


def measure_command(*arguments):
    """Run a command and return its measurement. Exit with its output if it fails."""
    command = [str(argument) for argument in arguments]
    with TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        stdout.seek(0)
        stderr.seek(0)
        if status:
            sys.exit(f"{shlex.join(command)} failed:\n{stdout.read()}{stderr.read()}")
        return Measurement(seconds, usage.ru_maxrss / KIB_PER_GIB, stdout.read())


def measure_median(*arguments, round_count=3):
    """Run a command `round_count` times, and return the measurement with the median time."""
    measurements = sorted(measure_command(*arguments) for _ in range(round_count))
    return measurements[round_count // 2]


def build_function_command(function):
    """Return a command that calls a benchmark script's `function` with its string arguments."""
    module_name = Path(inspect.getfile(function)).stem
    code = (
        f"import sys; sys.path.insert(0, {str(BENCHMARK_DIRECTORY)!r}); "
        f"import {module_name}; {module_name}.{function.__name__}(*sys.argv[1:])"
    )
    return [sys.executable, "-c", code]


def measure_function(function, *arguments):
    """Measure `function` in a new process, which receives `arguments` as strings."""
    return measure_command(*build_function_command(function), *arguments)


def measure_script(name, *arguments):
    """Measure the script `name` of this directory."""
    return measure_command(sys.executable, BENCHMARK_DIRECTORY / name, *arguments)


def get_peak_gib():
    """Return the peak resident memory of this process."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / KIB_PER_GIB


def to_arguments(settings):
    """Return config `settings` as the KEY VALUE arguments of a command."""
    return [str(word) for setting in settings.items() for word in setting]


def read_best_metrics(results_directory, split="test"):
    """Return the mean metrics of an experiment's runs at their best validation epochs."""
    return json.loads((results_directory / "agg" / split / "best.json").read_text())


def describe_processor():
    cpu_info = Path("/proc/cpuinfo").read_text()
    match = re.search(r"model name\s*: (.*)", cpu_info)
    model_name = match[1] if match else platform.machine()
    core_count = len(os.sched_getaffinity(0))
    bf16_support = "with" if "avx512_bf16" in cpu_info else "without"
    return f"{model_name}, {core_count} cores, {bf16_support} AVX-512 BF16"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---|" + "--:|" * (len(titles) - 1))
