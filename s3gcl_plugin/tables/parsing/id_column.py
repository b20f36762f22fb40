"""Inferring which column of a node table holds the ids."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import is_name_in, is_unnamed, split_name
from s3gcl_plugin.tables.messages import quote_values
from s3gcl_plugin.tables.parsing.ids import find_ids
from s3gcl_plugin.tables.strings import has_match
from s3gcl_plugin.tables.table import Table

_STANDARD_ID_NAMES = ("id", "node", "node_id", "nodeid")
_FRACTION = r"^[+-]?\d*[.,]\d*[1-9]\d*([eE][+-]?\d+)?$"


def is_id_name(name: str) -> bool:
    """Return whether a column name denotes ids, as `node`, `crm_id` and `userId` do."""
    return split_name(name)[-1] in ("id", "node", "nodeid", "uuid", "guid")


def is_secondary_id(column: Column) -> bool:
    """Return whether `column` is named like an id, and nearly all its values are distinct."""
    if not is_id_name(column.name) or column.is_list:
        return False
    values = column.to_nullable_text().drop_null()
    return len(values.unique()) > 0.95 * len(values) and not has_match(values, _FRACTION)


def find_id_candidates(table: Table, exclude: Iterable[str]) -> list[Column]:
    """Return the columns that could hold the ids, except those named in `exclude`."""
    columns = table.iter_columns(exclude)
    return [column for column in columns if is_id_name(column.name) or _has_valid_ids(column)]


def choose_id_column(candidates: list[Column], endpoint_ids: pa.Array | None) -> Column | None:
    """Return the candidate that contains the edges' endpoints, or None without candidates.

    A column that is named like an id takes precedence if it matches nearly as well. Its errors are
    then reported, even if a column of row numbers matches the endpoints by chance.

    Args:
        candidates: The result of :func:`find_id_candidates`.
        endpoint_ids: The distinct endpoints, or None if there are no edges.
    """
    if not candidates:
        return None
    coverage = {column.name: _compute_coverage(column, endpoint_ids) for column in candidates}
    max_coverage = max(coverage.values())
    columns = [column for column in candidates if coverage[column.name] >= max_coverage / 2]
    columns = _filter_if_any(
        columns, lambda column: _has_standard_name(column) or _has_valid_ids(column)
    )
    columns = _filter_if_any(columns, lambda column: is_id_name(column.name))
    if endpoint_ids is None or max_coverage == 0:  # only the names can decide
        columns = _filter_if_any(
            columns, lambda column: _has_standard_name(column) or is_unnamed(column.name)
        )
        if endpoint_ids is not None:
            return columns[0]
    else:
        columns = _filter_if_any(columns, lambda column: coverage[column.name] == 1)
        min_coverage = 0.8 * max(coverage[column.name] for column in columns)
        columns = _filter_if_any(columns, lambda column: coverage[column.name] > min_coverage)

    first, *others = columns
    if any(not other.to_text().equals(first.to_text()) for other in others):
        names = quote_values([column.name for column in columns])
        raise InputError(
            f"{first.origin.name}: {names} could each be the node id. "
            f"Choose with {format_table_option('id')}."
        )
    return first


def _compute_coverage(column: Column, endpoint_ids: pa.Array | None) -> float:
    """Return the fraction of `endpoint_ids` that `column` contains."""
    if endpoint_ids is None:
        return 1.0
    unmatched_count = find_ids(endpoint_ids, column.to_text()).null_count
    return 1 - unmatched_count / len(endpoint_ids)


def _filter_if_any(columns: list[Column], predicate: Callable[[Column], bool]) -> list[Column]:
    """Return the columns that satisfy `predicate`, or all columns if none does."""
    return list(filter(predicate, columns)) or columns


def _has_standard_name(column: Column) -> bool:
    return is_name_in(column.name, _STANDARD_ID_NAMES)


def _has_valid_ids(column: Column) -> bool:
    """Return whether the values are unique, and none is blank or a fraction."""
    if pa.types.is_nested(column.cells.type) or pa.types.is_binary(column.cells.type):
        return False
    for part in (column[:64], column):  # most columns fail on a short prefix
        text = part.to_text()
        if len(text.unique()) < len(text) or has_match(text, f"^$|{_FRACTION}"):
            return False
    return True
