"""The metrics of baselines that need no training, on a run's split."""

from copy import copy

import torch
from torch import Tensor
from torch_geometric.data import Data

from s3gcl_plugin.evaluation.metrics import compute_classification_metrics
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.graphgym.run.replay import compute_untrained_outputs
from s3gcl_plugin.tensors.sparse import choose_layout

MAX_FEATURES = 4096
"""The most features that are probed at full rank. The probe's cost is cubic in their number."""

REDUCED_RANK = 1024
"""The number of singular vectors onto which a graph with more features is projected."""

_MODEL_TYPES = {"Raw features": "raw", "Smoothed, Â²X": "smoothed"}


def evaluate_baselines(graph: Data) -> dict[str, dict[str, dict[str, float]]]:
    """Return the metrics of each baseline on the `val` and `test` splits.

    Args:
        graph: The result of the latest call of `reload_graph`, which also sets the global config.
    """
    if graph.num_features > MAX_FEATURES:
        graph = _reduce_feature_rank(graph)

    outputs = {"Majority class": _predict_majority_class(graph)}
    for name, model_type in _MODEL_TYPES.items():
        outputs[name] = compute_untrained_outputs(model_type, graph)

    return {
        name: {split: _compute_metrics(logits, y) for split, (logits, y) in split_outputs.items()}
        for name, split_outputs in outputs.items()
    }


def _reduce_feature_rank(graph: Data) -> Data:
    features = choose_layout(graph.x.float())
    basis = compute_singular_vectors(features, REDUCED_RANK)
    graph = copy(graph)
    graph.x = features @ basis
    if "cold_start_graph" in graph:
        graph.cold_start_graph = copy(graph.cold_start_graph)
        graph.cold_start_graph.x = graph.cold_start_graph.x.float() @ basis
    return graph


def _predict_majority_class(graph: Data) -> dict[str, tuple[Tensor, Tensor]]:
    """Return each split's logits, which are the training set's class counts, and its labels."""
    evaluation_graph = graph.get("cold_start_graph", graph)
    class_count = int(evaluation_graph.y.max()) + 1
    logits = graph.y[graph.train_mask].bincount(minlength=class_count).float()

    outputs = {}
    for split in "val", "test":
        y = evaluation_graph.y[evaluation_graph[f"{split}_mask"]]
        if len(y):
            outputs[split] = logits.expand(len(y), -1), y
    return outputs


def _compute_metrics(logits: Tensor, y: Tensor) -> dict[str, float]:
    if logits.size(1) == 1:  # GraphGym represents two classes by one logit
        logits = torch.cat([torch.zeros_like(logits), logits], dim=1)
    return compute_classification_metrics(y, logits)
