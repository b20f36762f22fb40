"""Converting data frames and Arrow record batches to tables with simple column types."""

import re
from collections.abc import Iterable, Iterator
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from s3gcl_plugin.tables.column import Origin
from s3gcl_plugin.tables.column_names import parse_column_names
from s3gcl_plugin.tables.table import Table

_DAYS_PER_MONTH = 30.4375
_SECONDS_PER_DAY = 86_400


def convert_record_batches(batches: Iterable[pa.RecordBatch], origin: Origin) -> Iterator[Table]:
    """Yield each batch as a table, with validated names, simple types and row numbers from 1."""
    first_row_number = 1
    for batch in batches:
        names = parse_column_names(origin.name, map(_flatten_name, batch.schema.names))
        arrays = [_simplify_array(_cast_views(column)) for column in batch.columns]
        cells = pa.record_batch(arrays, names)
        yield Table(origin, cells, first_row_number + np.arange(len(cells)))
        first_row_number += len(cells)


def to_record_batch(frame: pd.DataFrame) -> pa.RecordBatch:
    """Convert `frame` to Arrow. Its index follows its columns, as in a Parquet file."""
    names = [_flatten_name(label) for label in frame.columns]
    arrays = [to_arrow_array(series) for _, series in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is None or name not in frame.columns:
            names.append(_flatten_name(name))
            arrays.append(to_arrow_array(frame.index.get_level_values(level).to_series()))
    return pa.record_batch(arrays, names)


def to_arrow_array(series: pd.Series) -> pa.Array:
    """Convert `series` to Arrow. Values that have no common Arrow type become strings."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    try:
        array = pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:
        array = pa.array([_format_object(value) for value in series], pa.string())
    array = _cast_views(array)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return _simplify_array(array)


def _flatten_name(label: object) -> str:
    """Join the levels of a column name, which Parquet stores as a string like `('a', 'b')`."""
    if isinstance(label, str) and re.fullmatch(r"\(('[^']*'(, )?)+\)", label):
        label = tuple(re.findall(r"'([^']*)'", label))
    levels = label if isinstance(label, tuple) else [label]
    return " ".join(str(level) for level in levels if level is not None).strip()


def _cast_views(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Convert view types, which most Arrow functions don't support, to their plain types."""
    plain_type = _replace_view_types(array.type)
    return array if plain_type == array.type else array.cast(plain_type)


def _replace_view_types(arrow_type: pa.DataType) -> pa.DataType:
    if pa.types.is_string_view(arrow_type):
        return pa.large_string()
    if pa.types.is_binary_view(arrow_type):
        return pa.large_binary()
    if not hasattr(arrow_type, "value_type"):
        return arrow_type
    value_type = _replace_view_types(arrow_type.value_type)
    if value_type == arrow_type.value_type:
        return arrow_type
    if pa.types.is_dictionary(arrow_type):
        return pa.dictionary(arrow_type.index_type, value_type, arrow_type.ordered)
    return pa.large_list(value_type)


def _simplify_array(array: pa.Array) -> pa.Array:
    """Convert UUIDs and pandas intervals to strings, and calendar intervals to seconds."""
    arrow_type = array.type
    if pa.types.is_dictionary(arrow_type):
        return pa.DictionaryArray.from_arrays(array.indices, _simplify_array(array.dictionary))
    if isinstance(array, pa.ExtensionArray):
        return _simplify_array(array.storage)
    if pa.types.is_float16(arrow_type):
        return array.cast(pa.float32())
    is_range = pa.types.is_struct(arrow_type) and arrow_type.names == ["left", "right"]
    is_uuid = arrow_type == pa.binary(16)
    if is_range or is_uuid or pa.types.is_interval(arrow_type):
        return pa.array([_simplify_value(value) for value in array.to_pylist()])
    return array


def _simplify_value(value: bytes | dict | pa.MonthDayNano | None) -> str | float | None:
    if value is None:
        return None
    if isinstance(value, bytes):
        return str(UUID(bytes=value))
    if isinstance(value, dict):
        return f"{value['left']} to {value['right']}"
    days = _DAYS_PER_MONTH * value.months + value.days
    return days * _SECONDS_PER_DAY + value.nanoseconds / 1e9


def _format_object(value: object) -> str | None:
    if hasattr(value, "tolist"):  # a tensor or an array
        value = value.tolist()
    if isinstance(value, set | frozenset):
        return ", ".join(sorted(map(str, value)))
    return None if pd.isna(value) is True else str(value)
