"""Running a model on a user's nodes: in batches, or on the whole graph if it reads edges."""

import logging
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.errors import InputError, format_argument, format_table_option
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.structure import compute_structural_features
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.progress import progress_logger
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.matrix import Matrix
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.edge_weights import to_float32_weights
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.parsing.labels import UNKNOWN_CLASS, match_labels
from s3gcl_plugin.tables.sources.base import GraphSource, NodeBatch
from s3gcl_plugin.tables.sources.query_source import apply_edge_schema
from s3gcl_plugin.tables.table import choose_batch_row_count
from s3gcl_plugin.tensors.precision import autocast
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix
from s3gcl_plugin.tensors.threads import map_on_threads

log = logging.getLogger(__name__)

Batches = Iterator[tuple[Ids, np.ndarray]]
"""Batches of node ids, each with a matrix that has one row per id."""
LabelMaskFunction = Callable[[Ids], Tensor | None]
"""A function from all node ids to the mask of the nodes whose labels must not be read."""


def stream_embeddings(model: Model, source: GraphSource, precision: str = "fp32") -> Batches:
    """Yield batches of nodes with their embeddings [rows, D], in the order of `source`."""
    if model.needs_edges:
        _require_edges(model, source)

    def apply_readout(node_inputs: NodeInputs) -> Tensor:
        assert node_inputs.z is not None
        return model.readout(node_inputs.z, node_inputs.graph)

    required = {"z", "graph"} if model.readout.needs_graph else {"z"}
    for ids, z in _map_node_inputs(apply_readout, model, source, required, precision):
        yield from _split_outputs(ids, z)


def stream_predictions(
    model: Model,
    source: GraphSource,
    precision: str = "fp32",
    get_hidden_mask: LabelMaskFunction | None = None,
) -> Batches:
    """Yield batches of nodes with their probabilities [rows, classes], or values [rows, 1]."""
    head, _ = model.get_fitted_head()
    if head.needs_edges or model.is_structural:
        _require_edges(model, source)

    def predict_nodes(node_inputs: NodeInputs) -> tuple[Tensor, str]:
        return model.predict(node_inputs), _describe_used_inputs(model, source, node_inputs)

    required = head.get_required_inputs(source.has_edges)
    for ids, result in _map_node_inputs(
        predict_nodes, model, source, required, precision, get_hidden_mask
    ):
        predictions, description = result
        yield from _split_outputs(ids, predictions)
    log.info(description)


def read_whole_graph(
    model: Model,
    source: GraphSource,
    required: Collection[str],
    get_hidden_mask: LabelMaskFunction | None = None,
) -> tuple[Ids, NodeInputs]:
    """Return all node ids and their graph, with `x` and `y` if those are in `required`.

    The edges have weights only if `graph` is in `required` too.
    """
    batches = list(_stream_node_batches(model, source))
    ids = Ids.join([batch.ids for batch in batches])
    y = _read_labels(model, source, batches) if "y" in required else None
    hidden_mask = get_hidden_mask(ids) if get_hidden_mask else None
    if y is not None:
        y = _filter_labels(model, y, hidden_mask)

    edge_index, weights = source.read_edges(ids)
    edge_weight = None
    if "graph" in required and edge_index.size:
        edge_weight = _select_weights(model, weights, source.options)
    x: Features = torch.empty(len(ids), 0)
    graph = Graph(x, torch.from_numpy(edge_index), edge_weight, get_node_ids=ids.text.to_pylist)
    if "x" in required:
        if model.is_structural:
            x = compute_structural_features(graph.id_hashes, graph.symmetric_edge_index)
        else:
            x = _convert_matrix(_concatenate_rows([batch.x for batch in batches]))
        blocks = model.encoding.blocks if model.encoding else ()
        graph = graph.with_features(x, blocks)
    return ids, NodeInputs(graph, None, y)


def parse_labels(column: Column, target: Target, options: TableOptions) -> Tensor:
    """Return the labels in `column` as class indices or regression values of `target`."""
    return torch.tensor(match_labels(column, target.classes, options))


def _require_edges(model: Model, source: GraphSource) -> None:
    if source.has_edges:
        return
    reason = "structural features" if model.is_structural else "the graph readout"
    raise InputError(
        f"This model has {reason}, so it needs edges. "
        f"Give the whole graph, with {format_argument('edges')}."
    )


def _select_weights(
    model: Model, weights: np.ndarray | None, options: TableOptions
) -> Tensor | None:
    """Return `weights` in float32, unless the model was fitted without any and none are named."""
    schema = model.edge_schema
    if weights is None:
        if schema.is_weighted:
            column = f" in the column {schema.weight!r}" if schema.weight else ""
            raise InputError(
                f"This model was fitted with edge weights{column}, which these edges lack. Add "
                f"them, or name another column with {format_table_option('weight')}."
            )
        return None
    if schema.is_weighted is False and not options.weight:
        if weights.min() < weights.max():
            log.warning(
                "The model was fitted without edge weights, so these are not used. To use them, "
                f"fit again, or give {format_table_option('weight', 'edge_weight')}."
            )
        return None
    return torch.from_numpy(to_float32_weights(weights))


def _map_node_inputs[T](
    function: Callable[[NodeInputs], T],
    model: Model,
    source: GraphSource,
    required: set[str],
    precision: str,
    get_hidden_mask: LabelMaskFunction | None = None,
) -> Iterator[tuple[Ids, T]]:
    """Yield node ids with `function` of their inputs, of which those in `required` are set."""

    def embed_and_apply(node_inputs: NodeInputs) -> T:
        if "z" in required:
            x = node_inputs.graph.x
            with autocast(x.device, precision):
                z = model.encoder.embed(model.select_encoder_features(x))
            node_inputs = replace(node_inputs, z=z)
        with autocast(node_inputs.graph.x.device, "fp32"):
            return function(node_inputs)

    def process_batch(batch: NodeBatch) -> tuple[Ids, T]:
        graph = Graph.from_features(_convert_matrix(batch.x))
        return batch.ids, embed_and_apply(NodeInputs(graph))

    if "graph" not in required and not model.is_structural:
        yield from map_on_threads(process_batch, _stream_node_batches(model, source))
        return

    source_inputs = required | {"x"} if "z" in required else required
    ids, node_inputs = read_whole_graph(model, source, source_inputs, get_hidden_mask)
    is_fitted_graph = _check_edge_overlap(model, node_inputs)
    yield ids, embed_and_apply(replace(node_inputs, is_fitted_graph=is_fitted_graph))


def _read_labels(model: Model, source: GraphSource, batches: list[NodeBatch]) -> Tensor | None:
    """Return the labels of all `batches`, or `None` if they have no label column."""
    columns = [batch.labels for batch in batches if batch.labels is not None]
    if not columns or model.target is None:
        return None
    y = torch.cat([parse_labels(column, model.target, source.options) for column in columns])
    unknown_count = int((y == UNKNOWN_CLASS).sum()) if model.classes else 0
    if unknown_count:
        log.warning(
            f"{columns[0]}: {unknown_count:,} labels are none of the model's classes, and are not "
            f"used. To learn those classes, fit again. If they mean 'no label', see "
            f"{format_table_option('unlabelled')}."
        )
    return y


def _filter_labels(model: Model, y: Tensor, hidden_mask: Tensor | None) -> Tensor | None:
    """Return `y` without the labels in `hidden_mask`, or `None` if the rest are not usable."""
    head, target = model.get_fitted_head()
    if hidden_mask is not None:
        y = target.mask_labels(y, hidden_mask)
    if not target.get_labelled_mask(y).any():
        return None
    if head.has_label_shift(y, target):
        log.warning(
            "The distribution of the input labels differs from that of the training labels, and "
            "would bias the predictions, so they are not used. Include the training labels, or "
            "fit again."
        )
        return None
    return y


def _check_edge_overlap(model: Model, node_inputs: NodeInputs) -> bool:
    """Return whether the graph has most of the training edges, and warn or raise if not."""
    graph = node_inputs.graph
    if not graph.degree.any() and not model.needs_edges:
        return True  # every node is predicted as a cold-start node
    overlap = model.detect_partial_overlap(graph)
    if overlap is None:
        return True
    cause = (
        f"This graph has about {overlap:.0%} of the edges that the model was fitted on, so it is a "
        "subgraph of the training graph, or a different graph."
    )
    advice = "Give the whole graph under the same ids, with any new nodes added to it."
    if model.is_structural and node_inputs.y is None:
        raise InputError(f"{cause} The model's features are positions in that graph. {advice}")
    log.warning(f"{cause} Expect worse results than `fit` reported. {advice}")
    return False


def _describe_used_inputs(model: Model, source: GraphSource, node_inputs: NodeInputs) -> str:
    """Return the log message that says which inputs a prediction is based on."""
    head, target = model.get_fitted_head()
    head_inputs = head.get_required_inputs(has_edges=True)
    graph = node_inputs.graph
    if not graph.num_edges:
        message = "Used only the node features."
        if source.has_edges and "graph" not in head_inputs:
            message += " This model reads no edges."
        return message

    connected_count = int(graph.degree.count_nonzero())
    message = f"Used the edges of {connected_count:,} nodes"
    if node_inputs.y is not None:
        label_count = int(target.get_labelled_mask(node_inputs.y).sum())
        message += f", and {label_count:,} known labels (never a node's own)"
    elif "y" in head_inputs:
        column_name = target.name or "label"
        message += f". No labels were used: a column {column_name!r} of known ones helps"
    isolated_count = graph.num_nodes - connected_count
    if isolated_count and not head.needs_edges:
        message += f". Used only the features of the isolated nodes ({isolated_count:,})"
    return f"{message}."


def _convert_matrix(x: Matrix) -> Features:
    return torch.from_numpy(x) if isinstance(x, np.ndarray) else SparseMatrix.from_scipy(x)


def _concatenate_rows(matrices: list[Matrix]) -> Matrix:
    if isinstance(matrices[0], np.ndarray):
        return np.concatenate(matrices)
    from scipy.sparse import vstack  # slow to import, and dense features don't need it

    return vstack(matrices, "csr")


def _split_outputs(ids: Ids, outputs: Tensor) -> Batches:
    batch_size = 4 * choose_batch_row_count(outputs.size(1))
    for start in range(0, len(ids), batch_size):
        rows = slice(start, start + batch_size)
        yield ids[rows], outputs[rows].numpy()


def _stream_node_batches(model: Model, source: GraphSource) -> Iterator[NodeBatch]:
    apply_edge_schema(source, model.edge_schema)
    label_column = model.target.name if model.target else ""
    node_count = 0
    for batch in source.stream_nodes(model.encoding, model.in_channels, label_column):
        yield batch
        node_count += len(batch.ids)
        progress_logger.info(f"Read {node_count:,} nodes.")
