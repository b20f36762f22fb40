"""Inferring which columns of an edge table hold the endpoints and the weights."""

import logging
import re
from typing import NamedTuple

import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import is_name_in, is_unnamed, normalize_name, split_name
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.messages import quote_values
from s3gcl_plugin.tables.parsing.edge_checks import check_positional_columns
from s3gcl_plugin.tables.parsing.id_column import is_id_name
from s3gcl_plugin.tables.parsing.ids import find_ids
from s3gcl_plugin.tables.parsing.numbers import count_unitless_numbers
from s3gcl_plugin.tables.strings import has_common_value, has_match
from s3gcl_plugin.tables.table import Table

_ENDPOINT_WORDS = (
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("u", "v"),
    ("source", "destination"),
    ("head", "tail"),
)
_PAIRED_WORDS = (*_ENDPOINT_WORDS, ("start", "end"), ("1", "2"), ("a", "b"))
STANDARD_ENDPOINT_NAMES = [
    (source + suffix, target + suffix)
    for source, target in _ENDPOINT_WORDS
    for suffix in ("", "_id")
]
"""The pairs of column names that always denote endpoints, in order of precedence."""
_WEIGHT_NAMES = ("weight", "weights", "edge_weight")
_POSITIONAL_NAMES = ("column 1", "column 2", "column 3")
_SAMPLE_SIZE = 1000

logger = logging.getLogger(__name__)


class EdgeColumns(NamedTuple):
    """The names of the columns that an edge table is read from.

    Attributes:
        source: The column of the first endpoints.
        target: The column of the second endpoints.
        weight: The column of the weights, or ''.
        is_positional: Whether neither a header nor an option names the endpoints.
    """

    source: str
    target: str
    weight: str
    is_positional: bool


def find_edge_columns(table: Table, node_ids: pa.Array | None, fitted: EdgeSchema) -> EdgeColumns:
    """Return the columns that the options name, or else those of `fitted`, or else infer them.

    Args:
        table: The edge table.
        node_ids: Every string that may be a node's id, or None without a node table.
        fitted: How a model's training edges were read.
    """
    options = table.origin.options
    weight = options.weight
    if not weight and fitted.weight and fitted.weight in table:
        weight = fitted.weight
    weight = weight or _find_weight_name(table)

    endpoint_names = _find_endpoint_names(table, fitted)
    is_positional = endpoint_names is None and _has_positional_names(table)
    source, target = endpoint_names or _infer_endpoint_names(table, node_ids, weight)
    if is_positional and options.edge_format == "auto":
        check_positional_columns(table, source, target)
    if not weight and not table.has_header:
        weight = _find_positional_weight(table, source, target)
    if not options.weight and not _is_fitted_weight(weight, fitted):
        weight = ""
    return EdgeColumns(source, target, weight, is_positional)


def log_unused_columns(table: Table, columns: EdgeColumns, fitted: EdgeSchema) -> None:
    """Log the columns of `table` that are neither endpoints nor weights."""
    unused_names = [
        column.name
        for column in table.iter_columns([columns.source, columns.target, columns.weight])
        if not is_unnamed(column.name) and not column.is_empty
    ]
    if not unused_names:
        return
    message = f"{table.name}: not using {quote_values(unused_names)}."
    if fitted.is_weighted is False:
        message += " The model was fitted without edge weights."
    elif not columns.weight:
        message += f" For edge weights, give {format_table_option('weight')}."
    logger.warning(message)


def find_paired_names(names: list[str]) -> tuple[str, str] | None:
    """Return the only pair of names such as `FromNodeId` and `ToNodeId`, or `gene1` and `gene2`."""
    name_by_words = {tuple(split_name(re.sub(r"(\d+)", r" \1", name))): name for name in names}
    pairs = []
    for first, second in _PAIRED_WORDS:
        for words, name in name_by_words.items():
            counterpart = tuple(second if word == first else word for word in words)
            if first in words and counterpart in name_by_words:
                pairs.append((name, name_by_words[counterpart]))
    return pairs[0] if len(pairs) == 1 else None


def is_mostly_numeric(column: Column) -> bool:
    """Return whether most distinct values in the first rows of `column` are numbers."""
    sample = column[:_SAMPLE_SIZE].to_text().unique().to_pylist()
    return count_unitless_numbers(sample) > len(sample) / 2


def _find_weight_name(table: Table) -> str:
    for name in _WEIGHT_NAMES:
        if name in table and not table[name].is_empty:
            return table[name].name
    return ""


def _find_positional_weight(table: Table, source: str, target: str) -> str:
    """Return the third column, if it follows both endpoints and may hold weights, or else ''."""
    *endpoint_names, weight = _POSITIONAL_NAMES
    follows_endpoints = is_name_in(source, endpoint_names) and is_name_in(target, endpoint_names)
    if follows_endpoints and weight in table and _has_plausible_weights(table[weight]):
        return weight
    return ""


def _is_fitted_weight(name: str, fitted: EdgeSchema) -> bool:
    """Return whether a model may read the column `name` as weights.

    The default weight columns substitute for one another, but not for a column that was named.
    """
    if fitted.is_weighted is None:
        return True
    default_names = ["", *_WEIGHT_NAMES, _POSITIONAL_NAMES[2]]
    return fitted.is_weighted and is_name_in(fitted.weight, [name, *default_names])


def _has_positional_names(table: Table) -> bool:
    """Return whether the columns are only numbered, as `0, 1` or `V1, V2, V3` are."""
    names = [name for name in table.column_names if not is_unnamed(name)]
    if not table.has_header or names[:2] == ["0", "1"]:
        return True
    if len(names) < 3:
        return False
    prefix = names[0][:-1]
    suffixes = [name.removeprefix(prefix) for name in names[:3]]
    return suffixes in (["0", "1", "2"], ["1", "2", "3"])


def _find_endpoint_names(table: Table, fitted: EdgeSchema) -> tuple[str, str] | None:
    """Return the columns that the options or `fitted` name, or that have standard names."""
    options = table.origin.options
    if options.source or options.target:
        is_same = normalize_name(options.source) == normalize_name(options.target)
        if not options.source or not options.target or is_same:
            raise InputError(
                f"Give {_format_endpoint_options()} together, for two different columns."
            )
        return options.source, options.target
    for source, target in [(fitted.source, fitted.target), *STANDARD_ENDPOINT_NAMES]:
        if source and source in table and target in table:
            return source, target
    return None


def _infer_endpoint_names(table: Table, node_ids: pa.Array | None, weight: str) -> tuple[str, str]:
    sample = table.take_rows(slice(_SAMPLE_SIZE))
    columns = [column for column in sample.iter_columns([weight]) if not is_unnamed(column.name)]
    if len(columns) > 2 and (table.has_header or not is_mostly_numeric(columns[2])):
        id_columns = _select_id_columns(table, columns, node_ids)
        if len(id_columns) == 2:
            return id_columns[0].name, id_columns[1].name
        paired_names = find_paired_names(table.column_names)
        if paired_names and not _has_positional_names(table):
            return paired_names
    names = [column.name for column in columns]
    if len(names) == 2 or (len(names) > 2 and _has_positional_names(table)):
        return names[0], names[1]
    raise InputError(
        f"{table.name}: which two columns hold the endpoints of an edge? Name them with "
        f"{_format_endpoint_options()}, or the header's row with "
        f"{format_table_option('edge_header')}. The columns: {quote_values(table.column_names)}."
    )


def _select_id_columns(
    table: Table, columns: list[Column], node_ids: pa.Array | None
) -> list[Column]:
    """Return those of `columns` whose values appear to be node ids."""
    if node_ids is not None:
        return [
            column
            for column in columns
            if find_ids(column.to_text(), node_ids).null_count <= len(column) / 2
        ]
    non_numeric = [column for column in columns if not is_mostly_numeric(column)]
    has_later_ids = any(is_id_name(column.name) for column in columns[2:])
    if [column.name for column in non_numeric] == table.column_names[:2] and not has_later_ids:
        return non_numeric
    # Endpoint columns share values, unlike the relation in `ann likes bob`.
    first_values = columns[0].to_text()
    return [column for column in non_numeric if has_common_value(column.to_text(), first_values)]


def _has_plausible_weights(column: Column) -> bool:
    """Return whether `column` is numeric, and holds neither edge signs nor Unix times."""
    return is_mostly_numeric(column) and not has_match(column.to_text().unique(), r"^-|^\d{9,}$")


def _format_endpoint_options() -> str:
    return f"{format_table_option('source')} and {format_table_option('target')}"
