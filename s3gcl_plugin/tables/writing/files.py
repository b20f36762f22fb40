"""Writing tables and arrays to files, in batches."""

from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.storage import write_atomically
from s3gcl_plugin.tables.writing.spreadsheet import escape_formulas


def write_table(path: Path, batches: Iterable[pa.Table]) -> int:
    """Write one or more `batches` in the format of `path`'s suffix, and return the row count."""
    suffix = path.suffix.lower()
    batches = iter(batches) if suffix == ".parquet" else map(_escape_table, batches)
    first = next(batches)
    if len(set(first.column_names)) < first.num_columns:
        raise InputError(f"The id column has the name of another column of {path}. Rename it.")
    with (
        write_atomically(path) as temporary_path,
        _open_writer(temporary_path, suffix, first.schema) as writer,
    ):
        return _write_in_background(writer.write_table, chain([first], batches))


def write_npy(path: Path, batches: Iterator[np.ndarray]) -> int:
    """Write one or more `batches` [rows, D] as one float32 array, and return the row count."""
    first = next(batches)
    header = {"descr": "<f4", "fortran_order": False, "shape": first.shape}
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        buffers = (np.ascontiguousarray(batch, "<f4").data for batch in chain([first], batches))
        row_count = _write_in_background(file.write, buffers)
        file.seek(0)  # NumPy pads the header, so a larger row count fits in the same bytes
        header["shape"] = (row_count, first.shape[1])
        np.lib.format.write_array_header_1_0(file, header)
    return row_count


def _write_in_background(write: Callable[[Any], object], batches: Iterable[Sized]) -> int:
    """Write each batch while the next is computed, and return the row count."""
    row_count = 0
    pending: Future[object] | None = None
    with ThreadPoolExecutor(1) as executor:
        for batch in batches:
            if pending is not None:
                pending.result()
            pending = executor.submit(write, batch)
            row_count += len(batch)
        if pending is not None:
            pending.result()
    return row_count


def _open_writer(
    path: Path, suffix: str, schema: pa.Schema
) -> pq.ParquetWriter | pyarrow.csv.CSVWriter:
    if suffix == ".parquet":  # compression and dictionaries are slow, and don't shrink floats
        return pq.ParquetWriter(
            path, schema, compression="none", use_dictionary=False, write_statistics=False
        )
    options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
    return pyarrow.csv.CSVWriter(path, schema, write_options=options)


def _escape_table(table: pa.Table) -> pa.Table:
    columns = [
        escape_formulas(column) if pa.types.is_string(column.type) else column
        for column in table.columns
    ]
    names = escape_formulas(pa.array(table.column_names)).to_pylist()
    return pa.table(columns, names)
