"""Reading a Parquet file, or a directory of them."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Origin
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.reading.frames import convert_record_batches
from s3gcl_plugin.tables.table import Table, choose_batch_row_count

PARQUET_SUFFIXES = (".parquet", ".pq")
"""The file suffixes of Parquet."""

_UNNAMED_INDEX = "__index_level_0__"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_CANONICAL_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_UUID_OR_NUMBER = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}|(?P<number>\d+)")

logger = logging.getLogger(__name__)


@dataclass
class _Part:
    """One Parquet file, and the columns that are stored outside its row groups.

    Attributes:
        path: The file.
        schema: The stored columns.
        row_count: The number of rows.
        partition: The value of each `key=value` directory above the file.
        ranges: The values of a pandas `RangeIndex` by its name, or None if they are lost.
    """

    path: Path
    schema: pa.Schema
    row_count: int
    partition: dict[str, str | None] = field(default_factory=dict)
    ranges: dict[str, range | None] = field(default_factory=dict)


def read_parquet(path: Path, origin: Origin) -> Iterator[Table]:
    """Yield the rows of a Parquet file or directory in batches."""
    try:
        yield from convert_record_batches(_read_record_batches(path), origin)
    except pa.ArrowException as error:
        raise InputError(f"{path} is truncated, or is not Parquet ({error}).") from None


def _read_record_batches(path: Path) -> Iterator[pa.RecordBatch]:
    parts = _list_parts(path) if path.is_dir() else [_inspect_file(path)]
    if not parts:
        return
    _assign_range_indexes(parts, path)
    fields = _unify_schemas(parts)
    for part in parts:
        yield from _read_part(part, fields)


def _inspect_file(path: Path) -> _Part:
    with pq.ParquetFile(path) as file:
        return _Part(path, file.schema_arrow, file.metadata.num_rows)


def _list_parts(directory: Path) -> list[_Part]:
    """Return the files in numeric order, except hidden ones and those such as `_SUCCESS`."""
    import pyarrow.dataset

    root = directory.absolute()
    file_names = pyarrow.dataset.dataset(root).files
    parts = []
    for file_name in sorted(file_names, key=_pad_numbers):
        part = _inspect_file(Path(file_name))
        for directory_name in part.path.relative_to(root).parent.parts:
            key, separator, value = map(unquote, directory_name.partition("="))
            if separator:
                part.partition[key] = None if value == _NULL_PARTITION else value
        parts.append(part)
    return parts


def _pad_numbers(file_name: str) -> str:
    """Return a sort key that orders `part.2` before `part.10`. A UUID is compared as text."""
    return _UUID_OR_NUMBER.sub(
        lambda match: match[0].zfill(20) if match["number"] else match[0], file_name
    )


def _assign_range_indexes(parts: list[_Part], path: Path) -> None:
    """Set each part's `ranges` from the pandas metadata, which alone stores a `RangeIndex`.

    pandas describes the rows of each file. Arrow copies the range of a whole table to every file.
    """
    total_row_count = sum(part.row_count for part in parts)
    is_in_table_order = all(part.partition == parts[0].partition for part in parts)
    first_ranges = _get_stored_ranges(parts[0])
    has_custom_index = any(_UNNAMED_INDEX in part.schema.names for part in parts)
    if _UNNAMED_INDEX in first_ranges:
        first_range = first_ranges[_UNNAMED_INDEX]
        has_custom_index |= first_range != range(len(first_range))

    lost_names = set()
    start = 0
    for part in parts:
        for name, values in _get_stored_ranges(part).items():
            if name == _UNNAMED_INDEX and not has_custom_index:
                continue
            if len(values) == part.row_count:
                part.ranges[name] = values
            elif len(values) == total_row_count and is_in_table_order:
                part.ranges[name] = values[start : start + part.row_count]
            elif name != _UNNAMED_INDEX and part.row_count:
                part.ranges[name] = None
                lost_names.add(name)
        start += part.row_count
    for name in sorted(lost_names):
        logger.warning(
            f"{path} does not store the values of its index {quote_value(name)}, which is "
            "therefore blank. If it holds the ids, write the table with index=True."
        )


def _get_stored_ranges(part: _Part) -> dict[str, range]:
    ranges = {}
    for index in (part.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):
            name = _UNNAMED_INDEX if index["name"] is None else str(index["name"])
            if name not in part.schema.names and name not in part.partition:
                ranges[name] = range(index["start"], index["stop"], index["step"])
    return ranges


def _unify_schemas(parts: list[_Part]) -> list[pa.Field]:
    """Return the columns of all parts: the stored ones, the indexes, then the partition keys."""
    if len(parts) == 1:  # one file may repeat a name, which a later check reports
        fields = list(parts[0].schema)
    else:
        types_by_name: dict[str, list[pa.DataType]] = {}
        for part in parts:
            for stored_field in part.schema:
                types_by_name.setdefault(stored_field.name, []).append(stored_field.type)
        fields = [pa.field(name, _promote_types(types)) for name, types in types_by_name.items()]

    unstored_types = {name: pa.int64() for part in parts for name in part.ranges}
    for key in dict.fromkeys(key for part in parts for key in part.partition):
        values = filter(None, (part.partition.get(key) for part in parts))
        is_integer = all(map(_CANONICAL_INTEGER.fullmatch, values))
        unstored_types[key] = pa.int64() if is_integer else pa.string()
    for stored_field in fields:
        unstored_types.pop(stored_field.name, None)
    return fields + [pa.field(name, arrow_type) for name, arrow_type in unstored_types.items()]


def _promote_types(types: list[pa.DataType]) -> pa.DataType:
    """Return the type that holds all `types`. That is text, if Arrow has no promotion."""
    schemas = [pa.schema({"column": arrow_type}) for arrow_type in dict.fromkeys(types)]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowTypeError, pa.ArrowInvalid:
        return pa.string()


def _read_part(part: _Part, fields: list[pa.Field]) -> Iterator[pa.RecordBatch]:
    names = [column.name for column in fields]
    batch_size = choose_batch_row_count(len(fields))
    # Without a small buffer, a whole row group is read at once, however large.
    with pq.ParquetFile(part.path, buffer_size=2**16, pre_buffer=False) as file:
        start = 0
        for batch in file.iter_batches(batch_size):
            stored = dict(zip(batch.schema.names, batch.columns, strict=True))
            rows = slice(start, start + len(batch))
            arrays = [_build_array(part, stored, column, rows) for column in fields]
            yield pa.record_batch(arrays, names)
            start += len(batch)


def _build_array(
    part: _Part, stored: dict[str, pa.Array], column: pa.Field, rows: slice
) -> pa.Array:
    """Return the cells of `column` in `rows` of `part`, which are null if the part lacks it."""
    row_count = rows.stop - rows.start
    index_range = part.ranges.get(column.name)
    partition_value = part.partition.get(column.name)
    if column.name in stored:
        array = stored[column.name]
    elif index_range is not None:
        values = index_range[rows]
        array = pa.array(np.arange(values.start, values.stop, values.step))
    elif partition_value is not None:
        array = pa.repeat(partition_value, row_count)
    else:
        return pa.nulls(row_count, column.type)
    if array.type == column.type:
        return array
    try:
        return array.cast(column.type)
    except pa.ArrowException:
        raise InputError(
            f"{part.path}: column {quote_value(column.name)} has the type {array.type}, and can't "
            f"be converted to {column.type}, which the other parts need. Write them with one type."
        ) from None
