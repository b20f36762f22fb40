"""Inferring whether a label column holds classes, a regression target or node names."""

import numpy as np
import pyarrow.compute as pc

from s3gcl_plugin.errors import format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.limits import MAX_CATEGORIES
from s3gcl_plugin.tables.parsing.numbers import (
    cast_plain_numbers,
    choose_unit,
    count_units,
    is_currency_or_percent,
    parse_numbers,
)
from s3gcl_plugin.tables.strings import has_match


def is_regression_target(column: Column) -> bool:
    """Return whether `column` has fractions, or integers that seldom repeat or vary smoothly."""
    if _infer_unit(column) is None or has_match(column.to_text(), r"^0\d"):
        return False
    numbers = parse_regression_target(column)
    is_labelled = ~np.isnan(numbers) & (numbers != -1)
    values, counts = np.unique(numbers[is_labelled], return_counts=True)
    if (values != values.round()).any() or len(values) > MAX_CATEGORIES:
        return True
    if len(values) <= 10:
        return False
    has_smooth_histogram = len(values) > 20 and np.diff(counts).var() < counts.var() / 2
    if np.ptp(values) >= 2 * len(values):
        return bool(np.median(counts) < 3 or has_smooth_histogram)
    # The values are nearly consecutive, as class indices are even if few nodes are labelled.
    estimated_class_size = np.median(counts) * len(numbers) / counts.sum()
    if len(values) > 20 and estimated_class_size < 4:
        return True
    # Classes that are numbered by size have a smooth histogram too, with its mode at the start.
    return bool(has_smooth_histogram and counts.argmax() > 1)


def has_high_cardinality(column: Column) -> bool:
    """Return whether `column` has too many distinct values to be classes, as node names do."""
    distinct_count = pc.count_distinct(column.to_nullable_text()).as_py()
    is_unique = distinct_count == len(column) and len(column) > 3
    return is_unique or distinct_count > max(10, len(column) / 2)


def parse_regression_target(column: Column) -> np.ndarray:
    """Return the labels as a new float64 array, with NaN for missing values."""
    unit = _infer_unit(column) or ""
    return parse_numbers(column, unit, format_unlabelled_hint()).copy()


def format_unlabelled_hint() -> str:
    """Return the text to append to the error for an invalid label."""
    return f" If it means 'no label', see {format_table_option('unlabelled')}."


def _infer_unit(column: Column) -> str | None:
    """Return the unit of a numeric column, which may be '', or None if it is not numeric."""
    if cast_plain_numbers(column) is not None:
        return ""
    values = column.to_nullable_text().drop_null().unique()[:MAX_CATEGORIES].to_pylist()
    unit_counts = count_units(values)
    # A few non-numeric values are typos among many numbers, but classes among few.
    min_numeric_fraction = 0.9 if len(values) > 20 else 1
    if unit_counts.total() < min_numeric_fraction * len(values):
        return None
    unit = choose_unit(unit_counts)
    return unit if len(unit_counts) <= 1 or is_currency_or_percent(unit) else None
