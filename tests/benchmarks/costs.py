"""Measures the time and peak memory of whole commands as graphs grow.

python tests/benchmarks/costs.py features   every command, on tables of 5,000 and 50,000 nodes
python tests/benchmarks/costs.py million    S3GCL on CSBM graphs of up to a million nodes
python tests/benchmarks/costs.py fit        `fit` and `predict` on those, with half of them labelled
python tests/benchmarks/costs.py neighbors  `similar` and `links` on those, with no labels
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import (
    GRAPHGYM,
    S3GCL,
    build_function_command,
    describe_processor,
    measure_command,
    measure_function,
    print_header,
    print_row,
    read_best_metrics,
    to_arguments,
)

TABLE_NODE_COUNTS = (5_000, 50_000)
ARRAY_NODE_COUNTS = (100_000, 1_000_000)
NODE_COUNTS_AND_DEGREES = ((100_000, 5), (169_343, 13.8), (1_000_000, 5))
NEIGHBOR_COUNT = 10
RECALL_SAMPLE_SIZE = 2000


def write_tables(directory, num_nodes):
    import pandas as pd

    from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm

    graph = sample_csbm(CSBMOptions(num_nodes=int(num_nodes), num_features=64, degree=10))
    nodes = pd.DataFrame(graph.x.numpy().round(4)).add_prefix("f")
    nodes["label"] = graph.y.numpy()
    nodes.to_csv(Path(directory, "nodes.csv"), index_label="id")
    edges = pd.DataFrame(graph.edge_index.T.numpy(), columns=["source", "target"])
    edges.query("source < target").to_csv(Path(directory, "edges.csv"), index=False)


def write_arrays(path, num_nodes, labelling):
    import numpy as np

    from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm

    graph = sample_csbm(CSBMOptions(num_nodes=int(num_nodes), num_features=128))
    arrays = {"x": graph.x, "edge_index": graph.edge_index}
    if labelling == "labelled":
        arrays["y"] = graph.y
        arrays["test_mask"] = np.arange(graph.num_nodes) % 2 == 0
    np.savez(path, **arrays)


def fit_estimator(directory):
    import pandas as pd

    from s3gcl_plugin import S3GCLEstimator

    nodes = pd.read_csv(Path(directory, "nodes.csv"))
    edges = pd.read_csv(Path(directory, "edges.csv"))
    S3GCLEstimator().fit(nodes.drop(columns="label"), edges=edges).transform(nodes)


def print_test_auc(graph_path, prediction_path):
    import numpy as np
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    graph = np.load(graph_path)
    test_mask = graph["test_mask"]
    probabilities = pd.read_parquet(prediction_path)["p_1"].to_numpy()
    print(roc_auc_score(graph["y"][test_mask], probabilities[test_mask]))


def print_neighbor_recall(embedding_path, neighbor_path):
    import numpy as np
    import pandas as pd

    z = np.load(embedding_path)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    targets = pd.read_parquet(neighbor_path)["target"].to_numpy().reshape(len(z), NEIGHBOR_COUNT)
    sample_index = np.random.default_rng(0).choice(len(z), RECALL_SAMPLE_SIZE, replace=False)
    exact_count = NEIGHBOR_COUNT + 1  # the exact neighbours include the node itself

    recalls = []
    for batch_index in np.split(sample_index, 40):
        similarities = z[batch_index] @ z.T
        expected = similarities.argpartition(-exact_count)[:, -exact_count:]
        is_match = targets[batch_index, :, None] == expected[:, None, :]
        recalls.append(is_match.any(axis=2).mean())
    print(np.mean(recalls))


def build_commands(directory):
    """Return each command on the tables in `directory`, by title. Their order matters."""
    settings = {
        "dataset.format": "Files",
        "dataset.dir": directory,
        "dataset.name": ".",
        "out_dir": directory,
    }
    overrides = to_arguments(settings)
    grid_path = directory / "grid.txt"
    grid_path.write_text("s3gcl.temperature tau [0.5,0.8]\n")
    model = directory / "model"
    graph_flags = ["--graph", directory]
    node_flags = ["--nodes", directory / "nodes.csv"]

    def build_s3gcl_command(*arguments, output_name):
        return [S3GCL, *arguments, "--out", directory / output_name]

    s3gcl_experiment = [GRAPHGYM, "--cfg", "s3gcl_default"]
    return {
        "`graphgym --cfg s3gcl_default`": [*s3gcl_experiment, *overrides],
        "The same with a `--grid` of two points": [
            *s3gcl_experiment,
            "--grid",
            grid_path,
            *overrides,
        ],
        "`graphgym --cfg gsr_default`": [GRAPHGYM, "--cfg", "gsr_default", *overrides],
        "`s3gcl fit`": build_s3gcl_command("fit", *graph_flags, output_name=model.name),
        "`s3gcl embed`": build_s3gcl_command("embed", model, *node_flags, output_name="z.npy"),
        "`s3gcl predict`": build_s3gcl_command(
            "predict", model, *node_flags, output_name="from_nodes.csv"
        ),
        "`s3gcl predict`, with edges": build_s3gcl_command(
            "predict", model, *graph_flags, output_name="from_graph.csv"
        ),
        "`s3gcl similar`": build_s3gcl_command(
            "similar", model, *node_flags, output_name="similar.csv"
        ),
        "`s3gcl links`": build_s3gcl_command("links", model, *graph_flags, output_name="links.csv"),
        "`s3gcl refine`": build_s3gcl_command("refine", *graph_flags, output_name="refined.csv"),
        "`s3gcl export`": build_s3gcl_command("export", model, output_name="model.onnx"),
        "`s3gcl report`": build_s3gcl_command(
            "report", directory / "s3gcl_default", output_name="report.html"
        ),
        "`S3GCLEstimator`, with no labels": [*build_function_command(fit_estimator), directory],
    }


def format_cost(measurement):
    return f"{measurement.seconds:.1f} s, {measurement.peak_gib:.2f} GiB"


def benchmark_commands(scratch_directory):
    command_sets = []
    for num_nodes in TABLE_NODE_COUNTS:
        directory = scratch_directory / str(num_nodes)
        directory.mkdir()
        measure_function(write_tables, directory, num_nodes)
        command_sets.append(build_commands(directory))

    small_commands, large_commands = command_sets
    size_titles = [f"{num_nodes:,} nodes" for num_nodes in TABLE_NODE_COUNTS]
    print_header("Command", *size_titles, "Time ×", "Memory ×")
    for title in small_commands:
        small = measure_command(*small_commands[title])
        large = measure_command(*large_commands[title])
        time_ratio = large.seconds / small.seconds
        memory_ratio = large.peak_gib / small.peak_gib
        print_row(
            title,
            format_cost(small),
            format_cost(large),
            f"{time_ratio:.1f}",
            f"{memory_ratio:.1f}",
        )


def benchmark_large_graphs(scratch_directory):
    print_header("Nodes", "Mean degree", "Readout", "Cost", "Test accuracy")
    for num_nodes, degree in NODE_COUNTS_AND_DEGREES:
        for readout in "mlp", "graph":
            settings = {
                "out_dir": scratch_directory,
                "optim.max_epoch": 2,
                "csbm.num_nodes": num_nodes,
                "csbm.num_features": 128,
                "csbm.degree": degree,
                "s3gcl.readout": readout,
            }
            measurement = measure_command(GRAPHGYM, "--cfg", "s3gcl_csbm", *to_arguments(settings))
            accuracy = read_best_metrics(scratch_directory / "s3gcl_csbm")["accuracy"]
            print_row(
                f"{num_nodes:,}",
                degree,
                f"`{readout}`",
                format_cost(measurement),
                f"{accuracy:.1%}",
            )


def benchmark_fit(scratch_directory):
    graph_path = scratch_directory / "graph.npz"
    model_directory = scratch_directory / "model"
    prediction_path = scratch_directory / "predictions.parquet"
    flags = ["--graph", graph_path, "--overwrite"]
    print_header("Nodes", "`fit`", "`predict`", "ROC AUC on the other half")
    for num_nodes in ARRAY_NODE_COUNTS:
        measure_function(write_arrays, graph_path, num_nodes, "labelled")
        fit = measure_command(S3GCL, "fit", *flags, "--out", model_directory)
        predict = measure_command(
            S3GCL, "predict", model_directory, *flags, "--out", prediction_path
        )
        auc = float(measure_function(print_test_auc, graph_path, prediction_path).stdout)
        print_row(f"{num_nodes:,}", format_cost(fit), format_cost(predict), f"{auc:.1%}")


def benchmark_neighbors(scratch_directory):
    graph_path = scratch_directory / "graph.npz"
    model_directory = scratch_directory / "model"
    embedding_path = scratch_directory / "z.npy"
    pair_path = scratch_directory / "pairs.parquet"
    flags = ["--graph", graph_path, "--overwrite"]
    print_header("Nodes", "`similar`", "Its recall", "`links`")
    for num_nodes in ARRAY_NODE_COUNTS:
        measure_function(write_arrays, graph_path, num_nodes, "unlabelled")
        measure_command(S3GCL, "fit", *flags, "--out", model_directory)
        measure_command(S3GCL, "embed", model_directory, *flags, "--out", embedding_path)
        links = measure_command(S3GCL, "links", model_directory, *flags, "--out", pair_path)
        similar = measure_command(S3GCL, "similar", model_directory, *flags, "--out", pair_path)
        recall = float(measure_function(print_neighbor_recall, embedding_path, pair_path).stdout)
        print_row(f"{num_nodes:,}", format_cost(similar), f"{recall:.3f}", format_cost(links))


STUDIES = {
    "features": benchmark_commands,
    "million": benchmark_large_graphs,
    "fit": benchmark_fit,
    "neighbors": benchmark_neighbors,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    arguments = parser.parse_args()
    print(describe_processor())
    with TemporaryDirectory() as scratch_directory:
        STUDIES[arguments.study](Path(scratch_directory))


if __name__ == "__main__":
    main()
