"""Times `s3gcl embed` and `predict` against reading the file plus the matrix products alone.

    python tests/benchmarks/streaming.py DIRECTORY [--rows N] [--formats csv parquet npz text]

DIRECTORY caches the inputs between runs, and needs 5 GB. Each timing is of a whole process. The
baseline reads with pyarrow's or NumPy's defaults, and does not encode, validate or write anything.
`text` is a CSV file with a column of names. It times `predict` on a tenth of the rows, and on all.
"""

import argparse
from itertools import islice
from pathlib import Path

from timing import S3GCL, measure_command, measure_function

FORMATS = ("csv", "parquet", "npz", "text")
FEATURE_COUNT = 128
CLASS_COUNT = 10
NUMERIC_TRAINING_ROWS = 5000
TEXT_TRAINING_ROWS = 20_000
BASELINE_BATCH_SIZE = 8192
# The widths that `fit` chooses for FEATURE_COUNT features.
HIDDEN_CHANNELS = 512
OUT_CHANNELS = 256
SKIP_CHANNELS = 128


def fit_model(model_directory, nodes, y):
    """Fit a model with the defaults, on a path graph that is sorted by class."""
    import numpy as np

    from s3gcl_plugin import S3GCLEstimator

    order = np.argsort(y, kind="stable")
    edges = np.column_stack([order[:-1], order[1:]])
    S3GCLEstimator(compare=False).fit(nodes, y, edges=edges).save(model_directory)


def prepare_numeric_inputs(directory, row_count):
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    directory = Path(directory)
    row_count = int(row_count)
    generator = np.random.default_rng(0)
    columns = generator.standard_normal((FEATURE_COUNT, row_count), np.float32).round(4)
    ids = pa.array(f"node-{index}" for index in range(row_count))
    names = [f"f{index}" for index in range(FEATURE_COUNT)]
    table = pa.table([ids, *columns], ["id", *names])
    pyarrow.csv.write_csv(table, directory / "nodes.csv")
    pyarrow.parquet.write_table(table, directory / "nodes.parquet")
    np.savez(directory / "nodes.npz", x=np.ascontiguousarray(columns.T))

    x = columns.T[:NUMERIC_TRAINING_ROWS]
    y = x[:, :CLASS_COUNT].argmax(axis=1)
    frame = table[:NUMERIC_TRAINING_ROWS].to_pandas().drop(columns="id")
    fit_model(directory / "matrix-model", x, y)
    fit_model(directory / "table-model", frame, y)


def prepare_text_inputs(directory, row_count):
    """Write names of three synthetic words, whose frequencies follow Zipf's law."""
    import numpy as np
    import pandas as pd

    directory = Path(directory)
    row_count = int(row_count)
    generator = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]
    syllable_counts = 2 + np.arange(200_000) % 3
    vocabulary = np.array(
        ["".join(generator.choice(syllables, count)) for count in syllable_counts]
    )
    word_index = (len(vocabulary) ** generator.random((row_count, 3))).astype(int) - 1
    names = [" ".join(words) for words in vocabulary[word_index]]
    table = pd.DataFrame({"name": names, "size": generator.random(row_count)})
    table.to_csv(directory / "nodes.text.csv", index_label="id")

    y = word_index[:TEXT_TRAINING_ROWS, 0] % CLASS_COUNT
    fit_model(directory / "text-model", table[:TEXT_TRAINING_ROWS], y)


def run_baseline(path):
    """Read the file at `path`, and compute the encoder's matrix products for as many rows."""
    import numpy as np
    import pyarrow.csv
    import pyarrow.parquet
    import torch

    readers = {
        ".csv": pyarrow.csv.read_csv,
        ".parquet": pyarrow.parquet.read_table,
        ".npz": lambda path: np.load(path)["x"],
    }
    read_file = readers[Path(path).suffix]
    row_count = len(read_file(path))
    x = torch.randn(BASELINE_BATCH_SIZE, FEATURE_COUNT)
    hidden_weight = torch.randn(FEATURE_COUNT, HIDDEN_CHANNELS)
    output_weight = torch.randn(HIDDEN_CHANNELS, OUT_CHANNELS)
    skip_weight = torch.randn(FEATURE_COUNT, SKIP_CHANNELS)
    for _ in range(0, row_count, BASELINE_BATCH_SIZE):
        torch.mm(torch.mm(x, hidden_weight), output_weight)
        torch.mm(x, skip_weight)


def measure_s3gcl(*arguments, output_path):
    measurement = measure_command(S3GCL, *arguments, "--out", output_path)
    output_path.unlink()
    return measurement


def benchmark_text(directory, row_count):
    model_directory = directory / "text-model"
    if not model_directory.exists():
        measure_function(prepare_text_inputs, directory, row_count)
    full_path = directory / "nodes.text.csv"
    sample_path = directory / "tenth.text.csv"
    with full_path.open() as full_file, sample_path.open("w") as sample_file:
        sample_file.writelines(islice(full_file, 1 + row_count // 10))

    for fraction, path in ("a tenth", sample_path), ("all", full_path):
        arguments = ["predict", model_directory, "--nodes", path]
        seconds, peak_gib, _ = measure_s3gcl(*arguments, output_path=directory / "predictions.csv")
        print(f"text    predict {seconds:5.1f} s, {peak_gib:.2f} GiB for {fraction} of the rows")


def benchmark_numeric(directory, row_count, file_format):
    if not (directory / "table-model").exists():
        measure_function(prepare_numeric_inputs, directory, row_count)
    path = directory / f"nodes.{file_format}"
    if file_format == "npz":
        arguments = [directory / "matrix-model", "--graph", path]
    else:
        arguments = [directory / "table-model", "--nodes", path]

    baseline_seconds = measure_function(run_baseline, path).seconds
    for command, output_name in ("embed", "z.npy"), ("predict", "predictions.csv"):
        seconds, peak_gib, _ = measure_s3gcl(
            command, *arguments, output_path=directory / output_name
        )
        print(
            f"{file_format:8}{command:8}{seconds:5.1f} s, {peak_gib:.2f} GiB; "
            f"baseline {baseline_seconds:.1f} s, so {baseline_seconds / seconds:.2f} of its speed",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    directory = arguments.directory / str(arguments.rows)
    directory.mkdir(parents=True, exist_ok=True)
    for file_format in arguments.formats:
        if file_format == "text":
            benchmark_text(directory, arguments.rows)
        else:
            benchmark_numeric(directory, arguments.rows, file_format)


if __name__ == "__main__":
    main()
