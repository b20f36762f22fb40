"""A real table with a column to predict, split as docs/predictions.md describes.

A task's directory has `nodes.csv.gz`, `edges.csv.gz` and `task.json`. The last names the `id` and
`label` columns and the label's `kind` (`class` or `number`), and lists the `text` and `numbers`
columns. Only the baselines receive those lists.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import metrics


def split_nodes(node_count, label_rate, seed):
    """Return the masks of the labelled nodes, the transductive test nodes and the held-out nodes.

    The held-out nodes are absent in training. They are inductive test nodes when they are scored
    with their edges, and cold-start test nodes when they are scored without them.
    """
    rank = np.random.default_rng(seed).permutation(node_count).argsort()
    is_labelled = rank < int(label_rate * node_count)
    is_held_out = rank >= int(0.8 * node_count)
    is_transductive = (rank >= int(0.6 * node_count)) & ~is_held_out
    return is_labelled, is_transductive, is_held_out


def build_adjacency(endpoints, node_count):
    """Return the symmetric binary adjacency matrix of `endpoints` [E, 2], without self-loops."""
    source, target = endpoints[endpoints[:, 0] != endpoints[:, 1]].T
    matrix = sparse.csr_array((np.ones(len(source)), (source, target)), (node_count, node_count))
    return (matrix + matrix.T).sign()


class TableTask:
    """The tables in `directory`, with the masks of `split_nodes`."""

    def __init__(self, directory, label_rate, seed):
        description = json.loads(Path(directory, "task.json").read_text())
        self.id_column = description["id"]
        self.label_column = description["label"]
        self.text_columns = description["text"]
        self.numeric_columns = description["numbers"]
        self.is_regression = description["kind"] == "number"
        self.has_features = bool(self.text_columns or self.numeric_columns)

        self.nodes = pd.read_csv(Path(directory, "nodes.csv.gz"), keep_default_na=False)
        self.edges = pd.read_csv(Path(directory, "edges.csv.gz"))
        self.node_count = len(self.nodes)
        labels = self.nodes[self.label_column]
        class_index, self.classes = pd.factorize(labels.astype(str), sort=True)
        self.y = labels.to_numpy() if self.is_regression else class_index

        masks = split_nodes(self.node_count, label_rate, seed)
        self.is_labelled, self.is_transductive, self.is_held_out = masks
        index_by_id = pd.Series(np.arange(self.node_count), index=self.nodes[self.id_column])
        self.endpoints = np.column_stack([index_by_id[self.edges[name]] for name in self.edges])
        self.is_training_edge = ~self.is_held_out[self.endpoints].any(axis=1)

    def compute_score(self, outputs, rows):
        """Return the R², ROC AUC or accuracy of `outputs` for the nodes `rows`, in percent."""
        if self.is_regression:
            return 100 * metrics.r2_score(self.y[rows], outputs)
        if len(self.classes) == 2:
            return 100 * metrics.roc_auc_score(self.y[rows], outputs[:, 1])
        return 100 * metrics.accuracy_score(self.y[rows], outputs.argmax(axis=1))
