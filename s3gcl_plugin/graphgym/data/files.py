"""A user's own graph as a PyG `Data`."""

import logging
from pathlib import Path

import torch
from torch_geometric.data import Data

from s3gcl_plugin.tables.matrix import densify_common_features
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.edge_weights import to_float32_weights
from s3gcl_plugin.tables.sources.base import UserGraph
from s3gcl_plugin.tables.sources.paths import open_graph

logger = logging.getLogger(__name__)


def load_files(path: Path, options: TableOptions | None = None) -> Data:
    """Read a whole graph, in any form that :func:`open_graph` accepts."""
    source = open_graph(path, options or TableOptions())
    return to_data(source.read())


def to_data(graph: UserGraph) -> Data:
    """Return `graph` as tensors, with its `encoding` and `classes`.

    `x` is dense and lacks the rare terms of text. `blocks` describes its columns.
    """
    if graph.encoding is not None and graph.encoding.is_structural:
        logger.warning(
            "The nodes have no features, so they get structural ones. "
            "New nodes will then need edges: pass them together with the whole graph."
        )
    edge_index, weights = graph.edges
    edge_weight = None if weights is None else to_float32_weights(weights)
    x = densify_common_features(graph.x, graph.blocks)
    blocks = tuple(block for block in graph.blocks if block.kind != "rare")
    arrays = {"x": x, "edge_index": edge_index, "edge_weight": edge_weight, "y": graph.y}
    tensors = {
        name: torch.from_numpy(array)
        for name, array in (arrays | graph.masks).items()
        if array is not None
    }
    return Data(
        **tensors,
        encoding=graph.encoding,
        classes=graph.classes,
        label_name=graph.label,
        ids=graph.ids,
        schema=graph.edge_schema,  # PyG takes a name with `edge` for an attribute of each edge
        blocks=blocks,
    )
