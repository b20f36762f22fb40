"""One run's graph: the source with its split, cold-start nodes and transform."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets import splits
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.analysis import edge_homophily
from s3gcl_plugin.graph.operators import simplify_edges
from s3gcl_plugin.graph.selection import encode_pairs
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.registry import REGISTRIES, get_component

logger = logging.getLogger(__name__)


def is_classification() -> bool:
    """Return whether the configured task has classes."""
    return "classification" in cfg.dataset.task_type


@contextmanager
def append_advice(advice: str) -> Iterator[None]:
    """Append `advice`, which names config keys, to an :class:`InputError` of the library."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{error} {advice}") from error


def split_graph(data: Data, run: int) -> Data:
    """Return the graph with the masks of run `run`, or with none if it has no labels."""
    data = copy(data)
    if data.y is not None and not is_classification():
        data.y = data.y.float()  # a negative integer would count as a missing label
    if not splits.get_labelled_mask(data).any():
        return Data(**{key: value for key, value in data if key not in ("y", *splits.MASKS)})
    if is_classification() and data.y.numel() == data.num_nodes:
        data.y = data.y.flatten().nan_to_num(-1).long()

    data = _assign_split(data, run)
    num_splits = max(len(cfg.dataset.split), count_splits(data))
    with append_advice("Label more nodes, or change dataset.split or dataset.split_mode."):
        splits.check_split(data, is_classification(), num_splits)
    if cfg.probe.cold_start:
        return splits.hold_out_cold_start_nodes(data, run)
    return data


def build_run_graph(source: Data, run: int) -> Data:
    """Return :func:`split_graph`, and log where the first run's masks come from."""
    if cfg.dataset.format not in REGISTRIES["format"] and run == 0:
        logger.info(
            "The %s format keeps a graph's own masks. dataset.split only fills in missing ones.",
            cfg.dataset.format,
        )
    elif cfg.dataset.split_mode == "random" and "train_mask" in source and run == 0:
        logger.info("The split is random. For the graph's own, set dataset.split_mode standard.")
    return split_graph(source, run)


def list_transform_names() -> list[str]:
    """Return the steps of `dataset.transform`, which the config holds as comma-separated names."""
    return [name for name in cfg.dataset.transform.split(",") if name != "none"]


def apply_transform(data: Data) -> tuple[Data, dict[str, Any]]:
    """Return the graph after `dataset.transform`, and the statistics of its edits.

    They compare the result with `data`. With several steps, `transform_steps` has those of each.
    """
    names = list_transform_names()
    transforms = [build_transform(name) for name in names]  # validates all before any runs
    graph = data
    steps: list[dict[str, Any]] = []
    for name, transform in zip(names, transforms, strict=True):
        previous_graph = graph
        graph = transform(previous_graph)
        statistics = _compute_edit_statistics(previous_graph, graph)
        if steps:
            statistics |= _count_injected_edges(data, previous_graph, graph)
        logger.info("%s: %s", name, _format_edit_statistics(statistics))
        steps.append(statistics)
    if len(steps) > 1:
        return graph, _compute_edit_statistics(data, graph) | {"transform_steps": steps}
    return graph, steps[0] if steps else {}


def build_transform(name: str) -> Callable[[Data], Data]:
    """Return the transform registered as `name`. A plugin's gets a copy, which it may edit."""
    transform_factory = get_component("transform", name)
    transform = transform_factory()
    if load_plugins().is_third_party("transform", name):
        return lambda graph: transform(graph.clone())
    return transform


def count_splits(graph: Data) -> int:
    """Return 1 for a graph with no masks, 2 for one with no test node, and else 3."""
    if "test_mask" not in graph:
        return 1
    has_test_nodes = splits.concat_node_attribute(graph, "test_mask").any()
    return 3 if has_test_nodes else 2


def set_dimensions(datasets: list[Any]) -> None:
    """Set `cfg.share` from each split's graphs, or from the one graph of a node task."""
    first_graph = datasets[0][0]
    x = first_graph.x
    if x is None and cfg.model.type == "gnn" and not cfg.dataset.node_encoder:
        raise InputError(f"{cfg.dataset.name} has no node features. Add some in a transform.")
    cfg.share.dim_in = 1 if x is None or x.dim() < 2 else x.size(1)

    if cfg.dataset.task == "node":
        cfg.share.num_splits = count_splits(first_graph)
        labels = [] if first_graph.y is None else [splits.concat_node_attribute(first_graph, "y")]
    else:
        cfg.share.num_splits = len(datasets)
        key = "y" if cfg.dataset.task == "graph" else "train_edge_label"
        labels = [graph.get(key) for dataset in datasets for graph in dataset]
    numeric_labels = [label for label in labels if isinstance(label, Tensor | int | float)]
    cfg.share.dim_out = _count_outputs([torch.as_tensor(label) for label in numeric_labels])


def _assign_split(data: Data, run: int) -> Data:
    """Only a registered format obeys `dataset.split_mode`. A stock format keeps its own masks."""
    if cfg.dataset.format in REGISTRIES["format"]:
        if cfg.dataset.split_mode == "random":
            return splits.split_randomly(data, cfg.dataset.split, run)
        has_masks = any(key in data for key in splits.MASKS)
        if cfg.dataset.split_mode == "standard" and not has_masks:
            raise InputError(
                f"{cfg.dataset.name} has no split of its own: set dataset.split_mode random."
            )
    return splits.select_predefined_split(data, cfg.dataset.split, run)


def _count_outputs(labels: list[Tensor]) -> int:
    if labels and labels[0].dim() > 1 and labels[0].size(1) > 1:
        return labels[0].size(1)
    if not labels or not is_classification() or "multilabel" in cfg.dataset.task_type:
        return 1
    all_labels = torch.cat([label.flatten() for label in labels])
    min_label, max_label = all_labels.nan_to_num().aminmax()
    # Only a node task treats -1 as a missing label. Elsewhere it would reach the stock loss.
    if min_label < 0 and cfg.dataset.task != "node" and cfg.model.loss_fun == "cross_entropy":
        raise InputError(
            f"{cfg.dataset.name} has the class {min_label:g}. Number the classes from 0."
        )
    num_classes = int(max_label) + 1
    if cfg.dataset.task_type == "classification_binary" and num_classes > 2:
        raise InputError(
            f"There are {num_classes} classes, so set dataset.task_type classification."
        )
    is_link_task = cfg.dataset.task in ("edge", "link_pred")
    return 1 if is_link_task and num_classes == 2 else num_classes  # a dot product is one logit


def _compute_edit_statistics(before: Data, after: Data) -> dict[str, Any]:
    """Count the undirected edges that were added and removed, and measure the homophily."""
    old_keys, new_keys = _encode_edges(before, after)
    kept_count = int(torch.isin(old_keys, new_keys).sum())
    statistics: dict[str, Any] = {
        "edges_before": len(old_keys),
        "edges_added": len(new_keys) - kept_count,
        "edges_removed": len(old_keys) - kept_count,
    }
    if is_classification() and before.y is not None and before.y.dim() == 1:
        for key, data in (("homophily_before", before), ("homophily_after", after)):
            statistics[key] = edge_homophily(data.edge_index, data.y, data.train_mask)
    return statistics


def _count_injected_edges(original: Data, before: Data, after: Data) -> dict[str, int]:
    """Count the edges of `before` that `original` lacks, and those of them that `after` lacks."""
    original_keys, old_keys, new_keys = _encode_edges(original, before, after)
    injected_keys = old_keys[~torch.isin(old_keys, original_keys)]
    is_removed = ~torch.isin(injected_keys, new_keys)
    return {"edges_injected": len(injected_keys), "edges_injected_removed": int(is_removed.sum())}


def _encode_edges(*graphs: Data) -> list[Tensor]:
    """Return one key for each undirected edge of each graph, without self-loops."""
    num_nodes = max(graph.num_nodes for graph in graphs)
    edge_indices = [simplify_edges(graph.edge_index, None, num_nodes)[0] for graph in graphs]
    return [encode_pairs(edges[:, edges[0] < edges[1]], num_nodes) for edges in edge_indices]


def _format_edit_statistics(statistics: dict[str, Any]) -> str:
    template = "{edges_added:,} edges added and {edges_removed:,} removed, of {edges_before:,}."
    if statistics.get("edges_injected"):
        template += (
            " It removed {edges_injected_removed:,} of the {edges_injected:,} edges that earlier"
            " steps injected."
        )
    if "homophily_before" in statistics:
        template += (
            " Homophily on training labels: {homophily_before:.3f} -> {homophily_after:.3f}."
        )
    return template.format(**statistics)
