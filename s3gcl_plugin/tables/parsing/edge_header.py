"""Inferring whether the first row of an edge table is a header or an edge."""

import logging
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column_names import is_name_in, parse_column_names
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.messages import quote_values
from s3gcl_plugin.tables.options import NO_HEADER
from s3gcl_plugin.tables.parsing.edge_columns import (
    STANDARD_ENDPOINT_NAMES,
    find_paired_names,
    is_mostly_numeric,
)
from s3gcl_plugin.tables.parsing.numbers import count_unitless_numbers
from s3gcl_plugin.tables.strings import has_common_value, has_match, sample_evenly
from s3gcl_plugin.tables.table import Table

_CHARACTER_RUNS = {"0": r"\d+", "A": r"\p{Lu}+", "a": r"\p{Ll}+"}
_SAMPLE_SIZE = 1000

logger = logging.getLogger(__name__)


def has_endpoint_names(table: Table, fitted: EdgeSchema) -> bool:
    """Return whether the header of `table`, or else its first row, names the endpoint columns."""
    cells = table.column_names if table.has_header else _get_first_row(table)
    options = table.origin.options
    pairs = [*STANDARD_ENDPOINT_NAMES, (options.source, options.target)]
    pairs.append((fitted.source, fitted.target))
    return any(
        source and is_name_in(source, cells) and is_name_in(target, cells)
        for source, target in pairs
    )


def promote_edge_header(table: Table, node_ids: pa.Array | None, fitted: EdgeSchema) -> Table:
    """Use the first row of `table` as its column names, unless that row is an edge.

    Args:
        table: An edge table that was read without a header.
        node_ids: Every string that may be a node's id, or None without a node table.
        fitted: How a model's training edges were read.
    """
    cells = _get_first_row(table)
    row_number = int(table.row_numbers[0])
    body = table.take_rows(slice(1, None))
    if cells[0] and not has_endpoint_names(table, fitted):
        if _is_default_header(cells, body, node_ids):
            logger.info(f"{table.name}: row {row_number} only numbers the columns, and is skipped.")
            return body
        if _is_edge(cells, row_number, body, node_ids):
            return table
        logger.info(
            f"{table.name}: row {row_number} is taken as the header, {quote_values(cells)}."
        )
    names = parse_column_names(table.name, cells)
    return replace(body, cells=body.cells.rename_columns(names))


def _get_first_row(table: Table) -> list[str]:
    first_row = table.take_rows(slice(1))
    return [column.to_text()[0].as_py() for column in first_row.iter_columns()]


def _is_edge(cells: list[str], row_number: int, body: Table, node_ids: pa.Array | None) -> bool:
    """Return whether the first row, `cells`, is an edge like those in `body`."""
    columns = list(body.iter_columns())
    first_endpoints = pa.array(cells[:2])
    endpoints = pa.concat_arrays([column.to_text() for column in columns[:2]])
    sample = sample_evenly(endpoints, _SAMPLE_SIZE)
    has_node_id = has_common_value(first_endpoints, endpoints if node_ids is None else node_ids)
    has_id_pattern = _has_common_pattern(first_endpoints, sample, "0")
    if has_node_id or has_id_pattern or count_unitless_numbers(cells[:2]) == 2:
        return True
    if node_ids is not None or len(cells) < 2:
        return False

    # Without a node table, two strings that occur in no other edge are ambiguous.
    for cell, column in zip(cells, columns, strict=True):
        if is_mostly_numeric(column):
            return count_unitless_numbers([cell]) == 1
    if _has_related_names(cells, sample):
        return False
    has_id_spelling = not len(endpoints) or _has_common_pattern(first_endpoints, sample, "0Aa")
    if body.origin.separator == " ":  # space-delimited edge lists seldom have a header
        if has_id_spelling:
            return True
    elif not has_id_spelling:
        return False
    raise InputError(
        f"{body.name}: row {row_number}, {quote_values(cells)}, could be the header or an edge. "
        f"Give {format_table_option('edge_header', row_number)} if it is the header, or "
        f"{format_table_option('edge_header', NO_HEADER)} if it is an edge."
    )


def _is_default_header(cells: list[str], body: Table, node_ids: pa.Array | None) -> bool:
    """Return whether `cells` are pandas' column names 0, 1, ..., and no id is a single digit."""
    if not len(body) or cells != list(map(str, range(len(cells)))):
        return False
    ids = node_ids
    if ids is None:
        endpoints = list(body.iter_columns())[:2]
        ids = pa.concat_arrays([column.to_dictionary().dictionary for column in endpoints])
    return not has_match(ids, r"^\d(\.0*)?$")


def _has_related_names(cells: list[str], id_sample: pa.Array) -> bool:
    """Return whether `cells` are paired names, or share a prefix that no id has (`cit`ing)."""
    prefix = cells[0][:3]
    if len(prefix) < 3:
        return False
    is_id_prefix = pc.any(pc.starts_with(id_sample, prefix)).as_py()
    if cells[1].startswith(prefix) and not is_id_prefix:
        return True
    return find_paired_names(cells) is not None


def _has_common_pattern(first: pa.Array, second: pa.Array, symbols: str) -> bool:
    """Return whether the arrays share a value, after collapsing runs of similar characters.

    `symbols` selects the runs: `0` for digits, `A` for upper case and `a` for lower case.
    """
    for symbol in symbols:
        first = pc.replace_substring_regex(first, _CHARACTER_RUNS[symbol], symbol)
        second = pc.replace_substring_regex(second, _CHARACTER_RUNS[symbol], symbol)
    return has_common_value(first, second)
