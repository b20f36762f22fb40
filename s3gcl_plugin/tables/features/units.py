"""Checking that new cells of a numeric column are on the scale that a model was fitted on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.parsing.numbers import is_multiplier

_MAX_FRACTION_MAGNITUDE = 2.0


def check_unit(
    column: Column, numbers: np.ndarray, unit: str, magnitude: float, limit: float
) -> None:
    """Raise :class:`InputError` if adding or omitting a unit may have changed the cells' scale.

    A workbook or a Parquet file stores 45% as 0.45, so the two forms are interchangeable, unless
    the values suggest that only the sign was added or omitted.

    Args:
        column: One batch of cells.
        numbers: Their values, in which 45% is 0.45.
        unit: The fitted unit, or ''.
        magnitude: A typical absolute value of the fitted numbers.
        limit: The absolute value above which a number is far outside the fitted range.
    """
    if pa.types.is_duration(column.cells.type) and unit != "s":
        raise InputError(f"{column} holds durations, but the model was fitted on other numbers.")
    # 10 is the geometric mean of the factors 1 and 100.
    threshold = min(10 * magnitude, limit)
    if not unit:
        _check_added_percent(column, numbers, magnitude, threshold)
    elif unit == "%" or is_multiplier(unit):
        _check_omitted_unit(column, numbers, unit, threshold)


def _check_added_percent(
    column: Column, numbers: np.ndarray, magnitude: float, threshold: float
) -> None:
    text = column.cells if column.is_text else column.to_text()  # the former is faster
    has_sign = pc.match_substring(text, "%").fill_null(False).to_numpy(zero_copy_only=False)
    has_sign = has_sign & (numbers != 0)
    if not has_sign.any():
        return
    written_median = 100 * np.median(np.abs(numbers[has_sign]))
    if magnitude > _MAX_FRACTION_MAGNITUDE or written_median <= threshold:
        column.reject_cells(
            has_sign,
            "has the unit '%', which divides it by 100, but the model was fitted on this column "
            "without a unit. Write it as it was in the fitted table.",
        )


def _check_omitted_unit(column: Column, numbers: np.ndarray, unit: str, threshold: float) -> None:
    is_bare = np.abs(numbers) > 0
    if not column.is_numeric:
        has_unit = pc.match_substring(column.to_text(), unit)
        is_bare &= ~has_unit.to_numpy(zero_copy_only=False)
    if not is_bare.any():
        return
    bare_numbers = np.abs(numbers[is_bare])
    is_valid = np.median(bare_numbers) <= threshold
    if unit == "%":
        # Whole numbers alone don't show that they are fractions, but an earlier batch may have.
        formats = column.origin.inferred_formats
        format_key = f"{column.name}\0unit"
        if (bare_numbers != bare_numbers.round()).any():
            formats[format_key] = "fraction"
        is_valid &= format_key in formats
    if not is_valid:
        column.reject_cells(
            is_bare,
            f"lacks the unit '{unit}' that the model was fitted on, and so may be on another "
            "scale. Write it with that unit.",
        )
