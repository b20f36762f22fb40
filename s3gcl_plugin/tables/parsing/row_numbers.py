"""Detecting a column that only numbers the rows. It leaks the labels of a sorted table."""

import re

import numpy as np
import pyarrow.compute as pc

from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import split_name
from s3gcl_plugin.tables.parsing.numbers import cast_plain_numbers

MIN_ROW_COUNT = 20
"""The number of rows below which a measurement may be a sequence by chance."""

_ROW_NUMBER_NAME = re.compile(r"index|idx|row(num|number|no)?|line|serial|seq|no|nr|level0")
_PREFIXED_INTEGER = re.compile(r"((?:[^\W\d]|#)(?:.*\D)?)\d+")


def parse_serial_numbers(column: Column) -> np.ndarray | None:
    """Return the cells as numbers if they are serial numbers, such as `17` or `row 17`."""
    if len(column) < MIN_ROW_COUNT:
        return None
    head = _parse_prefixed_numbers(column[:MIN_ROW_COUNT])  # most columns fail on a short prefix
    if head is None or not _are_distinct_integers(head):
        return None
    numbers = _parse_prefixed_numbers(column)
    return numbers if numbers is not None and are_serial_numbers(numbers) else None


def are_serial_numbers(numbers: np.ndarray) -> bool:
    """Return whether `numbers` are distinct integers, evenly spaced or half of their range."""
    if len(numbers) < MIN_ROW_COUNT or not _are_distinct_integers(numbers):
        return False
    steps = np.diff(np.sort(numbers.astype(np.float64)))
    return bool(steps.sum() < 2 * len(numbers) or (steps == steps[0]).all())


def are_row_numbers(serial_numbers: np.ndarray, name: str) -> bool:
    """Return whether `serial_numbers` follow the rows, or `name` says that they once did."""
    is_increasing = serial_numbers[1:] > serial_numbers[:-1]
    if is_increasing.all() or not is_increasing.any():
        return True
    return _ROW_NUMBER_NAME.fullmatch("".join(split_name(name))) is not None


def find_row_number_columns(x: np.ndarray, names: list[str]) -> list[int]:
    """Return the indices of the columns of the matrix `x` that only number its rows."""
    head = np.sort(x[:MIN_ROW_COUNT].astype(np.float64), axis=0)
    is_candidate = (head == head.round()).all(0) & (np.diff(head, axis=0) > 0).all(0)
    return [
        index
        for index in np.flatnonzero(is_candidate).tolist()
        if are_serial_numbers(x[:, index]) and are_row_numbers(x[:, index], names[index])
    ]


def _are_distinct_integers(numbers: np.ndarray) -> bool:
    is_integer = np.isfinite(numbers) & (numbers == numbers.round())
    return bool(is_integer.all()) and len(np.unique(numbers)) == len(numbers)


def _parse_prefixed_numbers(column: Column) -> np.ndarray | None:
    numbers = cast_plain_numbers(column)
    if numbers is not None or not column.is_text:
        return numbers
    text = column.to_text()
    match = _PREFIXED_INTEGER.fullmatch(text[0].as_py())
    prefix = match[1] if match else ""
    digits = pc.utf8_slice_codeunits(text, len(prefix))
    is_numbered = pc.and_(pc.starts_with(text, prefix), pc.ascii_is_decimal(digits))
    return digits.cast("float64").to_numpy() if pc.all(is_numbered).as_py() else None
