"""Compares Cora as tables with shuffled string ids against the `Benchmark` format.

    python tests/benchmarks/own_tables.py DATASET_DIR OUT_DIR [--repeat N]

It then scores the same saved models in bf16, and in onnxruntime in fp32 and int8.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch

from s3gcl_plugin.datasets.benchmarks import load_benchmark
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graphgym.data.graphs import split_graph
from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.pipeline.serving.onnx import export_onnx
from s3gcl_plugin.tensors.precision import autocast


def write_shuffled_tables(graph, directory):
    generator = np.random.default_rng(0)
    ids = np.array([f"paper-{number:x}" for number in generator.permutation(graph.num_nodes)])
    words = pd.DataFrame(graph.x.int().numpy()).add_prefix("word ")
    nodes = pd.concat([pd.DataFrame({"id": ids, "label": graph.y.numpy()}), words], axis=1)
    edges = pd.DataFrame(ids[graph.edge_index.T], columns=["source", "target"])
    directory.mkdir(parents=True, exist_ok=True)
    nodes.sample(frac=1, random_state=generator).to_csv(directory / "nodes.csv", index=False)
    edges.sample(frac=1, random_state=generator).to_csv(directory / "edges.csv", index=False)


def run_format(dataset_settings, output_directory, run_count):
    """Run and print an experiment, whose name is its `dataset.format`."""
    settings = {
        "dataset": dataset_settings,
        "out_dir": output_directory,
        "s3gcl.readout": "mlp",
        "train.eval_period": 30,
    }
    load_config("s3gcl_default", settings)
    print(run_experiment(dataset_settings["format"], run_count), flush=True)


@torch.no_grad()
def predict_in_each_precision(model, x, onnx_path):
    """Return the probabilities of the nodes with the features `x`, by precision."""
    probabilities = {}
    for precision in "fp32", "bf16":
        with autocast(x.device, precision):
            z = model.encoder.embed(x)
        probabilities[precision] = model.predict(NodeInputs(Graph.from_features(x), z)).numpy()
    for name, int8 in ("onnx", False), ("onnx int8", True):
        export_onnx(model, onnx_path, int8=int8)
        session = onnxruntime.InferenceSession(onnx_path)
        (probabilities[name],) = session.run(["probabilities"], {"features": x.numpy()})
    return probabilities


def compare_precisions(results_directory, onnx_path, run_count):
    """Score the saved models of the experiment whose config is loaded."""
    source = load_source()
    rows = []
    for run_index in range(run_count):
        graph = split_graph(source, run_index)
        labels = graph.y[graph.test_mask].numpy()
        model = Model.load(results_directory / str(run_index) / "model")
        outputs = predict_in_each_precision(model, graph.x[graph.test_mask], onnx_path)
        for precision, probabilities in outputs.items():
            accuracy = 100 * np.mean(probabilities.argmax(axis=1) == labels)
            max_difference = np.abs(probabilities - outputs["fp32"]).max()
            rows.append((precision, accuracy, max_difference))
    table = pd.DataFrame(rows, columns=["precision", "accuracy", "largest difference"])
    print(table.groupby("precision").agg({"accuracy": "mean", "largest difference": "max"}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_dir", type=Path)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--repeat", type=int, default=10)
    arguments = parser.parse_args()
    output_directory = arguments.out_dir
    write_shuffled_tables(
        load_benchmark("Cora", arguments.dataset_dir), output_directory / "tables"
    )

    benchmark_settings = {"format": "Benchmark", "dir": arguments.dataset_dir, "name": "Cora"}
    table_settings = {"format": "Files", "dir": output_directory, "name": "tables"}
    run_format(benchmark_settings, output_directory, arguments.repeat)
    run_format(table_settings, output_directory, arguments.repeat)
    compare_precisions(
        output_directory / "Files", output_directory / "model.onnx", arguments.repeat
    )


if __name__ == "__main__":
    main()
