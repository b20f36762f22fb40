"""Measures what `--text-model` adds on a table with a text column, such as Facebook's pages.

    python tests/benchmarks/text_model.py DIRECTORY --label page_type [--model NAME] [--splits N]

DIRECTORY has the tables `nodes.csv.gz`, with the ids in `id`, and `edges.csv.gz`. The script needs
the `text` extra. A fifth of the nodes are held out of `fit`, and are scored as cold-start nodes.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from table_task import split_nodes
from timing import describe_processor, print_header, print_row

from s3gcl_plugin import S3GCLEstimator, TableOptions


def evaluate_split(nodes, edges, options, label_rate, seed):
    """Return the transductive accuracy, the cold-start accuracy and the seconds of `fit`."""
    is_labelled, is_transductive, is_held_out = split_nodes(len(nodes), label_rate, seed)
    labels = nodes[options.label].to_numpy()
    nodes = nodes.assign(**{options.label: np.where(is_labelled, labels, None)})
    train_nodes = nodes[~is_held_out]
    train_edges = edges[edges.isin(set(train_nodes["id"])).all(axis=1)]

    start_time = time.perf_counter()
    estimator = S3GCLEstimator(tables=options, compare=False).fit(train_nodes, edges=train_edges)
    seconds = time.perf_counter() - start_time

    is_correct = estimator.predict(train_nodes, edges=train_edges) == labels[~is_held_out]
    transductive_accuracy = is_correct[is_transductive[~is_held_out]].mean()
    cold_start_accuracy = estimator.score(nodes[is_held_out], labels[is_held_out])
    return transductive_accuracy, cold_start_accuracy, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--label", required=True)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--shares", dest="label_rates", type=float, nargs="*", default=[0.5, 0.05])
    parser.add_argument("--splits", type=int, default=2)
    arguments = parser.parse_args()
    nodes = pd.read_csv(arguments.directory / "nodes.csv.gz", keep_default_na=False)
    edges = pd.read_csv(arguments.directory / "edges.csv.gz")
    text_models = {"tf-idf": "", f"tf-idf and {arguments.model}": arguments.model}

    print(describe_processor())
    print_header("Text", "Labelled", "Transductive", "Cold-start", "`fit`")
    for label_rate in arguments.label_rates:
        for title, text_model in text_models.items():
            options = TableOptions(label=arguments.label, text_model=text_model)
            runs = [
                evaluate_split(nodes, edges, options, label_rate, seed)
                for seed in range(arguments.splits)
            ]
            transductive, cold_start, seconds = np.mean(runs, axis=0)
            print_row(
                title,
                f"{label_rate:.0%}",
                f"{transductive:.1%}",
                f"{cold_start:.1%}",
                f"{seconds:.0f} s",
            )


if __name__ == "__main__":
    main()
