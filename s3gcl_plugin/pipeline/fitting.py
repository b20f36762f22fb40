"""Fitting a model on a user's graph: the encoder, and with labels the stacking ensemble."""

import logging
import math
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from s3gcl_plugin.errors import InputError, format_argument
from s3gcl_plugin.evaluation.targets import Target, build_target
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.config import Overrides
from s3gcl_plugin.pipeline.encoder_training import TrainingSettings, train_encoder
from s3gcl_plugin.pipeline.ensemble.supervised import SupervisedTask, fit_predictor
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.pipeline.settings import Settings, read_settings
from s3gcl_plugin.tables.parsing.edge_weights import to_float32_weights
from s3gcl_plugin.tables.sources.base import UserGraph, get_held_out_mask
from s3gcl_plugin.tensors.threads import limit_threads

log = logging.getLogger(__name__)


def fit_graph(
    user_graph: UserGraph, config: str | Path, overrides: Overrides = (), compare: bool = True
) -> Model:
    """Train S3GCL on `user_graph` and, if it has labels, fit and score a stacking ensemble.

    Args:
        user_graph: The graph. If it has masks, the base learners are fitted on its training
            labels alone, and the meta-learner also on its validation labels.
        config: A config file, or a bundled config's name.
        overrides: Settings that take precedence over those of `config`.
        compare: Whether to score the baselines too.
    """
    settings = read_settings(config, overrides)
    _check_settings(settings)
    with (
        limit_threads(settings.num_threads),
        torch.inference_mode(False),
        torch.autocast("cpu", enabled=False),
    ):
        return _fit_model(user_graph, settings, compare)


def _fit_model(user_graph: UserGraph, settings: Settings, compare: bool) -> Model:
    encoding = user_graph.encoding
    edge_schema = user_graph.edge_schema
    is_structural = encoding is not None and encoding.is_structural
    has_graph_readout = settings.s3gcl.readout == "graph"
    edge_index, weights = user_graph.edges
    edge_weight = None if weights is None else to_float32_weights(weights)
    graph = Graph.from_arrays(user_graph.x, edge_index, edge_weight, user_graph.blocks)
    graph = replace(graph, get_node_ids=user_graph.ids.text.to_pylist)
    _check_edges(graph, needs_edges=is_structural or has_graph_readout)

    readout = settings.s3gcl.build_readout(graph.x.shape[1], graph.num_nodes, has_graph_readout)
    training = TrainingSettings(
        s3gcl=replace(settings.s3gcl, readout="mlp"),  # the same encoder, in less memory
        optim=settings.optim,
        gsr=settings.gsr if settings.transform == "gsr" else None,
        seed=settings.seed,
        device=settings.device,
    )
    if user_graph.y is None:
        encoder = train_encoder(graph, None, training)
        return Model(encoder, readout, encoding=encoding).record_graph(graph, edge_schema)

    max_nodes = settings.probe.max_nodes
    target, train_y, val_y, test_set = _split_labels(user_graph, max_nodes)
    task = SupervisedTask(graph, target, train_y, is_structural, test_set, val_y)
    branch = settings.s3gcl.readout if graph.num_edges else "mlp"
    encoder, ensemble, scores = fit_predictor(task, training, branch, max_nodes, compare)
    scores_json = scores.to_json() if scores else None
    model = Model(encoder, readout, ensemble, target, encoding, scores=scores_json)
    return model.record_graph(graph, edge_schema)


def _check_settings(settings: Settings) -> None:
    if settings.model_type != "s3gcl":
        raise InputError(f"Only model.type s3gcl can be saved, but it is {settings.model_type}.")
    if settings.probe.head != "blend":  # no error, as the saved config of most runs has `linear`
        log.warning(
            f"probe.head {settings.probe.head} has no effect here: `fit` always fits the stacking "
            "ensemble. For a model with the linear probe, run graphgym with dataset.format Files."
        )


def _check_edges(graph: Graph, needs_edges: bool) -> None:
    if graph.num_edges and graph.edge_weight is not None and not graph.edge_weight.any():
        raise InputError("Every edge has the weight 0. Remove the weights, or name other ones.")
    if graph.num_edges:
        return
    if needs_edges:
        raise InputError(
            "This model learns from edges between different nodes, and there are none."
        )
    log.warning(
        "There are no edges between different nodes, so the model learns from the features alone. "
        f"See {format_argument('edges')}."
    )


def _split_labels(
    user_graph: UserGraph, max_test_nodes: int
) -> tuple[Target, Tensor, Tensor, tuple[Tensor, Tensor]]:
    """Return the target, the training and validation labels [N], and the test index and labels.

    Labels under a validation or test mask affect neither the target nor the training labels.
    """
    assert user_graph.y is not None
    y = torch.tensor(user_graph.y)
    classes = user_graph.classes
    full_target = build_target(y, classes)
    held_out_mask = torch.from_numpy(get_held_out_mask(user_graph.masks, len(y)))
    train_y = full_target.mask_labels(y, held_out_mask)
    train_values = train_y[full_target.get_labelled_mask(train_y)].unique()
    if len(train_values) < 2:
        raise InputError("The training nodes need at least two different labels.")

    test_mask = full_target.get_labelled_mask(y) & _get_split_mask(user_graph, "test_mask")
    val_mask = _get_split_mask(user_graph, "val_mask") & ~test_mask
    val_y = full_target.mask_labels(y, ~val_mask)
    test_index = test_mask.nonzero().flatten()
    stride = max(math.ceil(len(test_index) / max_test_nodes), 1)
    test_index = test_index[::stride]
    test_y = y[test_index]

    if classes is not None:  # the model has only the classes that occur in the training labels
        new_indices = y.new_full((len(classes) + 1,), -1)  # the last entry maps -1 to itself
        new_indices[train_values] = torch.arange(len(train_values))
        classes = tuple(classes[index] for index in train_values)
        train_y = new_indices[train_y]
        val_y = new_indices[val_y]
        test_y = new_indices[test_y]
        test_y[test_y < 0] = len(classes)  # a class that the model lacks is always misclassified
    target = build_target(train_y, classes, user_graph.label)
    return target, train_y, val_y, (test_index, test_y)


def _get_split_mask(user_graph: UserGraph, name: str) -> Tensor:
    """Return the mask `name` [N] of the graph's first split, which is all false if it has none."""
    num_nodes = user_graph.x.shape[0]
    if name not in user_graph.masks:
        return torch.zeros(num_nodes, dtype=torch.bool)
    split_masks = torch.tensor(user_graph.masks[name]).reshape(num_nodes, -1)
    return split_masks[:, 0]
