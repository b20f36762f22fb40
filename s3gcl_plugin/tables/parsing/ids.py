"""Node ids. They are compared as strings, so `007` differs from `7`, and `NA` is a valid id."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import is_unnamed
from s3gcl_plugin.tables.strings import has_match

_INTEGRAL_FLOAT = r"^(-?\d+)\.0+$"
_SCIENTIFIC_FLOAT = r"^\d\.\d{15,}e\+\d\d$"
_NEEDS_NORMALIZATION = rf"{_INTEGRAL_FLOAT}|{_SCIENTIFIC_FLOAT}|\pM"


@dataclass(frozen=True)
class Ids:
    """The ids of a sequence of nodes.

    Attributes:
        name: The name of the id column.
        text: The ids as strings, for matching.
        values: The ids for output: integers if the table stored integers, or else `text`.
    """

    name: str
    text: pa.Array
    values: pa.Array

    @classmethod
    def from_column(cls, column: Column) -> Ids:
        """Return the ids in `column`, rejecting a blank one."""
        text = column.to_text()
        column.reject_cells(pc.equal(text, ""), "is blank, but each node needs an id.")
        name = "id" if is_unnamed(column.name) else column.name
        values = column.cells if pa.types.is_integer(column.cells.type) else text
        return cls(name, text, values)

    @classmethod
    def from_range(cls, start: int, stop: int) -> Ids:
        """Return consecutive integer ids, for nodes that have none."""
        numbers = pa.array(np.arange(start, stop))
        return cls("id", numbers.cast(pa.string()), numbers)

    @classmethod
    def join(cls, parts: Sequence[Ids]) -> Ids:
        """Concatenate `parts`. If their types differ, the values become strings."""
        text = pa.concat_arrays([part.text for part in parts])
        if any(part.values.type != parts[0].values.type for part in parts):
            return cls(parts[0].name, text, text)
        return cls(parts[0].name, text, pa.concat_arrays([part.values for part in parts]))

    def take(self, index: np.ndarray) -> Ids:
        """Return the ids at `index`, as Arrow's `take` does."""
        return Ids(self.name, self.text.take(index), self.values.take(index))

    def __len__(self) -> int:
        return len(self.text)

    def __getitem__(self, rows: slice) -> Ids:
        return Ids(self.name, self.text[rows], self.values[rows])


def find_ids(queries: pa.Array, ids: pa.Array) -> pa.Array:
    """Return the index of each of `queries` in `ids`, or null. Both are arrays of strings.

    Without an exact match, `140.0` matches `140`, and composed accents match decomposed ones.
    """
    index = pc.index_in(queries, ids)
    if not index.null_count:
        return index
    if not (has_match(queries, _NEEDS_NORMALIZATION) or has_match(ids, _NEEDS_NORMALIZATION)):
        return index
    normalized_queries = pc.utf8_normalize(normalize_integers(queries), "NFD")
    normalized_ids = pc.utf8_normalize(normalize_integers(ids), "NFD")
    return pc.coalesce(index, pc.index_in(normalized_queries, normalized_ids))


def normalize_integers(text: pa.Array) -> pa.Array:
    """Rewrite integers that are formatted as floats: `140.0`, or NumPy's `1.400000e+02`."""
    if has_match(text, _SCIENTIFIC_FLOAT):
        is_scientific = pc.match_substring_regex(text, _SCIENTIFIC_FLOAT)
        numbers = pc.if_else(is_scientific, text, "0").cast(pa.float64()).to_pylist()
        text = pc.if_else(is_scientific, pa.array(map(str, numbers)), text)
    return pc.replace_substring_regex(text, _INTEGRAL_FLOAT, r"\1")


def check_unique_ids(column: Column) -> None:
    """Raise :class:`InputError` if two cells of `column` hold the same id."""
    codes = column.to_text().dictionary_encode().indices.to_numpy()
    if codes.max() == len(codes) - 1:
        return
    # Codes are assigned in order of appearance, so they equal the index until the first duplicate.
    duplicate_index = int((codes != np.arange(len(codes))).argmax())
    first_row_number = column.row_numbers[codes[duplicate_index]]
    raise column.build_cell_error(
        duplicate_index,
        f"is also the id in row {first_row_number}. Ids must be unique. "
        f"If the ids are in another column, give {format_table_option('id')}.",
    )
