"""One column of a table, with the context that an error message needs to locate a cell."""

import contextlib
from dataclasses import dataclass, field, replace
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.writing.spreadsheet import unescape_formulas

MISSING_MARKERS = ("", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "?", "-", "\\n")
"""The spellings of a missing number, in lower case. An id or a text is missing only if blank."""


@dataclass(frozen=True)
class Origin:
    """The input that a table was read from. All batches of a table share one.

    Attributes:
        name: The table's name in messages.
        options: The options that the table is read with.
        separator: The delimiter of a text file, or '' for any other input.
        decimal_mark: The decimal mark inferred from the file's first rows, or ''.
        is_array: Whether the input is an array, in which the class -1 means unlabelled.
        inferred_formats: Each column's decimal mark or date order, once a batch determines it.
    """

    name: str
    options: TableOptions = field(default_factory=TableOptions)
    separator: str = ""
    decimal_mark: str = ""
    is_array: bool = False
    inferred_formats: dict[str, str] = field(default_factory=dict)

    @property
    def is_delimited(self) -> bool:
        """Whether the cells come from a text file, and so are all strings."""
        return bool(self.separator)


@dataclass(frozen=True)
class Column:
    """The cells of one column.

    Attributes:
        origin: The input that the table was read from.
        name: The column's name.
        cells: The values as stored. Those of a text file are all strings.
        row_numbers: Each cell's row number, as a spreadsheet displays it.
    """

    origin: Origin
    name: str
    cells: pa.Array
    row_numbers: np.ndarray

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, index: np.ndarray | slice) -> Column:
        cells = self.cells[index] if isinstance(index, slice) else self.cells.take(index)
        return replace(self, cells=cells, row_numbers=self.row_numbers[index])

    def __str__(self) -> str:
        return f"{self.origin.name}: column {quote_value(self.name)}"

    @property
    def is_empty(self) -> bool:
        return self.cells.null_count == len(self)

    @property
    def is_text(self) -> bool:
        return pa.types.is_string(self.cells.type) or pa.types.is_large_string(self.cells.type)

    @property
    def is_numeric(self) -> bool:
        predicates = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
        return any(predicate(self.cells.type) for predicate in predicates)

    @property
    def is_datetime(self) -> bool:
        return pa.types.is_timestamp(self.cells.type) or pa.types.is_date(self.cells.type)

    @property
    def is_list(self) -> bool:
        return isinstance(self.cells, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)

    def mask_cells(self, mask: np.ndarray) -> Column:
        """Return a copy whose cells are null where `mask` is true."""
        index = pa.array(np.arange(len(self)), mask=mask)
        return replace(self, cells=self.cells.take(index))

    def to_text(self) -> pa.Array:
        """Return the cells as trimmed strings. A null becomes the empty string."""
        cells = self.cells
        if pa.types.is_floating(cells.type):
            cells = pc.if_else(pc.is_nan(cells), None, cells)
            # pandas converts integers with missing values to floats.
            with contextlib.suppress(pa.ArrowInvalid):
                cells = cells.cast(pa.int64())
        try:
            if self.is_list:
                cells = pc.binary_join(cells.cast(pa.list_(pa.string())), ", ")
            text = pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))
        except pa.ArrowException:
            raise InputError(
                f"{self} has the type {cells.type}, which can't be read as text or numbers. "
                f"Split it into columns, or exclude it with {self.format_option('ignore')}."
            ) from None
        return unescape_formulas(text) if self.origin.is_delimited else text

    def to_nullable_text(self) -> pa.Array:
        """Return the cells as trimmed strings, with null for each of `MISSING_MARKERS`."""
        text = self.to_text()
        is_missing = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKERS))
        return pc.if_else(is_missing, None, text)

    def to_dictionary(self) -> pa.DictionaryArray:
        """Return :meth:`to_text` as a dictionary array, converting each distinct cell once."""
        if not (self.is_text or pa.types.is_integer(self.cells.type)):
            return self.to_text().dictionary_encode()
        encoded = self.cells.dictionary_encode(null_encoding="encode")
        dictionary = replace(self, cells=encoded.dictionary).to_text()
        return pa.DictionaryArray.from_arrays(encoded.indices, dictionary)

    def factorize(self) -> tuple[list[str], np.ndarray]:
        """Return the distinct strings in Unicode NFC, and each cell's index among them."""
        encoded = self.to_dictionary()
        values = [normalize("NFC", value) for value in encoded.dictionary.to_pylist()]
        code_by_value = {value: code for code, value in enumerate(dict.fromkeys(values))}
        merged_codes = np.array([code_by_value[value] for value in values], np.int64)
        return list(code_by_value), merged_codes[encoded.indices.to_numpy()]

    def reject_cells(self, is_invalid: np.ndarray | pa.Array, reason: str) -> None:
        """Raise :meth:`build_cell_error` for the first cell where `is_invalid` is true, if any."""
        if isinstance(is_invalid, pa.Array):
            is_invalid = is_invalid.fill_null(False).to_numpy(zero_copy_only=False)
        if is_invalid.any():
            raise self.build_cell_error(int(is_invalid.argmax()), reason)

    def build_cell_error(self, index: int, reason: str) -> InputError:
        """Return an error that has the location and value of a cell, followed by `reason`."""
        return InputError(f"{self.format_cell(index)} {reason}")

    def format_cell(self, index: int) -> str:
        """Return the location and the value of the cell at `index`."""
        row_number = self.row_numbers[index]
        value = quote_value(self.to_text()[index].as_py())
        return f"{self.origin.name}, row {row_number}, column {quote_value(self.name)}: {value}"

    def format_option(self, option_name: str) -> str:
        """Format a repeatable option with this column's name as its value."""
        return format_table_option(option_name, [self.name])
