"""Regenerates the docs' table of `s3gcl_default` beside the published methods of NodeGround.

    python tests/benchmarks/nodeground.py NODEGROUND_DIR OUT_DIR [OPTIONS] [KEY VALUE ...]

NODEGROUND_DIR has a file GRAPH.npz for each graph, with `node_features`, `node_labels`, `edges` and
one array [splits, N] for each regime, in which 0, 1 and 2 mark training, validation and test nodes.
Its `published.csv` has the columns `label_ratio`, `dataset`, `method` and `score`. Each graph's
score is cached under OUT_DIR, so the same command resumes after an interruption.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from timing import describe_processor, print_header, print_row

from s3gcl_plugin.graphgym import run_config

SPLIT_CODES = {"train_masks": 0, "val_masks": 1, "test_masks": 2}
OWN_METHOD = "s3gcl_default"


def score_graph(path, regime, settings):
    """Return the mean test accuracy in percent, or the ROC AUC for two classes."""
    arrays = dict(np.load(path))
    graph = {name: arrays[name] for name in ("node_labels", "edges")}
    graph["node_features"] = arrays["node_features"].astype(np.float32)
    graph |= {name: arrays[regime] == code for name, code in SPLIT_CODES.items()}
    with TemporaryDirectory() as directory:
        np.savez(Path(directory, path.name), **graph)
        dataset = {"format": "Files", "dir": directory, "name": path.name, "split_mode": "standard"}
        overrides = {"dataset": dataset, "out_dir": directory, **settings}
        metrics = run_config(OWN_METHOD, overrides, repeat=len(arrays[regime])).best["test"]
    return 100 * metrics.get("auc", metrics["accuracy"])


def print_comparison(published, own_scores):
    """Print a table from the scores [graphs, methods] of `published`, and our own [graphs]."""
    print_header("Graph", OWN_METHOD, "Rank", "The best published")
    scores = published.assign(**{OWN_METHOD: own_scores})
    ranks = scores.rank(axis="columns", ascending=False)
    for graph, row in published.iterrows():
        best = f"{row.max():.1f} ({row.idxmax()})"
        print_row(graph, f"{own_scores[graph]:.1f}", f"{ranks.loc[graph, OWN_METHOD]:g}", best)
    mean_scores = published.mean()
    mean_ranks = ranks.mean()
    peer_ranks = mean_ranks.drop(OWN_METHOD)
    best_score = f"{mean_scores.max():.2f} ({mean_scores.idxmax()})"
    best_rank = f"rank {peer_ranks.min():.1f} ({peer_ranks.idxmin()})"
    own_means = f"{own_scores.mean():.2f}", f"{mean_ranks[OWN_METHOD]:.1f}"
    print_row("Mean", *own_means, f"{best_score}, {best_rank}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodeground_dir", type=Path)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--regime", default="10-10-80", choices=["10-10-80", "50-25-25"])
    parser.add_argument("--head", default="blend", choices=["blend", "linear"])
    arguments = parser.parse_intermixed_args()
    keys = arguments.settings[::2]
    values = arguments.settings[1::2]
    settings = dict(zip(keys, values, strict=True)) | {"probe.head": arguments.head}

    table = pd.read_csv(arguments.nodeground_dir / "published.csv")
    table = table[table["label_ratio"] == arguments.regime]
    paths = sorted(arguments.nodeground_dir.glob("*.npz"))
    published = table.pivot(index="dataset", columns="method", values="score")
    published = published.loc[[path.stem for path in paths]]

    arguments.out_dir.mkdir(parents=True, exist_ok=True)
    own_scores = {}
    for path in paths:
        name = "-".join([path.stem, arguments.regime, arguments.head, *arguments.settings])
        cache_path = arguments.out_dir / f"{name}.json"
        if not cache_path.exists():
            cache_path.write_text(json.dumps(score_graph(path, arguments.regime, settings)))
        own_scores[path.stem] = json.loads(cache_path.read_text())
    print(describe_processor())
    print_comparison(published, pd.Series(own_scores))


if __name__ == "__main__":
    main()
