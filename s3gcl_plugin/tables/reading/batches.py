"""Reading any table in batches: a text file, a workbook, Parquet or a data frame."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Origin
from s3gcl_plugin.tables.options import Role, TableOptions
from s3gcl_plugin.tables.parsing.numbers import parse_numbers
from s3gcl_plugin.tables.reading.delimited import read_text_file
from s3gcl_plugin.tables.reading.frames import convert_record_batches, to_record_batch
from s3gcl_plugin.tables.reading.parquet import PARQUET_SUFFIXES, read_parquet
from s3gcl_plugin.tables.reading.workbooks import WORKBOOK_SUFFIXES, read_workbook
from s3gcl_plugin.tables.table import Table

type TableLike = Path | pd.DataFrame
"""The path of a table's file or Parquet directory, or a data frame."""

_UNSUPPORTED_SUFFIXES = {
    *(".zip", ".xz", ".7z"),
    *(".json", ".jsonl", ".feather", ".arrow", ".pkl", ".npy"),
}
_TOTALS_LABEL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)
_TOTALS_TOLERANCE = 0.01  # relative, as the displayed numbers may be rounded

logger = logging.getLogger(__name__)


def read_batches(
    source: TableLike, role: Role, options: TableOptions, frame_name: str = ""
) -> Iterator[Table]:
    """Yield the non-blank rows of a table in batches.

    Args:
        source: The table.
        role: Whether it lists nodes or edges. A node table must not be empty.
        options: How to read it.
        frame_name: The name of a data frame in messages.
    """
    name = str(source) if isinstance(source, Path) else frame_name or f"the {role} table"
    is_empty = True
    raw_batches = _read_by_format(source, role, Origin(name, options))
    batches = filter(len, map(_drop_blank_rows, raw_batches))
    for batch in _drop_totals_row(batches):
        is_empty = False
        yield from batch.iter_batches()
    if is_empty and role == "node":
        raise InputError(f"{name} has no rows.")


def _read_by_format(source: TableLike, role: Role, origin: Origin) -> Iterator[Table]:
    if not isinstance(source, Path):
        return convert_record_batches([to_record_batch(source)], origin)
    suffix = source.suffix.lower()
    if source.is_dir() or suffix in PARQUET_SUFFIXES:
        return read_parquet(source, origin)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(source, role, origin.options)
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{source} can't be read as a table. Extract it, or save CSV or Parquet.")
    return read_text_file(source, role, origin.options)


def _drop_blank_rows(batch: Table) -> Table:
    blank_index = np.arange(len(batch))
    for column in batch.iter_columns():
        cells = column.cells if len(blank_index) == len(batch) else column.cells.take(blank_index)
        if column.is_text:
            is_blank = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True)
        else:
            is_blank = cells.is_null()
        blank_index = blank_index[is_blank.to_numpy(zero_copy_only=False)]
        if not len(blank_index):
            return batch
    return batch.take_rows(np.delete(np.arange(len(batch)), blank_index))


def _drop_totals_row(batches: Iterator[Table]) -> Iterator[Table]:
    """Drop the last row of a text table if it starts with `Total` and has some column's sum."""
    is_first = True
    batch = next(batches, None)
    while batch is not None:
        if not _ends_with_totals_label(batch):
            yield batch
            batch = next(batches, None)
        else:
            next_batch = next(batches, None)
            if next_batch is None and _ends_with_column_sum(batch, has_all_rows=is_first):
                location = batch[batch.column_names[0]].format_cell(len(batch) - 1)
                logger.warning(f"{location} starts a row of totals, which is dropped.")
                batch = batch.take_rows(slice(-1))
            yield batch
            batch = next_batch
        is_first = False


def _ends_with_totals_label(batch: Table) -> bool:
    if not batch.origin.is_delimited or len(batch) <= 2:
        return False
    last_cell = batch[batch.column_names[0]][-1:]
    return _TOTALS_LABEL.fullmatch(last_cell.to_text()[0].as_py()) is not None


def _ends_with_column_sum(batch: Table, has_all_rows: bool) -> bool:
    """Return whether some column ends with its sum, or without `has_all_rows` at least its sum."""
    for column in batch.iter_columns():
        with suppress(InputError):
            numbers = parse_numbers(column if batch.has_header else column[1:])
            total = abs(np.nansum(numbers[:-1]))
            excess = abs(numbers[-1]) - total
            tolerance = _TOTALS_TOLERANCE * total
            if total > 0 and excess > -tolerance and (excess < tolerance or not has_all_rows):
                return True
    return False
