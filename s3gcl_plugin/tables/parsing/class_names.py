"""Selecting which labels are classes, and converting them to typed values."""

import re

import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import MISSING_MARKERS, Column
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.numbers import count_unitless_numbers
from s3gcl_plugin.tables.parsing.spelling import normalize_spelling

Classes = tuple[str | int | float | bool, ...]
"""The user's label for each class, in the order of `numpy.unique`."""

_AMBIGUOUS_LABELS = {*MISSING_MARKERS, "-1", "unknown", "unlabeled", "unlabelled", "missing"}
_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")
_FLOAT = re.compile(r"[+-]?(0|[1-9]\d{0,14})(\.\d+)?(e[+-]?\d+)?")


def select_class_names(column: Column, values: list[str], options: TableOptions) -> list[str]:
    """Return the `values` that are classes, rejecting one that might mean "no label"."""
    ambiguous_labels = _AMBIGUOUS_LABELS - set(map(normalize_spelling, options.keep_label))
    ambiguous = {value for value in values if normalize_spelling(value) in ambiguous_labels}
    names = [value for value in values if value not in ambiguous]
    normalized_names = list(map(normalize_spelling, names))
    is_boolean = set(normalized_names) == {"true", "false"}
    is_numeric = is_boolean or count_unitless_numbers(names) == len(names)
    has_negative_class = is_numeric and any(name.startswith("-") for name in names)

    for value in sorted(ambiguous - {""}):
        normalized = normalize_spelling(value)
        if normalized != "-1":
            if not (is_numeric and normalized in MISSING_MARKERS):
                reject_ambiguous_label(column, value, options)
        elif normalized_names in (["1"], ["+1"]):  # binary labels -1 and 1
            names.append(value)
        elif not column.origin.is_array:
            if not has_negative_class:
                reject_ambiguous_label(column, value, options)
            names.append(value)
    return names


def reject_ambiguous_label(column: Column, value: str, options: TableOptions) -> None:
    """Raise :class:`InputError` for a `value` that might mean "no label", unless it is kept."""
    if value not in options.keep_label:
        raise InputError(
            f"{column}: {quote_value(value)} could be a label, or mean that a node has none. Give "
            f"{format_table_option('unlabelled', [value])} if it means none, or "
            f"{format_table_option('keep_label', [value])} if it is a label."
        )


def convert_class_names(names: list[str], column: Column) -> Classes:
    """Convert `names` to booleans or numbers if that is lossless. `007` and `1.10` stay strings."""
    if pa.types.is_boolean(column.cells.type):
        return tuple(name == "true" for name in names)
    if column.is_numeric or column.origin.is_delimited:
        normalized_names = list(map(normalize_spelling, names))
        if all(map(_INTEGER.fullmatch, normalized_names)):
            return tuple(map(int, normalized_names))
        values = list(map(parse_class_value, names))
        round_tripped = [normalize_spelling(str(value)) for value in values]
        if all(isinstance(value, float) for value in values) and round_tripped == normalized_names:
            return tuple(values)
    return tuple(names)


def parse_class_value(name: str) -> str | float:
    """Return the value of a class name, so that `0.50` equals `0.5`, and `True` equals `1`."""
    name = normalize_spelling(name)
    if _FLOAT.fullmatch(name):
        return float(name)
    return {"true": 1.0, "false": 0.0}.get(name, name)
