"""Four untuned baselines on a task of `table_task.py`. Prints their scores as JSON.

    python tests/benchmarks/peers.py TASK_DIR LABEL_RATE SPLIT

They are gradient boosting, a linear model, label propagation and GraphSAGE. Each trained one
selects a single hyperparameter on a fifth of the labels.
"""

import argparse
import json
import warnings
from copy import deepcopy

import lightgbm
import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, normalize
from table_task import TableTask, build_adjacency
from torch_geometric.nn import GraphSAGE


class Baselines:
    """Fits each baseline to the labelled nodes of `task`."""

    def __init__(self, task):
        self.task = task
        self.y = task.y
        self.labelled_index = np.flatnonzero(task.is_labelled)
        self.train_index, self.val_index = train_test_split(
            self.labelled_index, test_size=0.2, random_state=0
        )
        self.out_channels = 1 if task.is_regression else len(task.classes)

    def predict(self, model, x):
        """Return the targets [N], or the probabilities [N, classes] of all the task's classes."""
        if self.task.is_regression:
            return model.predict(x)
        return model.predict_proba(x) @ np.eye(self.out_channels)[model.classes_]

    def fit_trees(self, x):
        model_class = lightgbm.LGBMRegressor if self.task.is_regression else lightgbm.LGBMClassifier
        model = model_class(
            n_estimators=500,
            learning_rate=0.05,
            num_leaves=15,
            max_bin=63,
            colsample_bytree=0.5,
            reg_lambda=5,
            verbose=-1,
        )
        val_index = self.val_index
        if not self.task.is_regression:  # LightGBM rejects a class that it was not trained on
            val_index = val_index[np.isin(self.y[val_index], self.y[self.train_index])]
        model.fit(
            x[self.train_index],
            self.y[self.train_index],
            eval_set=(x[val_index], self.y[val_index]),
            callbacks=[lightgbm.early_stopping(30, verbose=False)],
        )
        model.set_params(n_estimators=model.best_iteration_)
        return model.fit(x[self.labelled_index], self.y[self.labelled_index])

    def fit_linear_model(self, x):
        def compute_validation_score(model):
            model.fit(x[self.train_index], self.y[self.train_index])
            return self.task.compute_score(self.predict(model, x[self.val_index]), self.val_index)

        model_class = Ridge if self.task.is_regression else LogisticRegression
        models = [model_class(alpha=1 / inverse_penalty) for inverse_penalty in (0.3, 3, 30)]
        best_model = max(models, key=compute_validation_score)
        return best_model.fit(x[self.labelled_index], self.y[self.labelled_index])

    def propagate_labels(self, adjacency):
        if self.task.is_regression:  # the second column propagates the normalising weight
            targets = np.column_stack([self.y, np.ones(len(self.y))])
        else:
            targets = np.eye(self.out_channels)[self.y]
        initial_state = targets * self.task.is_labelled[:, None]
        sqrt_degree = np.maximum(adjacency.sum(axis=1), 1)[:, None] ** 0.5

        state = initial_state
        for _ in range(30):
            state = 0.85 * (adjacency @ (state / sqrt_degree)) / sqrt_degree + 0.15 * initial_state
        state += 1e-12 * initial_state.mean(axis=0)  # an unreachable node gets the prior
        if self.task.is_regression:
            return state[:, 0] / state[:, 1]
        return normalize(state, "l1")

    def fit_graphsage(self, x, adjacency):
        """Return a function from features and an adjacency to the best epoch's outputs."""
        torch.manual_seed(0)
        network = GraphSAGE(x.shape[1], 128, 2, self.out_channels, dropout=0.3, jk="last")
        optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
        y = torch.tensor(self.y[self.train_index])
        inputs = to_tensors(x, adjacency)

        def compute_outputs(inputs):
            outputs = network(*inputs)
            return outputs[:, 0] + y.mean() if self.task.is_regression else outputs.log_softmax(1)

        @torch.no_grad()
        def predict_nodes(inputs):
            network.eval()
            return compute_outputs(inputs).numpy()

        best_score = -np.inf
        best_state = None
        for epoch in range(1, 151):
            network.train()
            outputs = compute_outputs(inputs)[self.train_index]
            loss = (
                F.mse_loss(outputs, y.float())
                if self.task.is_regression
                else F.nll_loss(outputs, y)
            )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if epoch % 5 == 0:
                score = self.task.compute_score(
                    predict_nodes(inputs)[self.val_index], self.val_index
                )
                if score > best_score:
                    best_score = score
                    best_state = deepcopy(network.state_dict())
        network.load_state_dict(best_state)
        return lambda x, adjacency: predict_nodes(to_tensors(x, adjacency))


def to_tensors(x, adjacency):
    matrix = torch.sparse_csr_tensor(
        adjacency.indptr, adjacency.indices, adjacency.data, adjacency.shape
    )
    return torch.tensor(x).float(), matrix


def encode_numeric_columns(task):
    """Return the standardised inverse hyperbolic sines of the numeric columns."""
    values = np.arcsinh(task.nodes[task.numeric_columns].to_numpy(float))
    if not task.numeric_columns:
        return values
    return StandardScaler().fit(values[~task.is_held_out]).transform(values)


def encode_text_column(task):
    """Return the tf-idf matrix of the first text column, and its 128 leading components."""
    if not task.text_columns:
        return sparse.csr_array((task.node_count, 0)), np.empty((task.node_count, 0))
    text = task.nodes[task.text_columns[0]]
    vectorizer = TfidfVectorizer(min_df=2, sublinear_tf=True)
    if text.str.count(" ").mean() <= 7:  # short texts have too few words
        vectorizer.set_params(analyzer="char_wb", ngram_range=(2, 5))
    tfidf = vectorizer.fit(text[~task.is_held_out]).transform(text)
    svd = TruncatedSVD(128, n_iter=2, random_state=0).fit(tfidf[~task.is_held_out])
    return tfidf, svd.transform(tfidf)


def build_graph_features(numeric, text_components, adjacency):
    """Return each node's features, and those together with aggregates over its neighbourhood."""
    log_degree = np.log1p(adjacency.sum(axis=1)) - 2
    scalars = np.column_stack([numeric, log_degree])
    features = np.hstack([scalars, text_components])

    mean_operator = normalize(adjacency, "l1")
    one_hop_mean = mean_operator @ features
    aggregates = [one_hop_mean, mean_operator @ one_hop_mean]
    neighbor_scalars = torch.tensor(scalars[adjacency.indices])
    offsets = torch.tensor(adjacency.indptr)
    for reduction in "max", "min":
        extremes = torch.segment_reduce(neighbor_scalars, reduction, offsets=offsets)
        aggregates.append(extremes.nan_to_num(nan=0, posinf=0, neginf=0))
    return features, np.hstack([features, *aggregates])


def evaluate_baselines(task):
    """Return the score of each baseline, by input regime."""
    baselines = Baselines(task)
    numeric = encode_numeric_columns(task)
    tfidf, text_components = encode_text_column(task)

    def append_to_tfidf(x):
        return sparse.hstack([tfidf, x], "csr") if task.text_columns else x

    def compute_scores(outputs, rows):
        return {name: task.compute_score(values[rows], rows) for name, values in outputs.items()}

    scores = {}
    regimes = {
        "transductive": (task.endpoints[task.is_training_edge], task.is_transductive),
        "inductive": (task.endpoints, task.is_held_out),
    }
    for regime, (endpoints, test_mask) in regimes.items():
        adjacency = build_adjacency(endpoints, task.node_count).astype(np.float32)
        features, aggregated = build_graph_features(numeric, text_components, adjacency)
        linear_features = append_to_tfidf(aggregated)
        if regime == "transductive":  # the inductive regime reuses these models
            trees = baselines.fit_trees(aggregated)
            linear_model = baselines.fit_linear_model(linear_features)
            predict_with_graphsage = baselines.fit_graphsage(features, adjacency)
        outputs = {
            "trees": baselines.predict(trees, aggregated),
            "linear": baselines.predict(linear_model, linear_features),
            "propagation": baselines.propagate_labels(adjacency),
            "GraphSAGE": predict_with_graphsage(features, adjacency),
        }
        scores[regime] = compute_scores(outputs, test_mask)

    if task.has_features:
        tree_features = np.hstack([numeric, text_components])
        linear_features = append_to_tfidf(0.3 * numeric)
        trees = baselines.fit_trees(tree_features)
        linear_model = baselines.fit_linear_model(linear_features)
        outputs = {
            "trees": baselines.predict(trees, tree_features),
            "linear": baselines.predict(linear_model, linear_features),
        }
        scores["cold-start"] = compute_scores(outputs, task.is_held_out)
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task_dir")
    parser.add_argument("label_rate", type=float)
    parser.add_argument("split", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    task = TableTask(arguments.task_dir, arguments.label_rate, arguments.split)
    print(json.dumps(evaluate_baselines(task)))


if __name__ == "__main__":
    main()
