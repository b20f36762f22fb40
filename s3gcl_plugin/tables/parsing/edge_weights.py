"""Parsing edge weights in float64, and converting them to float32 with their ratios intact."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.parsing.numbers import parse_numbers
from s3gcl_plugin.tables.table import Table

_MAX_RATIO = 1e12  # its square and the inverse of that fit float32
_DICTIONARY = r"""^\{(\}|['"].*\})$"""


def parse_weights(column: Column) -> np.ndarray:
    """Return the cells as float64, rejecting missing and negative values."""
    weights = parse_numbers(column)
    column.reject_cells(~(weights >= 0), "must be a non-negative number.")
    return np.array(weights, np.float64)


def compute_weight_scale(weights: np.ndarray) -> float:
    """Return a divisor that brings `weights` into the range of float32. It is usually 1."""
    median = _compute_positive_median(weights)
    return 1.0 if 1 / _MAX_RATIO <= median <= _MAX_RATIO else median


def to_float32_weights(weights: np.ndarray) -> np.ndarray:
    """Return `weights` divided by :func:`compute_weight_scale`. A positive one stays positive."""
    with np.errstate(over="ignore", under="ignore"):
        scaled = weights / compute_weight_scale(weights)
    clipped = scaled.clip(_MAX_RATIO**-2, _MAX_RATIO**2)
    return np.where(weights > 0, clipped, 0).astype(np.float32)


def expand_weight_attribute(table: Table, name: str) -> Table:
    """Replace a last column of networkx attributes, such as `{'weight': 2}`, by the key `name`.

    An edge without the key has the weight 1, unless no edge has it.
    """
    column = table[table.column_names[-1]]
    if len(table.column_names) < 3 or name in table or not _has_dictionaries(column):
        return table
    text = column.to_text()
    pattern = rf"""['"]{re.escape(name)}['"]: ?(?:np\.\w+\()?['"]?(?P<value>[^,}})'"]+)"""
    values = pc.struct_field(pc.extract_regex(text, pattern), "value")
    cells = pa.table(table.cells).drop_columns(column.name)
    if values.null_count < len(values):
        return replace(table, cells=cells.append_column(name, values.fill_null("1")))
    is_empty = pc.all(pc.equal(text, "{}")).as_py()
    return replace(table, cells=cells) if is_empty else table


def _has_dictionaries(column: Column) -> bool:
    if not column.is_text or not len(column):
        return False
    parts = column[:1], column  # most columns fail on the first row
    return all(
        pc.all(pc.match_substring_regex(part.to_text(), _DICTIONARY)).as_py() for part in parts
    )


def _compute_positive_median(weights: np.ndarray) -> float:
    positive_weights = weights[weights > 0]
    if not len(positive_weights):
        return 1.0
    return float(np.quantile(positive_weights, 0.5, method="lower"))
