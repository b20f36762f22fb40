"""Measures the ROC AUC that `fit` prints for random labels, whose expected value is 50.

    python tests/benchmarks/random_labels.py [--labels 60 400] [--seeds 100] [--compare]

Each seed draws a random graph with four numeric columns, in which four fifths of the nodes have a
label. `--compare` scores the baselines too.
"""

import argparse
import logging

import numpy as np
import pandas as pd
from timing import print_header, print_row

from s3gcl_plugin import S3GCLEstimator
from s3gcl_plugin.pipeline.ensemble.scores import SETTING_NAMES

SETTINGS = {"optim.max_epoch": 2, "s3gcl.hidden_channels": 16, "s3gcl.out_channels": 8}
EDGES_PER_NODE = 3


def score_random_labels(label_count, seed, compare):
    """Yield a record for each score of one fit."""
    rng = np.random.default_rng(seed)
    node_count = label_count * 5 // 4
    x = rng.normal(size=(node_count, 4))
    edges = rng.integers(node_count, size=(2, EDGES_PER_NODE * node_count))
    y = rng.integers(2, size=node_count)
    y[label_count:] = -1
    estimator = S3GCLEstimator(settings=SETTINGS, compare=compare, random_state=seed)
    scores = estimator.fit(x, y, edges=edges).scores_
    for name, row in scores.rows.items():
        for setting, score in row.items():
            yield {
                "name": name,
                "setting": SETTING_NAMES[setting],
                "auc": 100 * score.value,
                "includes_chance": score.low <= 0.5 <= score.high,
            }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, nargs="+", default=[60, 400])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--compare", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)

    print_header("Labels", "Row", "Setting", "Mean ROC AUC", "Standard error", "Intervals with 50")
    for label_count in arguments.labels:
        records = []
        for seed in range(arguments.seeds):
            records.extend(score_random_labels(label_count, seed, arguments.compare))
        for names, group in pd.DataFrame(records).groupby(["name", "setting"], sort=False):
            mean = f"{group.auc.mean():.1f}"
            standard_error = f"{group.auc.sem():.1f}"
            coverage = f"{group.includes_chance.sum()} of {len(group)}"
            print_row(str(label_count), *names, mean, standard_error, coverage)


if __name__ == "__main__":
    main()
