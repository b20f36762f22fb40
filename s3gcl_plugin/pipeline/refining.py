"""Refining a user's edges with GSR."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from s3gcl_plugin.graph.analysis import edge_homophily
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.gsr.editing import EdgeEdits
from s3gcl_plugin.methods.gsr.refinement import Refinement
from s3gcl_plugin.methods.training.steps import select_labels
from s3gcl_plugin.pipeline.config import Overrides
from s3gcl_plugin.pipeline.settings import read_settings
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.edge_weights import compute_weight_scale, to_float32_weights
from s3gcl_plugin.tables.parsing.edges import STATUSES
from s3gcl_plugin.tables.sources.base import UserGraph, get_held_out_mask
from s3gcl_plugin.tables.sources.python_objects import to_graph_source
from s3gcl_plugin.tensors.threads import limit_threads

logger = logging.getLogger(__name__)


def build_refined_edge_table(
    graph: UserGraph, config: str | Path, overrides: Overrides = ()
) -> pa.Table:
    """Return each edge's `source`, `target`, any `weight`, `status` and `score`.

    The input edges come first, row for row. The added ones follow, the best first, with
    `gsr.added_weight` times the median weight. `config` and `overrides` set `gsr.*`.
    """
    settings = read_settings(config, overrides)
    with limit_threads(settings.num_threads):
        edge_index, weights = graph.edges
        edge_weight = None if weights is None else to_float32_weights(weights)
        data = Graph.from_raw_arrays(graph.x, edge_index, edge_weight, graph.blocks)
        data = data.drop_rare_terms().to(settings.device)
        refinement = Refinement(data, settings.gsr)
        y = _get_selection_labels(graph, settings.device)
        edits = refinement.compute_edits(y)
        if y is not None and graph.classes:
            _log_homophily(refinement.graph.edges, edits, y)
        return _build_edge_table(graph, data.edge_index, refinement, edits)


def _get_selection_labels(graph: UserGraph, device: torch.device) -> Tensor | None:
    """Return the training and validation labels, which select the edit ratios."""
    if graph.y is None:
        return None
    num_nodes = len(graph.ids)
    mask = ~get_held_out_mask(graph.masks, num_nodes)
    if "val_mask" in graph.masks:
        mask |= graph.masks["val_mask"].reshape(num_nodes, -1)[:, 0].astype(bool)
    y = select_labels(torch.tensor(graph.y), torch.from_numpy(mask))
    return y.to(device)


def _log_homophily(edge_index: Tensor, edits: EdgeEdits, y: Tensor) -> None:
    homophily_before = edge_homophily(edge_index, y)
    if math.isnan(homophily_before):
        return
    refined_edge_index, _ = edits.edit_edges(edge_index)
    homophily_after = edge_homophily(refined_edge_index, y)
    added_homophily = edge_homophily(edits.added, y)
    message = (
        "Homophily, the fraction of the edges between labelled nodes that join the same class: "
        f"{homophily_before:.2f} before, {homophily_after:.2f} after."
    )
    if not math.isnan(added_homophily):
        message += f" Of the added ones, {added_homophily:.2f}."
    logger.info(message)


def _build_edge_table(
    graph: UserGraph, edge_index: Tensor, refinement: Refinement, edits: EdgeEdits
) -> pa.Table:
    order = refinement.score_pairs(edits.added).argsort(descending=True, stable=True)
    edits = replace(edits, added=edits.added[:, order])

    pairs, _ = edits.append_edges(edge_index, None)
    weights = _build_weight_column(graph, edits)

    keep_mask = edits.compute_keep_mask(edge_index).cpu().numpy()
    input_status = np.where(keep_mask, STATUSES.index("kept"), STATUSES.index("removed"))
    added_status = np.full(edits.added.size(1), STATUSES.index("added"))
    status = np.concatenate([input_status, added_status])

    source, target = pairs.cpu().numpy()
    columns = {"source": graph.ids.values.take(source), "target": graph.ids.values.take(target)}
    if weights is not None:
        columns["weight"] = weights
    columns["status"] = pa.array(STATUSES).take(status)
    columns["score"] = refinement.score_pairs(pairs).cpu().numpy()
    return pa.table(columns)


def _build_weight_column(graph: UserGraph, edits: EdgeEdits) -> np.ndarray | None:
    """Return the input's own weights followed by the added ones, or None if all would be 1."""
    edge_index, input_weights = graph.edges
    if input_weights is None:
        if edits.added_weight == 1:
            return None
        input_weights = np.ones(edge_index.shape[1])
    added_weight = edits.added_weight * compute_weight_scale(input_weights)
    added_weight = float(f"{added_weight:.7g}")  # it was computed in float32
    return np.append(input_weights, np.full(edits.added.size(1), added_weight))


def refine_edges(
    nodes: Any,
    edges: Any = None,
    *,
    config: str | Path = "gsr_default",
    settings: Mapping[str, Any] | None = None,
    tables: TableOptions | None = None,
) -> pd.DataFrame:
    """Refine the edges of a graph with `GSR <https://arxiv.org/abs/2211.06545>`_.

    Args:
        nodes: The node table or feature matrix, in any form that
            :class:`~s3gcl_plugin.S3GCLEstimator` accepts. Its labels, if it has any, choose how
            many edges to add and to remove, unless `gsr.add_ratio` and `gsr.remove_ratio` are set.
            Without labels, no edge is removed by default.
        edges: The edge table, or `None` if `nodes` is a whole graph.
        config: The name or the path of a config.
        settings: Values that override those of `config`, such as `{"gsr.add_ratio": 0.5}`.
        tables: The options for reading the tables.

    Returns:
        A frame with the input edges in their order, followed by the added edges, the best first.
        Its columns are `source`, `target`, `weight` if the graph is weighted, `status` (`kept`,
        `removed` or `added`), and `score`, from 0 to 1.

    Example:
        >>> import pandas as pd
        >>> from s3gcl_plugin import refine_edges
        >>> nodes = pd.DataFrame({"id": list("abcd"), "size": [1.0, 1.5, 8.0, 9.5]})
        >>> edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
        >>> table = refine_edges(nodes, edges, settings={"gsr.add_ratio": 0.5, "gsr.steps": 2})
        >>> table["status"].tolist()
        ['kept', 'kept', 'added']
    """
    graph = to_graph_source(nodes, edges, None, tables or TableOptions()).read()
    return build_refined_edge_table(graph, config, settings or {}).to_pandas()
