"""A graph together with query nodes, which may be in the graph or new to it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import is_unnamed
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.edges import Edges
from s3gcl_plugin.tables.parsing.ids import Ids, find_ids
from s3gcl_plugin.tables.sources.base import GraphSource, NodeBatch, UserGraph
from s3gcl_plugin.tables.sources.query_ids import find_query_ids
from s3gcl_plugin.tables.sources.table_source import TableSource

logger = logging.getLogger(__name__)


@dataclass
class QuerySource:
    """The :class:`~.base.GraphSource` of a graph's nodes, followed by the new nodes of a query.

    A query either lists ids of the graph, or has the model's feature columns. A row of features is
    a new node unless the graph has its id. Rows without ids are numbered from the graph's size.

    Attributes:
        graph: The graph.
        query: The query nodes, or None to query all nodes.
        num_graph_nodes: The number of nodes in `graph`. :meth:`stream_nodes` sets it.
        query_index: The index of each query node among all nodes. :meth:`stream_nodes` sets it.
    """

    graph: GraphSource
    query: GraphSource | None
    num_graph_nodes: int = field(init=False)
    query_index: np.ndarray = field(init=False)

    @property
    def options(self) -> TableOptions:
        return self.graph.options

    @property
    def has_edges(self) -> bool:
        return self.graph.has_edges

    def read(self) -> UserGraph:
        return self.graph.read()

    def read_edges(self, ids: Ids) -> Edges:
        return self.graph.read_edges(ids)

    def stream_nodes(
        self, encoding: Encoding | None, width: int, label: str = ""
    ) -> Iterator[NodeBatch]:
        id_batches = []
        for batch in self.graph.stream_nodes(encoding, width, label):
            id_batches.append(batch.ids.text)
            yield batch
        graph_ids = pa.concat_arrays(id_batches)
        self.num_graph_nodes = len(graph_ids)
        self.query_index = np.arange(len(graph_ids))
        if self.query is None:
            return

        id_column = None
        if isinstance(self.query, TableSource):
            id_column, has_features = find_query_ids(self.query, graph_ids, encoding, width, label)
            if id_column is not None and has_features and _is_default_index(id_column):
                id_column = None
            if id_column is not None:
                index = _locate_query_ids(id_column, graph_ids, allow_new=has_features)
                if (index >= 0).all():
                    _, first_occurrences = np.unique(index, return_index=True)
                    self.query_index = index[np.sort(first_occurrences)]
                    return
        query_batches = self.query.stream_nodes(encoding, width, label)
        yield from self._stream_new_nodes(query_batches, graph_ids, has_ids=id_column is not None)

    def _stream_new_nodes(
        self, batches: Iterator[NodeBatch], graph_ids: pa.Array, has_ids: bool
    ) -> Iterator[NodeBatch]:
        index_batches = []
        num_nodes = len(graph_ids)
        for batch in batches:
            ids = batch.ids if has_ids else Ids.from_range(num_nodes, num_nodes + len(batch.ids))
            index = _find_node_index(ids.text, graph_ids)
            new_rows = np.flatnonzero(index < 0)
            if not has_ids and len(new_rows) < len(ids):
                raise InputError("The query's new nodes need ids. Give it an id column.")
            index[new_rows] = num_nodes + np.arange(len(new_rows))
            index_batches.append(index)
            num_nodes += len(new_rows)
            if len(new_rows):
                yield NodeBatch(ids.take(new_rows), batch.x[new_rows], None)
        self.query_index = np.concatenate(index_batches)


def apply_edge_schema(source: GraphSource, schema: EdgeSchema) -> None:
    """Make `source` read its edges as a model's were read. Arrays have no columns to select."""
    graph = source.graph if isinstance(source, QuerySource) else source
    if isinstance(graph, TableSource):
        graph.set_edge_schema(schema)


def _locate_query_ids(id_column: Column, graph_ids: pa.Array, allow_new: bool) -> np.ndarray:
    """Return each query node's index in `graph_ids`, or -1 for a new node if `allow_new`."""
    if not len(id_column):
        raise InputError(f"{id_column.origin.name} lists no nodes.")
    index = _find_node_index(Ids.from_column(id_column).text, graph_ids)
    if not allow_new:
        reason = "is not a node of the graph. To query a new node, give all its columns."
        id_column.reject_cells(index < 0, reason)
    elif (index >= 0).any():
        logger.info("Where a query's id is in the graph, the graph's own row is used.")
    return index


def _is_default_index(column: Column) -> bool:
    """Return whether `column` is pandas' default index, which could match unrelated node ids."""
    return is_unnamed(column.name) and column.to_text().equals(Ids.from_range(0, len(column)).text)


def _find_node_index(ids: pa.Array, graph_ids: pa.Array) -> np.ndarray:
    return np.array(find_ids(ids, graph_ids).fill_null(-1), np.int64)
