"""Synthetic node and edge tables with a column to predict."""

import numpy as np
import pandas as pd

from s3gcl_plugin import S3GCLEstimator

FAST_SETTINGS = {"optim.max_epoch": 3, "s3gcl.hidden_channels": 16, "s3gcl.out_channels": 8}


def make_fast_estimator(kind=S3GCLEstimator, **arguments):
    """Return an estimator of the class `kind`, with a small encoder and no baselines."""
    defaults = {"settings": FAST_SETTINGS, "compare": False}
    return kind(**(defaults | arguments))


def make_community_tables(y, signal=1.0, shift=0, degree=6, homophily=0.9, seed=0):
    """Return a node table with four numeric columns, and an edge table, for the classes `y`.

    The fraction `homophily` of the edges joins class c to class c + `shift`, and the rest are
    random. `signal` is the offset of a class's mean, in standard deviations.
    """
    rng = np.random.default_rng(seed)
    node_count = len(y)
    class_count = y.max() + 1
    x = rng.normal(size=(node_count, 4)) + signal * np.eye(4)[y % 4]
    ids = np.array([f"node{index:05}" for index in range(node_count)])

    class_members = [np.flatnonzero(y == label) for label in range(class_count)]
    source = rng.integers(node_count, size=degree * node_count // 2)
    target_classes = (y[source] + shift) % class_count
    class_target = np.array([rng.choice(class_members[label]) for label in target_classes])
    follows_class = rng.random(len(source)) < homophily
    target = np.where(follows_class, class_target, rng.permutation(source))

    nodes = pd.DataFrame(x, columns=list("abcd")).assign(id=ids)
    edges = pd.DataFrame({"source": ids[source], "target": ids[target]})
    return nodes, edges


def keep_first_labels(y, count):
    """Return `y` with -1 for all but the first `count` nodes."""
    return np.where(np.arange(len(y)) < count, y, -1)
