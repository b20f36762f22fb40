"""Finding the ids in a query table, which is either a list of ids or a node table."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import is_name_in
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.options import NO_HEADER
from s3gcl_plugin.tables.parsing.id_column import is_id_name
from s3gcl_plugin.tables.parsing.ids import find_ids
from s3gcl_plugin.tables.reading.batches import read_batches
from s3gcl_plugin.tables.sources.table_source import TableSource
from s3gcl_plugin.tables.table import Table


def find_query_ids(
    query: TableSource, graph_ids: pa.Array, encoding: Encoding | None, width: int, label: str
) -> tuple[Column | None, bool]:
    """Return the id column of `query`, if any, and whether `query` has the model's features.

    A single column is a list of ids, unless it is named like one of the model's features.
    """
    id_list = _read_id_list(query, graph_ids, encoding)
    if id_list is not None:
        return id_list, False
    table = query.cache_nodes()
    feature_names = encoding.names if encoding else []
    first_name, *other_names = table.column_names
    if not other_names and not is_name_in(first_name, feature_names):
        return table[first_name], False
    label = query.options.label or label
    if encoding is None:
        id_name, _ = query.find_matrix_columns(table, width, label)
        return table.get_column(id_name), len(table.column_names) >= width
    id_name = query.find_id_name(table, encoding, label)
    return table.get_column(id_name), any(name in table for name in feature_names)


def _read_id_list(
    query: TableSource, graph_ids: pa.Array, encoding: Encoding | None
) -> Column | None:
    """Read a single-column file of ids, or return None if `query` is not one.

    The first line is a header if it is a name such as `id`, and is not in `graph_ids`.
    """
    path = query.node_table
    if not isinstance(path, Path) or not path.is_file():
        return None
    options = replace(query.options, node_header=NO_HEADER)
    first_batch = next(read_batches(path, "node", options))
    if len(first_batch.column_names) != 1:
        return None
    (column,) = Table.from_batches(read_batches(path, "node", options)).iter_columns()
    first_cell = column.to_text()[:1]
    name = first_cell[0].as_py() if column.origin.is_delimited else column.name
    if encoding and is_name_in(name, encoding.names):
        return None
    id_names = [options.id, encoding.id_column if encoding else ""]
    has_id_name = is_id_name(name) or is_name_in(name, id_names)
    if column.origin.is_delimited and has_id_name and find_ids(first_cell, graph_ids).null_count:
        return column[1:]
    return column
