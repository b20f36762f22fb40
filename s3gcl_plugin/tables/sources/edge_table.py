"""An edge table that is read and parsed at most once, on demand."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_argument, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.options import NO_HEADER, TableOptions
from s3gcl_plugin.tables.parsing.edge_matrices import parse_edge_index, parse_matrix
from s3gcl_plugin.tables.parsing.edges import (
    EdgeList,
    Edges,
    build_empty_edges,
    choose_node_types,
    log_edge_summary,
)
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.reading.batches import TableLike, read_batches
from s3gcl_plugin.tables.sources.declared_graph import (
    GRAPH_FORMAT_BY_SUFFIX,
    DeclaredGraph,
    split_file_name,
)
from s3gcl_plugin.tables.table import Table

logger = logging.getLogger(__name__)


class EdgeTableReader:
    """Reads the edges of a :class:`~.table_source.TableSource`.

    Args:
        source: The edge table or graph file, or None if there is none.
        options: How to read it.

    Attributes:
        fitted_schema: How a model's training edges were read. Set it before reading.
    """

    def __init__(self, source: TableLike | None, options: TableOptions) -> None:
        self._source = source
        self._options = options
        self._name = str(source) if isinstance(source, Path) else "the edge table"
        self._edge_list: EdgeList | None = None
        self._has_read_nodes = False
        self.fitted_schema: EdgeSchema | None = None

    @property
    def schema(self) -> EdgeSchema:
        """How the edges were read."""
        return EdgeSchema() if self._edge_list is None else self._edge_list.schema

    @property
    def id_name(self) -> str:
        """The name of the id column in :meth:`read_node_batches`."""
        return "id" if self._declared_graph is None else self._declared_graph.id_name

    @property
    def has_rows(self) -> bool:
        """Whether the table exists and has a row, which may be only its header."""
        return self._table is not None

    def parse_edge_list(self, node_ids: pa.Array | None) -> EdgeList | None:
        """Return the edge list, or None if there are no edges.

        Args:
            node_ids: Every string that may be a node's id, or None without a node table. Only the
                first call uses it, to infer the header and the endpoint columns.
        """
        if self._edge_list is None and self._table is not None:
            self._edge_list = EdgeList.from_table(self._table, node_ids, self.fitted_schema)
        return self._edge_list or None

    def read_node_batches(self) -> Iterator[Table]:
        """Return the nodes that the input declares, or else the endpoints of its edges."""
        self._has_read_nodes = True
        if self._declared_graph is not None:
            return read_batches(self._declared_graph.nodes, "node", self._options, self._name)
        edge_list = self.parse_edge_list(None)
        if edge_list is None:
            raise self.build_no_edges_error()
        return edge_list.build_node_table().iter_batches()

    def read_edges(self, ids: Ids) -> Edges:
        """Return the edges between `ids`. The table must exist, but may be empty."""
        if self._source is None:
            raise self.build_no_edges_error()
        edge_list = self.parse_edge_list(ids.text)
        if edge_list is None:
            return build_empty_edges()
        graph = self._declared_graph
        if graph is None or not graph.is_numbered or self._has_read_nodes:
            return edge_list.to_edges(ids)
        first_number = int(graph.nodes[graph.id_name].iloc[0])
        row_ids = Ids.from_range(first_number, first_number + len(graph.nodes))
        row_index, weights = edge_list.to_edges(row_ids)
        return graph.locate_rows(self._name, ids)[row_index], weights

    def read_row_edges(self) -> Edges:
        """Return the edges between the rows of a feature matrix, which the endpoints index."""
        nodes = Table.from_batches(self.read_node_batches())
        ids = Ids.from_column(nodes[self.id_name])
        id_index, weights = self.read_edges(ids)
        if self._declared_graph is not None and self._declared_graph.is_numbered:
            return id_index, weights
        if not all(map(str.isdecimal, ids.text.to_pylist())):
            raise InputError("With a matrix of features, the edges' endpoints must be row indices.")
        return ids.text.cast(pa.int64()).to_numpy()[id_index], weights

    def read_training_edges(self, ids: Ids, id_column: Column, allow_empty: bool) -> Edges:
        """Return :meth:`read_edges`, and log a summary and any isolated nodes.

        Args:
            ids: The nodes.
            id_column: The column of `ids`, for messages.
            allow_empty: Whether the table may list no edges. If it lists some, one must match.
        """
        edges = self.read_edges(ids)
        edge_index, _ = edges
        if not edge_index.size and (self._edge_list or not allow_empty):
            raise InputError(f"{self._name} has no edges between the ids of {id_column}.")
        log_edge_summary(self._name, edges, len(ids))
        # An isolated node may be a row of totals, or a sign of an incomplete edge table.
        degrees = np.bincount(edge_index.ravel(), minlength=len(ids))
        isolated_index = np.flatnonzero(degrees == 0)
        if len(isolated_index):
            last_cell = id_column.format_cell(int(isolated_index[-1]))
            logger.warning(
                f"Nodes without edges are kept: {len(isolated_index):,}. "
                f"The last is at {last_cell}."
            )
        return edges

    def build_no_edges_error(self) -> InputError:
        """Return the error for a missing or empty edge table."""
        if self._source is not None:
            return InputError(f"{self._name} has no edges.")
        return InputError(
            f"A node table needs an edge table with it. Give {format_argument('edges')}."
        )

    @cached_property
    def _format(self) -> str:
        if self._options.edge_format != "auto" or not isinstance(self._source, Path):
            return self._options.edge_format
        _, suffix = split_file_name(self._source)
        return GRAPH_FORMAT_BY_SUFFIX.get(suffix, "auto")

    @cached_property
    def _declared_graph(self) -> DeclaredGraph | None:
        node_types = choose_node_types(self._options, self.fitted_schema)
        if self._source is not None and self._format == "matrix":
            matrix = parse_matrix(self._read_cells())
            return DeclaredGraph.from_matrix(self._name, matrix, node_types)
        if isinstance(self._source, Path) and self._format in GRAPH_FORMAT_BY_SUFFIX.values():
            # Imported lazily, as networkx and SciPy are slow to import.
            from s3gcl_plugin.tables.sources.graph_files import read_graph_file

            fitted_weight = self.fitted_schema.weight if self.fitted_schema else ""
            options = replace(self._options, weight=self._options.weight or fitted_weight)
            return read_graph_file(self._source, self._format, options, node_types)
        if self._source is not None and self._format in GRAPH_FORMAT_BY_SUFFIX.values():
            option = format_table_option("edge_format", self._format)
            raise InputError(f"{option} describes a file, but {self._name} is not a path.")
        return None

    @cached_property
    def _table(self) -> Table | None:
        """The edges, with one in each row."""
        if self._source is None:
            return None
        if self._declared_graph is not None:
            edges = self._declared_graph.edges
        elif self._format == "index":
            edges = parse_edge_index(self._read_cells())
        else:
            return self._read_table(self._source, self._options)
        return self._read_table(edges, replace(self._options, source="", target=""))

    def _read_cells(self) -> Table:
        """Read all rows of the input, with any header as the first."""
        assert self._source is not None
        first_row_number = self._options.first_edge_row or self._options.edge_header or None
        options = replace(self._options, edge_header=NO_HEADER, first_edge_row=first_row_number)
        table = self._read_table(self._source, options)
        if table is None:
            raise self.build_no_edges_error()
        return table

    def _read_table(self, source: TableLike, options: TableOptions) -> Table | None:
        batches = read_batches(source, "edge", options, self._name)
        first = next(batches, None)
        return None if first is None else Table.from_batches(chain([first], batches))
