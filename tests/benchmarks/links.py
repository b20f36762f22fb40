"""Compares `s3gcl links` with standard heuristics, and the link task with a graph autoencoder.

    python tests/benchmarks/links.py tables TABLES_DIR [NAME ...] [--splits 0 1]
    python tests/benchmarks/links.py autoencoder DATASET_DIR

TABLES_DIR holds the directories that `table_task.py` describes. The label column is dropped.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array, diags_array
from sklearn.preprocessing import normalize
from table_task import TableTask, build_adjacency
from timing import (
    GRAPHGYM,
    S3GCL,
    describe_processor,
    measure_command,
    measure_median,
    measure_script,
    print_header,
    print_row,
    read_best_metrics,
    to_arguments,
)

from s3gcl_plugin import Model
from s3gcl_plugin.graphgym.data.sources import load_source
from s3gcl_plugin.graphgym.data.split_datasets import build_run_datasets
from s3gcl_plugin.graphgym.host.config import load_config

TASK_NAMES = ("cora", "lastfm", "facebook", "airports", "twitch_mature")
HEURISTICS = ("Adamic-Adar", "Popularity", "Feature cosine")
LINK_CONFIG = "s3gcl_cora_links"
TOP_K = 20
RUN_COUNT = 5
SOURCE_CHUNK_SIZE = 500
ENCODING_CHUNK_SIZE = 2000


class LinkSplit:
    """Holds out a tenth of a task's edges or, for a cold start, 30% of its nodes."""

    def __init__(self, task, seed, is_cold_start):
        self.is_cold_start = is_cold_start
        self.nodes = task.nodes.drop(columns=task.label_column)
        self.ids = task.nodes[task.id_column]
        is_self_loop = task.endpoints[:, 0] == task.endpoints[:, 1]
        edges = np.unique(np.sort(task.endpoints[~is_self_loop]), axis=0)

        generator = np.random.default_rng(seed)
        if is_cold_start:
            rank = generator.permutation(task.node_count).argsort()
            self.is_held_out = rank >= 0.7 * task.node_count
            is_removed = self.is_held_out[edges].any(axis=1)
        else:
            self.is_held_out = np.zeros(task.node_count, dtype=bool)
            is_removed = generator.permutation(len(edges)) < len(edges) // 10

        is_test_edge = is_removed & ~self.is_held_out[edges].all(axis=1)
        self.train_edges = edges[~is_removed]
        self.train_adjacency = build_adjacency(self.train_edges, task.node_count)
        self.test_adjacency = build_adjacency(edges[is_test_edge], task.node_count)
        has_test_edge = self.test_adjacency.sum(axis=1) > 0
        self.source_index = np.flatnonzero(has_test_edge & (self.is_held_out == is_cold_start))

    def write_tables(self, directory):
        self.nodes[~self.is_held_out].to_csv(directory / "nodes.csv", index=False)
        self.nodes[self.is_held_out].to_csv(directory / "held_out.csv", index=False)
        edges = pd.DataFrame(self.ids.to_numpy()[self.train_edges], columns=["source", "target"])
        edges.to_csv(directory / "edges.csv", index=False)

    def read_links(self, path):
        """Return the output of `s3gcl links` as a sparse matrix of ones."""
        links = pd.read_parquet(path)
        index_by_id = pd.Series(np.arange(len(self.ids)), index=self.ids.astype(str))
        source = index_by_id[links["source"].astype(str)]
        target = index_by_id[links["target"].astype(str)]
        return csr_array((np.ones(len(links)), (source, target)), self.train_adjacency.shape)

    def compute_recall(self, score_targets):
        """Return the recall at `TOP_K` in percent. `score_targets` gives scores [sources, N]."""
        recalls = []
        chunk_count = len(self.source_index) // SOURCE_CHUNK_SIZE + 1
        for sources in np.array_split(self.source_index, chunk_count):
            is_candidate = ~self.is_held_out & (self.train_adjacency[sources].toarray() == 0)
            is_candidate[np.arange(len(sources)), sources] = False
            scores = np.where(is_candidate, score_targets(sources), -np.inf)
            top_index = scores.argpartition(-TOP_K)[:, -TOP_K:]
            expected = self.test_adjacency[sources].toarray()
            hit_counts = np.take_along_axis(expected, top_index, axis=1).sum(axis=1)
            recalls.append(hit_counts / expected.sum(axis=1))
        return 100 * np.concatenate(recalls).mean()


def encode_scaled_features(model, nodes):
    chunks = []
    for start in range(0, len(nodes), ENCODING_CHUNK_SIZE):
        x = torch.tensor(model.encoding.transform(nodes[start : start + ENCODING_CHUNK_SIZE]))
        chunks.append(model.encoder.scaler(model.select_encoder_features(x)))
    return torch.cat(chunks).numpy()


def evaluate_split(split, directory):
    """Return the recall of `s3gcl links` and of each heuristic, and the command's seconds."""
    model_directory = directory / "model"
    link_path = directory / "links.parquet"
    flags = ["--graph", directory, "--overwrite"]
    split.write_tables(directory)
    measure_command(S3GCL, "fit", *flags, "--out", model_directory)
    if split.is_cold_start:
        flags += ["--query", directory / "held_out.csv"]
    measurement = measure_command(
        S3GCL, "links", model_directory, *flags, "--top", TOP_K, "--out", link_path
    )

    links = split.read_links(link_path)
    adjacency = split.train_adjacency
    degree = adjacency.sum(axis=1)
    weighted_adjacency = adjacency @ diags_array(1 / np.log(degree.clip(min=2)))
    scorers = {
        "s3gcl": lambda sources: links[sources].toarray(),
        "Adamic-Adar": lambda sources: (weighted_adjacency[sources] @ adjacency).toarray(),
        "Popularity": lambda sources: degree,
    }
    model = Model.load(model_directory)
    if not model.is_structural:
        x = normalize(csr_array(encode_scaled_features(model, split.nodes)))
        scorers["Feature cosine"] = lambda sources: (x[sources] @ x.T).toarray()
    recalls = {name: split.compute_recall(scorer) for name, scorer in scorers.items()}
    return recalls | {"seconds": measurement.seconds}


def benchmark_tables(tables_directory, task_names, seeds, scratch_directory):
    print_header("Graph", "`s3gcl links`", *HEURISTICS, "Ratio to the best", "Seconds")
    for name in task_names:
        task = TableTask(tables_directory / name, label_rate=0, seed=0)
        variants = {f"`{name}`": False}
        if name == "cora":
            variants[f"`{name}`, cold-start nodes"] = True
        for title, is_cold_start in variants.items():
            splits = (LinkSplit(task, seed, is_cold_start) for seed in seeds)
            means = pd.DataFrame(
                [evaluate_split(split, scratch_directory) for split in splits]
            ).mean()
            recalls = means.reindex(["s3gcl", *HEURISTICS])
            ratio = recalls["s3gcl"] / recalls.drop("s3gcl").max()
            cells = ["" if np.isnan(recall) else f"{recall:.1f}" for recall in recalls]
            print_row(title, *cells, f"{ratio:.2f}", f"{means['seconds']:.0f}")


def write_link_split(path, run_index):
    """Write the split of the loaded config's run `run_index`, as `autoencoder.py` reads it."""
    _, val_dataset, test_dataset = build_run_datasets(load_source(), run_index)
    val_graph = val_dataset[0]
    test_graph = test_dataset[0]
    np.savez(
        path,
        x=val_graph.x,
        train_edges=val_graph.edge_index,
        known_edges=test_graph.edge_index,
        val_pairs=val_graph.val_edge_index,
        val_labels=val_graph.val_edge_label,
        test_pairs=test_graph.test_edge_index,
        test_labels=test_graph.test_edge_label,
    )


def benchmark_autoencoder(dataset_directory, scratch_directory):
    def print_result(title, auc, recall, seconds):
        print_row(title, f"{100 * auc:.1f}", f"{100 * recall:.1f}", f"{seconds:.1f}")

    print_header("Method", "ROC AUC", "Recall at 20", "Seconds")
    settings = {"dataset.dir": dataset_directory, "out_dir": scratch_directory}
    command = [GRAPHGYM, "--cfg", LINK_CONFIG, *to_arguments(settings)]
    measure_command(*command, "--repeat", RUN_COUNT)
    metrics = read_best_metrics(scratch_directory / LINK_CONFIG)
    seconds = measure_median(*command, round_count=RUN_COUNT).seconds
    print_result(f"`{LINK_CONFIG}`", metrics["auc"], metrics["recall_at_20"], seconds)

    load_config(LINK_CONFIG, settings)
    split_path = scratch_directory / "split.npz"
    runs = []
    for run_index in range(RUN_COUNT):
        write_link_split(split_path, run_index)
        measurement = measure_script("autoencoder.py", split_path, run_index)
        auc, recall = map(float, measurement.stdout.split())
        runs.append((auc, recall, measurement.seconds))
    aucs, recalls, timings = np.transpose(runs)
    print_result("PyG's autoencoder", aucs.mean(), recalls.mean(), np.median(timings))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["tables", "autoencoder"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*", default=TASK_NAMES)
    parser.add_argument("--splits", nargs="*", type=int, default=[0, 1])
    arguments = parser.parse_args()
    print(describe_processor())
    with TemporaryDirectory() as scratch_path:
        scratch_directory = Path(scratch_path)
        if arguments.study == "tables":
            benchmark_tables(
                arguments.directory, arguments.names, arguments.splits, scratch_directory
            )
        else:
            benchmark_autoencoder(arguments.directory, scratch_directory)


if __name__ == "__main__":
    main()
