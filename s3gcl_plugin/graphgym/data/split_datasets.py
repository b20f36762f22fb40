"""The training, validation and test data sets of a graph or link task."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.link_splits import resample_negative_pairs, split_links
from s3gcl_plugin.datasets.single_graph import SingleGraphDataset
from s3gcl_plugin.datasets.splits import SPLITS, split_graphs
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.structure import compute_structural_features, hash_ids
from s3gcl_plugin.graphgym.data.graphs import (
    append_advice,
    build_transform,
    is_classification,
    list_transform_names,
)
from s3gcl_plugin.graphgym.data.sources import Source

_TABLE_ATTRIBUTES = ("encoding", "blocks", "ids")
_SPLIT_ADVICE = "Check dataset.split."


def build_run_datasets(source: Source, run: int) -> list[Any]:
    """Return a data set for each split of run `run`, after `dataset.transform`."""
    if cfg.dataset.task == "graph":
        with append_advice(_SPLIT_ADVICE):
            datasets = split_graphs(source, cfg.dataset.split, run)
    else:
        datasets = _build_link_datasets(source, run)
    for transform in map(build_transform, list_transform_names()):
        datasets = [[_transform_graph(graph, transform) for graph in split] for split in datasets]
    return datasets


def _transform_graph(graph: Data, transform: Callable[[Data], Data]) -> Data:
    """Hide `known_edge_index` from `transform`, which would edit it as an edge attribute."""
    graph = copy(graph)
    known_edge_index = graph.pop("known_edge_index", None)
    graph = transform(graph)
    graph.known_edge_index = known_edge_index
    return graph


def _build_link_datasets(source: Source, run: int) -> list[Any]:
    graph = source[0]
    if "train_edge_label" in graph:  # a predefined split, with all of its pairs on one graph
        return [source for split in SPLITS if f"{split}_edge_label" in graph]
    if cfg.dataset.task == "edge" or len(source) > 1 or not is_classification():
        raise InputError(
            f"{cfg.dataset.name} has no train_edge_index and train_edge_label. A random split "
            "needs dataset.task link_pred, as a classification on a single graph."
        )
    train_graph, *held_out_graphs = _split_graph_links(graph, run)
    train_transform = None
    if cfg.dataset.resample_negative:
        negative_ratio = cfg.dataset.edge_negative_sampling_ratio
        train_transform = partial(resample_negative_pairs, negative_ratio=negative_ratio)
    train_dataset = SingleGraphDataset(train_graph, train_transform)
    return [train_dataset, *map(SingleGraphDataset, held_out_graphs)]


def _split_graph_links(graph: Data, run: int) -> list[Data]:
    """Return the graph of each split. Run i has split i, whatever its seed."""
    options = cfg.dataset
    # The learned ranker needs edges that the embeddings were not trained on.
    is_disjoint = options.edge_train_mode == "disjoint" or cfg.probe.head == "blend"
    with append_advice(_SPLIT_ADVICE):
        graphs = split_links(
            graph,
            options.split,
            seed=run,
            negative_ratio=options.edge_negative_sampling_ratio,
            disjoint_train_ratio=1 - options.edge_message_ratio if is_disjoint else 0.0,
        )

    shared_attributes = {key: graph[key] for key in _TABLE_ATTRIBUTES if key in graph}
    if "encoding" in graph and graph.encoding.is_structural:
        # `graph.x` was computed from all edges, so it would leak the held-out ones.
        id_hashes = hash_ids(graph.ids.text.to_pylist())
        shared_attributes["x"] = compute_structural_features(id_hashes, graphs[0].edge_index)
    for split_graph in graphs:
        split_graph.update(shared_attributes)
        split_graph.known_edge_index = split_graph.edge_index
    return graphs
