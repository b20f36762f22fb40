"""A batch of rows, whose columns are looked up by name, ignoring case and spacing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.tables.column import Column, Origin
from s3gcl_plugin.tables.column_names import normalize_name
from s3gcl_plugin.tables.limits import check_memory

_BATCH_CELL_COUNT = 2**21
_MIN_BATCH_ROWS = 1024
_MAX_BATCH_ROWS = 16_384


def choose_batch_row_count(num_columns: int) -> int:
    """Return the number of rows in a batch of a table with `num_columns` columns."""
    row_count = _BATCH_CELL_COUNT // max(num_columns, 1)
    return min(max(row_count, _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)


@dataclass(frozen=True)
class Table:
    """Some or all rows of a table.

    Attributes:
        origin: The input that the table was read from.
        cells: The values as stored.
        row_numbers: Each row's number, as a spreadsheet displays it.
    """

    origin: Origin
    cells: pa.RecordBatch | pa.Table
    row_numbers: np.ndarray

    @classmethod
    def from_batches(cls, batches: Iterable[Table]) -> Table:
        """Concatenate one or more `batches`, checking the memory limit after each."""
        loaded = []
        byte_count = 0
        for batch in batches:
            loaded.append(batch)
            byte_count += batch.cells.nbytes
            check_memory(byte_count, f"{batch.name}, read whole,")
        cells = pa.concat_tables(pa.table(batch.cells) for batch in loaded)
        row_numbers = np.concatenate([batch.row_numbers for batch in loaded])
        return cls(loaded[0].origin, cells, row_numbers)

    @property
    def name(self) -> str:
        """The table's name in messages."""
        return self.origin.name

    @property
    def has_header(self) -> bool:
        return not self.origin.is_delimited or self.column_names[0] != "column 1"

    @cached_property
    def column_names(self) -> list[str]:
        return self.cells.schema.names

    @cached_property
    def _index_by_name(self) -> dict[str, int]:
        return {normalize_name(name): index for index, name in enumerate(self.column_names)}

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __contains__(self, name: str) -> bool:
        return normalize_name(name) in self._index_by_name

    def __getitem__(self, name: str) -> Column:
        self.require_column(name)
        index = self._index_by_name[normalize_name(name)]
        cells = self.cells.column(index)
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        return Column(self.origin, self.column_names[index], cells, self.row_numbers)

    def require_column(self, name: str) -> None:
        """Raise :class:`InputError` unless the table has the column `name`."""
        if name not in self:
            error = build_unknown_name_error("column", name, self.column_names)
            raise InputError(f"{self.name}: {error}")

    def get_column(self, name: str) -> Column | None:
        """Return the column `name`, or None if the table lacks it."""
        return self[name] if name in self else None

    def take_rows(self, index: np.ndarray | slice) -> Table:
        """Return the rows at `index`."""
        cells = self.cells[index] if isinstance(index, slice) else self.cells.take(index)
        return replace(self, cells=cells, row_numbers=self.row_numbers[index])

    def iter_batches(self) -> Iterator[Table]:
        """Yield the rows in batches."""
        batch_size = choose_batch_row_count(len(self.column_names))
        for start in range(0, len(self), batch_size):
            yield self.take_rows(slice(start, start + batch_size))

    def iter_columns(self, exclude: Iterable[str] = ()) -> Iterator[Column]:
        """Yield the columns in order, except those named in `exclude`."""
        excluded = set(map(normalize_name, exclude))
        return (self[name] for name in self.column_names if normalize_name(name) not in excluded)
