"""Converting the Python arguments that describe a graph to a :class:`~.base.GraphSource`."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.label_arguments import load_labels
from s3gcl_plugin.tables.reading.arrow_objects import (
    is_arrow_column,
    load_argument,
    load_arrow_column,
)
from s3gcl_plugin.tables.reading.batches import TableLike
from s3gcl_plugin.tables.sources.adjacency import (
    has_adjacency_pattern,
    is_adjacency,
    read_adjacency,
)
from s3gcl_plugin.tables.sources.array_source import ArraySource
from s3gcl_plugin.tables.sources.base import GraphSource
from s3gcl_plugin.tables.sources.networkx_graphs import (
    build_edge_frame,
    build_networkx_source,
    is_networkx,
)
from s3gcl_plugin.tables.sources.paths import is_whole_graph, open_graph
from s3gcl_plugin.tables.sources.query_source import QuerySource
from s3gcl_plugin.tables.sources.table_source import TableSource


def to_graph_source(nodes: Any, edges: Any, y: Any, options: TableOptions) -> GraphSource:
    """Return the graph that the arguments of `S3GCLEstimator.fit` describe. Edges are optional.

    `y` is aligned by :func:`~s3gcl_plugin.tables.parsing.label_arguments.align_labels`.
    """
    if isinstance(nodes, str | PathLike):
        nodes = Path(nodes)
    source = _open_source(load_argument(nodes, "nodes"), load_argument(edges, "edges"), options)
    y = load_labels(y)
    if isinstance(source, TableSource):
        return replace(source, y=y, edges_optional=True)
    assert isinstance(source, ArraySource)
    if isinstance(y, Column):
        y = y.cells.to_pylist()
    arrays = source.arrays if y is None else {**source.arrays, "y": y}
    return replace(source, arrays=arrays, edges_optional=True)


def to_query_source(graph: GraphSource, query: Any) -> QuerySource:
    """Return `graph` with a query: ids, a table or a matrix of nodes, or None for all nodes."""
    if query is None:
        return QuerySource(graph, None)
    query = load_arrow_column(query) if is_arrow_column(query) else load_argument(query, "query")
    if isinstance(query, Integral) or (isinstance(query, str) and not Path(query).is_file()):
        query = [query]
    is_path = isinstance(query, str | PathLike)
    if not is_path and getattr(query, "ndim", 1) == 1:
        query = pd.DataFrame({"id": list(query)})
    if isinstance(query, pd.DataFrame) and not len(query):
        raise InputError("The query lists no nodes.")
    source: Any = to_graph_source(query, None, None, graph.options)
    return QuerySource(graph, source if is_path else replace(source, name="the query"))


def find_frame_id_column(source: TableSource, encoding: Encoding, label: str) -> Column | None:
    """Return the id column of the nodes of `source`, for a model with `encoding` and `label`."""
    table = source.cache_nodes()
    id_name = source.find_id_name(table, encoding, label)
    return table[id_name] if id_name else None


def _open_source(nodes: Any, edges: Any, options: TableOptions) -> GraphSource:
    if is_networkx(nodes) or (isinstance(nodes, Path) and is_whole_graph(nodes)):
        if edges is not None:
            raise InputError("A whole graph has its own edges. Omit edges=.")
        if is_networkx(nodes):
            return build_networkx_source(nodes, options)
        return open_graph(nodes, options)
    if isinstance(nodes, pd.DataFrame) and is_adjacency(edges):
        return _open_frame_with_adjacency(nodes, edges, options)
    if isinstance(nodes, Path | pd.DataFrame) or (nodes is None and not is_adjacency(edges)):
        return TableSource(nodes, _to_edge_table(edges, options), options)

    arrays = {name: load_argument(array, name) for name, array in _to_named_arrays(nodes).items()}
    if edges is not None:
        arrays = {name: array for name, array in arrays.items() if not name.startswith("edge")}
        arrays |= _to_edge_arrays(edges, _count_nodes(arrays), options)
    arrays = {name: array for name, array in arrays.items() if array is not None}
    return ArraySource("the graph", arrays, options)


def _open_frame_with_adjacency(
    nodes: pd.DataFrame, adjacency: Any, options: TableOptions
) -> TableSource:
    """Return the graph in which row `i` of `adjacency` belongs to row `i` of `nodes`."""
    (sources, targets), weights = read_adjacency(adjacency, len(nodes))
    source = TableSource(nodes, None, options)
    id_column = find_frame_id_column(source, Encoding("id", ()), options.label)
    if id_column is None:
        raise InputError(f"The nodes have no id column. Give {format_table_option('id')}.")
    ids = id_column.to_text()
    if _is_permuted_range(ids.to_pylist()) or _is_permuted_range(list(map(str, nodes.index))):
        raise InputError(
            "The nodes' ids or index are 0 to N - 1 in another order, so the adjacency's rows "
            "could be those numbers or the frame's rows. Sort the frame, or give pairs of ids."
        )
    edges = pd.DataFrame({"source": ids.take(sources), "target": ids.take(targets)})
    if weights is not None:
        edges["weight"] = weights
    edge_options = replace(options, id=id_column.name, source="", target="", weight="")
    return TableSource(nodes, edges, edge_options)


def _is_permuted_range(ids: list[str]) -> bool:
    row_indices = list(map(str, range(len(ids))))
    return ids != row_indices and set(ids) == set(row_indices)


def _is_pyg_data(value: Any) -> bool:
    """Return whether `value` is a PyG `Data`, without the slow import of PyG."""
    return hasattr(value, "edge_attrs")


def _count_nodes(arrays: Mapping[str, Any]) -> int | None:
    """Return the number of nodes from the features or `num_nodes`, or None without either."""
    for name in ("x", "node_features"):
        features: Any = arrays.get(name)
        shape = np.shape(features)
        if shape:
            return shape[0]
    return arrays.get("num_nodes")


def _to_named_arrays(nodes: Any) -> dict[str, Any]:
    if _is_pyg_data(nodes):
        return nodes.to_dict()
    is_list_or_dataset = isinstance(nodes, list | tuple) or hasattr(nodes, "num_node_features")
    if is_list_or_dataset and len(nodes) and _is_pyg_data(nodes[0]):
        from torch_geometric.data import Batch

        return Batch.from_data_list(list(nodes)).to_dict()  # the disjoint union of the graphs
    if isinstance(nodes, Mapping) and not hasattr(nodes, "shape"):  # a DOK matrix is a dict too
        return dict(nodes)
    return {"x": nodes}


def _to_edge_arrays(edges: Any, num_nodes: int | None, options: TableOptions) -> dict[str, Any]:
    """Convert `edges` to named arrays, for nodes that are the rows of a matrix."""
    if is_adjacency(edges) or has_adjacency_pattern(edges):
        edge_index, weights = read_adjacency(edges, num_nodes)
        return {"edge_index": edge_index, "edge_weight": weights, "num_nodes": edges.shape[0]}
    if isinstance(edges, list):
        return {"edges": edges}
    if not (is_networkx(edges) or isinstance(edges, pd.DataFrame | str | PathLike)):
        return {"edge_index": edges}

    source = TableSource(None, _to_edge_table(edges, options), options)
    edge_index, weights = source.read_row_edges()
    return {"edge_index": edge_index, "edge_weight": weights}


def _to_edge_table(edges: Any, options: TableOptions) -> TableLike | None:
    """Convert `edges` to a table, whose endpoints are node ids."""
    if edges is None or isinstance(edges, pd.DataFrame):
        return edges
    if isinstance(edges, str | PathLike):
        return Path(edges)
    if is_networkx(edges):
        return build_edge_frame(edges, options)
    if is_adjacency(edges):
        raise InputError("With a node file, edges must name ids, which an adjacency matrix can't.")
    if has_adjacency_pattern(edges):
        raise InputError(
            "edges could be a 3 x 3 adjacency or three weighted edges. Give "
            "scipy.sparse.coo_array(edges), or a frame with the columns source, target and weight."
        )
    if isinstance(edges, list) and edges and isinstance(edges[0], Mapping):
        raise InputError(
            "edges is a list of mappings, as scikit-learn's cross-validation makes of a networkx "
            "graph. Give a table of edges, such as networkx.to_pandas_edgelist(graph)."
        )
    if hasattr(edges, "cpu"):  # a tensor
        edges = edges.cpu()
    rows = np.asarray(edges) if hasattr(edges, "shape") else np.array(list(edges), dtype=object)
    has_valid_shape = rows.ndim == 2 and (2 in rows.shape or rows.shape[1] == 3)
    if rows.size and not has_valid_shape:
        raise InputError("With a node table, edges must be a table, or pairs of ids.")
    is_edge_index = len(rows) == 2 and rows.shape[1] != 2
    columns = rows if is_edge_index else rows.T
    return pd.DataFrame(dict(zip(("source", "target", "weight"), columns, strict=False)))
