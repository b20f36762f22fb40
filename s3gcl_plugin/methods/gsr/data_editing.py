"""Applying edge edits to a PyG `Data`, or to each graph of a `Batch`."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.methods.gsr.editing import ENCODER_BIAS, ENCODER_WEIGHT, EdgeEdits

# PyG detects edge attributes by their length, so it may take these for some.
_EXCLUDED_SUFFIXES = ("edge_index", "edge_label", "edge_label_index", ENCODER_WEIGHT, ENCODER_BIAS)


def edit_data(data: Data, compute_edits: Callable[[Data], EdgeEdits]) -> Data:
    """Return `data` after the edits that `compute_edits` gives for each of its graphs.

    Attributes of `data` are reassigned, and no tensor is modified in place. The attributes of the
    kept edges are kept, and those of the added edges are zero. In a `Batch`, a graph with no edge
    between two different nodes is returned unchanged.
    """
    if "adj_t" in data:
        raise InputError("data.adj_t would keep the old edges. Apply ToSparseTensor afterwards.")
    if not isinstance(data, Batch):
        edits = compute_edits(data)
        _apply_edits(data, edits, _list_edge_attributes(data))
        return data

    graphs = data.to_data_list()
    _check_batch(data, graphs)
    # In a small graph, any attribute may have as many rows as there are edges.
    keys = [key for key in _list_edge_attributes(data) if key in graphs[0]]
    for graph in graphs:
        if _has_edges(graph):
            _apply_edits(graph, compute_edits(graph), keys)
    return _collate_graphs(graphs, data)


def _apply_edits(data: Data, edits: EdgeEdits, keys: Iterable[str]) -> None:
    keep_mask = edits.compute_keep_mask(data.edge_index)
    added_count = 2 * edits.added.size(1)
    for key in keys:
        dim = data.__cat_dim__(key, data[key])
        rows = data[key].movedim(dim, 0)
        kept_rows = rows[keep_mask.to(rows.device)]
        added_rows = rows.new_zeros(added_count, *rows.shape[1:])
        data[key] = torch.cat([kept_rows, added_rows]).movedim(0, dim)
    data.edge_index, data.edge_weight = edits.edit_edges(data.edge_index, data.edge_weight)


def _list_edge_attributes(data: Data) -> list[str]:
    """Return the keys of the edge attributes, other than `edge_index` and `edge_weight`."""
    keys = [key for key in data.edge_attrs() if not key.endswith(_EXCLUDED_SUFFIXES)]
    for key in keys:
        if not isinstance(data[key], Tensor):
            raise InputError(f"Edge attributes can be only tensors: convert or remove `{key}`.")
    return [key for key in keys if key != "edge_weight"]


def _has_edges(graph: Data) -> bool:
    if graph.edge_index is None:
        return False
    source, target = graph.edge_index
    return bool((source != target).any())


def _check_batch(batch: Batch, graphs: list[Data]) -> None:
    """Reject edges and edge attributes that `to_data_list` cannot assign to their graphs."""
    edge_count = sum(graph.num_edges for graph in graphs)
    edge_keys = [key for key in batch.edge_attrs() if "edge" in key]
    # `follow_batch` adds a key with this suffix for each attribute that it follows.
    has_new_attribute = any(key.removesuffix("_batch") not in graphs[0] for key in edge_keys)
    if edge_count != batch.num_edges or has_new_attribute:
        raise InputError(
            "The edges or edge attributes of this Batch were changed after it was collated. "
            "Change each graph, and then call Batch.from_data_list."
        )


def _collate_graphs(graphs: list[Data], original: Batch) -> Batch:
    """Return a batch of `graphs`, with the attributes that only `original` has."""
    if any(graph.edge_weight is not None for graph in graphs):
        for graph in graphs:
            if graph.edge_weight is None:
                graph.edge_weight = graph.edge_index.new_ones(graph.num_edges, dtype=torch.float32)
    followed_keys = [key for key, _ in graphs[0] if f"{key}_batch" in original]
    batch = Batch.from_data_list(graphs, follow_batch=followed_keys)
    for key, value in original:
        if key not in batch:
            batch[key] = value
    return batch
