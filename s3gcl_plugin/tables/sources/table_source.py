"""A graph as a node table and an edge table."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from s3gcl_plugin.errors import ErrorCollector, InputError, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import is_name_in, is_unnamed
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.features.fitting import fit_encoding
from s3gcl_plugin.tables.limits import check_memory
from s3gcl_plugin.tables.messages import quote_value, quote_values
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.edges import Edges, build_empty_edges
from s3gcl_plugin.tables.parsing.id_column import choose_id_column, find_id_candidates, is_id_name
from s3gcl_plugin.tables.parsing.ids import Ids, check_unique_ids
from s3gcl_plugin.tables.parsing.label_arguments import align_labels
from s3gcl_plugin.tables.reading.batches import TableLike, read_batches
from s3gcl_plugin.tables.sources.base import NodeBatch, UserGraph, build_structural_features
from s3gcl_plugin.tables.sources.edge_table import EdgeTableReader
from s3gcl_plugin.tables.sources.positional_columns import encode_by_position
from s3gcl_plugin.tables.sources.table_labels import find_label_name, read_table_labels
from s3gcl_plugin.tables.table import Table

logger = logging.getLogger(__name__)


@dataclass
class TableSource:
    """The :class:`~.base.GraphSource` of files or data frames.

    Attributes:
        node_table: The nodes. If it is None, `edge_table` supplies them.
        edge_table: The edges as a table or a graph file, or None.
        options: How to read both tables.
        y: Labels from Python, which replace those of the label column.
        edges_optional: Whether :meth:`read` accepts a graph without edges.
        name: The name in messages of a node table that is a data frame.
    """

    node_table: TableLike | None
    edge_table: TableLike | None
    options: TableOptions
    y: Any = None
    edges_optional: bool = False
    name: str = ""

    def __post_init__(self) -> None:
        self._edge_reader = EdgeTableReader(self.edge_table, self.options)
        self._cached_nodes: Table | None = None

    @property
    def has_edges(self) -> bool:
        return self.edge_table is not None

    def read(self) -> UserGraph:
        table = self._load_tables()
        label_name = find_label_name(table, has_y=self.y is not None)
        id_column = self._find_id_column(table, [label_name])
        id_name = "id" if id_column is None else id_column.name
        ids = self._read_ids(table, id_column)
        if label_name and is_name_in(label_name, [id_name]):
            raise InputError(f"{id_column} can't be both the id and the label.")
        logger.info(f"{table.name}: {len(ids):,} nodes, with ids in {quote_value(id_name)}.")

        # These steps are independent enough for their errors to be reported together.
        errors = ErrorCollector()
        edges = build_empty_edges()
        label_names = [label_name]
        if id_column is not None:
            with errors.collect():
                check_unique_ids(id_column)
            with errors.collect():
                if self._edge_reader.has_rows:
                    edges = self._edge_reader.read_training_edges(
                        ids, id_column, allow_empty=self.edges_optional
                    )
        with errors.collect():
            y_column = None if self.y is None else align_labels(self.y, ids, self.node_table)
            labels, label_names = read_table_labels(table, label_name, y_column, ids, id_name)
        with errors.collect():
            encoding, x = fit_encoding(table, id_name, label_names, edges[0])
        errors.raise_if_any()

        if encoding.is_structural:
            check_memory(4 * len(ids) * encoding.width, f"The features of {table.name}")
            x = build_structural_features(ids, edges)
        y, classes = labels
        label = "" if y is None else label_names[0]
        schema = self._edge_reader.schema
        return UserGraph(ids, x, edges, encoding, y, classes, label=label, edge_schema=schema)

    def stream_nodes(
        self, encoding: Encoding | None, width: int, label: str = ""
    ) -> Iterator[NodeBatch]:
        stream = self._encode_nodes(encoding, width, self.options.label or label)
        if self.y is None:
            yield from stream
            return
        batches = list(stream)  # aligning `y` needs all ids
        labels = align_labels(self.y, Ids.join([batch.ids for batch in batches]), self.node_table)
        start = 0
        for batch in batches:
            stop = start + len(batch.ids)
            yield NodeBatch(batch.ids, batch.x, labels[start:stop])
            start = stop

    def read_edges(self, ids: Ids) -> Edges:
        return self._edge_reader.read_edges(ids)

    def read_row_edges(self) -> Edges:
        """Read edges whose nodes are the rows of a feature matrix, instead of `node_table`."""
        return self._edge_reader.read_row_edges()

    def set_edge_schema(self, schema: EdgeSchema) -> None:
        """Read the edges as `schema` says, except where `options` differ. Call it first."""
        self._edge_reader.fitted_schema = schema

    def cache_nodes(self) -> Table:
        """Read the whole node table, and keep it for later calls, as a pipe can't be reread."""
        self._cached_nodes = Table.from_batches(self._read_node_batches())
        return self._cached_nodes

    def find_id_name(self, table: Table, encoding: Encoding, label: str) -> str:
        """Return the name of the id column in new rows for a fitted `encoding`, or ''."""
        if self.node_table is not None and not self.options.id and encoding.id_column in table:
            return table[encoding.id_column].name
        column = self._find_id_column(table, [*encoding.names, label])
        return "" if column is None else column.name

    def find_matrix_columns(self, table: Table, width: int, label: str) -> tuple[str, list[str]]:
        """Return the id column or '', and the feature columns, for a model fitted on a matrix."""
        if label not in table:
            label = find_label_name(table, has_y=self.y is not None)
        non_id_names = [label, *self.options.ignore]
        columns = table.iter_columns(non_id_names)
        names = [column.name for column in columns if not is_unnamed(column.name)]
        if len(names) == width and not any(map(is_id_name, names)):
            non_id_names += names
        elif not table.has_header:
            non_id_names += names[1:]
        id_column = self._find_id_column(table, non_id_names)
        id_name = "" if id_column is None else id_column.name
        return id_name, [name for name in names if name != id_name]

    def _load_tables(self) -> Table:
        """Return the node table, reporting its read errors together with the edge table's."""
        errors = ErrorCollector()
        with errors.collect():
            table = Table.from_batches(self._read_node_batches())
        with errors.collect():
            if not self.edges_optional and not self._edge_reader.has_rows:
                raise self._edge_reader.build_no_edges_error()
        errors.raise_if_any()
        return table

    def _read_ids(self, table: Table, id_column: Column | None) -> Ids:
        if id_column is not None:
            return Ids.from_column(id_column)
        if self.has_edges:
            raise InputError(
                f"{table.name}: no column is named 'id' or has a different value in every row. "
                f"Name the ids with {format_table_option('id')}, or the header's row with "
                f"{format_table_option('node_header')}. "
                f"The columns: {quote_values(table.column_names)}."
            )
        return Ids.from_range(0, len(table))

    def _encode_nodes(
        self, encoding: Encoding | None, width: int, label: str
    ) -> Iterator[NodeBatch]:
        """Yield the encoded batches, and then check that their ids are unique."""
        batches = self._read_node_batches()
        first = next(batches)
        batches = chain([first], batches)
        if encoding is None:
            id_name, feature_names = self.find_matrix_columns(first, width, label)
            encoded_batches = encode_by_position(batches, feature_names, width)
        else:
            encoding.check_columns(first)
            id_name = self.find_id_name(first, encoding, label)
            encoded_batches = encoding.encode_batches(batches)

        id_batches = []
        row_number_batches = []
        start = 0
        for batch, x in encoded_batches:
            stop = start + len(batch)
            ids = Ids.from_column(batch[id_name]) if id_name else Ids.from_range(start, stop)
            id_batches.append(ids.text)
            row_number_batches.append(batch.row_numbers)
            yield NodeBatch(ids, x, batch.get_column(label))
            start = stop
        all_ids = pa.concat_arrays(id_batches)
        check_unique_ids(Column(first.origin, id_name, all_ids, np.concatenate(row_number_batches)))

    def _read_node_batches(self) -> Iterator[Table]:
        if self._cached_nodes is not None:
            return self._cached_nodes.iter_batches()
        if self.node_table is not None:
            return read_batches(self.node_table, "node", self.options, self.name)
        return self._edge_reader.read_node_batches()

    def _find_id_column(self, table: Table, exclude: list[str]) -> Column | None:
        if self.node_table is None:
            return table[self._edge_reader.id_name]
        if self.options.id:
            return table[self.options.id]
        candidates = find_id_candidates(table, [*exclude, *self.options.ignore])
        if len(candidates) > 1 and self.has_edges:
            candidate_ids = pa.concat_arrays([column.to_text() for column in candidates])
            edge_list = self._edge_reader.parse_edge_list(candidate_ids)
            if edge_list is not None:
                return choose_id_column(candidates, edge_list.endpoint_ids)
        if isinstance(self.node_table, pd.DataFrame):
            index_name = self.node_table.index.name
            index_columns = [column for column in candidates if column.name == index_name]
            candidates = index_columns or candidates
        return choose_id_column(candidates, None)
