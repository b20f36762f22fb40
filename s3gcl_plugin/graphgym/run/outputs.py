"""Writing the predictions and embeddings of a finished run as tables."""

from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.splits import MASKS, SPLITS, concat_node_attribute
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.data.graphs import is_classification
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.run.loaders import build_node_loaders
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.table import choose_batch_row_count
from s3gcl_plugin.tables.writing.files import write_table
from s3gcl_plugin.tables.writing.outputs import (
    build_embedding_table,
    build_numbered_column_table,
    build_prediction_table,
)


def check_outputs(network: Any, graph: Data | None) -> None:
    """Raise :class:`InputError`, before training, if a requested table or metric is unavailable."""
    if cfg.output.embeddings and not isinstance(network, SelfSupervised):
        raise InputError(f"output.embeddings needs a label-free network, not {cfg.model.type}.")
    if cfg.output.embeddings and graph is None:
        raise InputError(
            "output.embeddings needs dataset.task node. Use `s3gcl embed` on the model."
        )
    if cfg.output.predictions and (graph is None or graph.y is None):
        raise InputError("output.predictions needs dataset.task node, and a graph with labels.")
    if isinstance(network, SelfSupervised) and network.is_clustered:
        if graph is None or graph.y is None or not is_classification():
            raise InputError("clustering.enabled needs dataset.task node, and nodes with classes.")
        if cfg.train.mode != "standard":
            raise InputError("clustering.enabled needs train.mode standard.")


@torch.no_grad()
def write_outputs(network: Any, graph: Data, directory: Path) -> None:
    """Write the tables that `output.*` requests, with one row per node, in the input's order."""
    if not (cfg.output.embeddings or cfg.output.predictions):
        return
    input_order = _get_input_order(graph)
    z = network.compute_embeddings() if isinstance(network, SelfSupervised) else None

    if cfg.output.embeddings and z is not None:
        embeddings = z.float().cpu()[input_order].numpy()
        tables = _build_embedding_tables(graph, embeddings)
        write_table(directory / f"embeddings.{cfg.output.format}", tables)

    if cfg.output.predictions:
        outputs = _predict_all_nodes(network, graph) if z is None else network.compute_outputs(z)
        outputs = outputs.float().cpu().reshape(len(outputs), -1)
        table = _build_output_table(graph, outputs[input_order])
        masks = [concat_node_attribute(graph, key)[input_order].numpy() for key in MASKS]
        split_names = np.select(masks, SPLITS, default="")
        table = table.append_column("split", pa.array(split_names.tolist()))
        write_table(directory / f"predictions.{cfg.output.format}", [table])


def _get_input_order(graph: Data) -> Tensor | slice:
    """Return the index that restores the input's node order, which a cold-start split changes."""
    if "cold_start_graph" not in graph:
        return slice(None)
    return concat_node_attribute(graph, "original_index").argsort()


def _get_node_ids(graph: Data, node_count: int) -> Ids:
    """Return the graph's own node ids, or else the node indices."""
    ids = graph.get("ids")
    if isinstance(ids, Ids) and len(ids) == node_count:
        return ids
    return Ids.from_range(0, node_count)


def _build_embedding_tables(graph: Data, embeddings: np.ndarray) -> Iterator[pa.Table]:
    """Yield the embedding table in chunks of rows."""
    node_count, channel_count = embeddings.shape
    ids = _get_node_ids(graph, node_count)
    chunk_size = choose_batch_row_count(channel_count)
    for start in range(0, node_count, chunk_size):
        rows = slice(start, start + chunk_size)
        yield build_embedding_table(ids[rows], embeddings[rows])


def _build_output_table(graph: Data, outputs: Tensor) -> pa.Table:
    """Return the prediction table for `outputs`, which are logits or regression values."""
    ids = _get_node_ids(graph, len(outputs))
    has_multiple_targets = graph.y.numel() > graph.num_nodes
    if has_multiple_targets and is_classification():
        return build_numbered_column_table(ids, "p", outputs.sigmoid().numpy())
    if has_multiple_targets:
        return build_numbered_column_table(ids, "prediction", outputs.numpy())
    if not is_classification():
        return build_prediction_table(ids, None, outputs.numpy())

    if outputs.size(1) == 1:  # GraphGym uses one logit for two classes
        outputs = torch.cat([torch.zeros_like(outputs), outputs], dim=1)
    probabilities = outputs.softmax(dim=1).numpy()
    class_count = probabilities.shape[1]
    classes = list(graph.get("classes") or range(class_count))[:class_count]
    table = build_prediction_table(ids, classes, probabilities)
    if len(classes) > 2:
        return table
    is_positive = probabilities[:, 1] > cfg.model.thresh
    predictions = pa.array(classes).take(is_positive.astype(int))
    return table.set_column(1, "prediction", predictions)


def _predict_all_nodes(network: Any, graph: Data) -> Tensor:
    """Run a supervised network on a copy of `graph` in which every node is a test node."""
    test_graph = copy(graph)
    test_graph.test_mask = torch.ones_like(graph.test_mask)
    test_loader = build_node_loaders(test_graph, network, Ranks())[-1]

    node_indices = []
    batch_outputs = []
    for batch in test_loader:
        node_index = batch.get("n_id", torch.arange(graph.num_nodes)).cpu()
        node_indices.append(node_index[batch.test_mask.cpu()])
        pred = network(batch.to(cfg.device))[0]
        batch_outputs.append(pred.cpu())

    outputs = torch.cat(batch_outputs)
    if len(outputs) != graph.num_nodes:
        raise InputError(
            f"model.type {cfg.model.type} does not return one prediction per node of test_mask."
        )
    return outputs[torch.cat(node_indices).argsort()]
