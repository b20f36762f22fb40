"""Reading delimited text, as spreadsheets and graph libraries write it."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column, Origin
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.options import NO_HEADER, Role, TableOptions
from s3gcl_plugin.tables.reading.edge_text import (
    has_python_literals,
    mask_python_literals,
    quote_python_literals,
    reject_graph_formats,
)
from s3gcl_plugin.tables.reading.header import (
    COMMENT,
    Layout,
    apply_commented_header,
    infer_layout,
)
from s3gcl_plugin.tables.table import Table

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".zst", ".lz4")
"""The compression suffixes that may follow the suffix of a text file."""

_CHUNK_SIZE = 2**23  # characters per batch
_MAX_ROW_LENGTH = 2**23
_PREVIEW_LINE_COUNT = 60


@dataclass(frozen=True)
class TextOrigin(Origin):
    """A text file, with the lines above its table.

    Attributes:
        comments: The comment lines.
        title_rows: The number and the cells of each row that is skipped as a title.
    """

    comments: tuple[str, ...] = ()
    title_rows: tuple[tuple[int, list[str]], ...] = ()


def open_binary_file(path: Path) -> BinaryIO:
    """Open `path` for reading, decompressing it if its suffix says so."""
    # Only Python can open a pipe, so Arrow is used just for decompression.
    return pa.input_stream(path) if path.suffix in COMPRESSED_SUFFIXES else path.open("rb")


def read_text_file(path: Path, role: Role, options: TableOptions) -> Iterator[Table]:
    """Yield the rows of a text file in batches, decompressing it if its suffix says so."""
    try:
        with io.TextIOWrapper(open_binary_file(path), options.encoding) as file:
            yield from read_delimited(file, str(path), role, options)
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {options.encoding}. Name its character encoding, such as "
            f"{format_table_option('encoding', 'cp1252')} for a file from Excel on Windows, or "
            f"{format_table_option('encoding', 'utf-16')} for its 'Unicode Text'."
        ) from None
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from None


def read_delimited(file: TextIO, name: str, role: Role, options: TableOptions) -> Iterator[Table]:
    """Yield the rows of an open text file in batches. Every cell is a string."""
    header_row = options.node_header if role == "node" else options.edge_header
    first_row_number = header_row or 0
    if role == "edge" and options.first_edge_row:
        header_row = NO_HEADER
        first_row_number = options.first_edge_row
    lines, preview = _read_preview(file, name, first_row_number)
    if role == "edge" and options.edge_format == "auto" and not first_row_number:
        reject_graph_formats(name, lines)
    has_literals = role == "edge" and any(map(has_python_literals, preview.values()))
    if has_literals:
        preview = {number: mask_python_literals(line) for number, line in preview.items()}
    layout = infer_layout(name, preview, role, header_row)
    if layout is None:
        return
    if role == "node" and header_row is None:
        layout = apply_commented_header(name, layout, lines)

    skipped_lines = lines[: layout.skipped_line_count]
    comments = tuple(line for line in skipped_lines if line.startswith(("#", "%")))
    origin = TextOrigin(
        name,
        options,
        layout.separator,
        layout.decimal_mark,
        comments=comments,
        title_rows=layout.title_rows,
    )
    padded_line_count = sum(f"{layout.separator} " in line for line in lines)
    is_padded = padded_line_count > len(lines) / 2
    buffered_text = "".join(lines[layout.skipped_line_count :])
    is_matrix = role == "edge" and options.edge_format == "matrix"
    if is_matrix and layout.first_row_width == len(layout.column_names) - 1:
        buffered_text = f'""{layout.separator}{buffered_text}'  # R omits the corner cell
    row_number = layout.skipped_line_count + 1
    for text in _read_chunks(file, buffered_text, name):
        if has_literals:
            text = quote_python_literals(text)
        text = _normalize_text(text, layout.separator, role, is_padded)
        batch, row_number = _parse_chunk(text, layout, origin, row_number, role)
        if '"' in text:
            _check_quotes(batch, is_padded)
        yield batch


def _read_preview(
    file: TextIO, name: str, first_row_number: int
) -> tuple[list[str], dict[int, str]]:
    """Read the first lines. Return them all, and by line number those that may be table rows."""
    lines: list[str] = []
    preview: dict[int, str] = {}
    while len(preview) < _PREVIEW_LINE_COUNT:
        line = _read_line(file, name)
        if not line:
            break
        if not lines:
            line = line.removeprefix("\ufeff")
        lines.append(line)
        number = len(lines)
        if number == first_row_number or (number > first_row_number and not COMMENT.match(line)):
            preview[number] = line
    return lines, preview


def _read_line(file: TextIO, name: str) -> str:
    line = file.readline(_MAX_ROW_LENGTH + 1)
    if len(line) > _MAX_ROW_LENGTH:
        raise InputError(f"{name} has a row past the limit of {_MAX_ROW_LENGTH / 2**20:g} MiB.")
    return line


def _read_chunks(file: TextIO, buffered_text: str, name: str) -> Iterator[str]:
    """Yield `buffered_text` and the remainder of `file`, in chunks that end at a row boundary.

    Arrow's streaming reader is avoided, as its threads call Python and can abort it at shutdown.
    """
    while text := "".join([buffered_text, file.read(_CHUNK_SIZE), _read_line(file, name)]):
        buffered_text = ""
        parts = [text]
        quote_count = text.count('"') if '"' in text else 0  # `in` is much faster than `count`
        remaining_length = _MAX_ROW_LENGTH
        while quote_count % 2 and remaining_length > 0:
            line = _read_line(file, name)
            if not line:
                break
            parts.append(line)
            quote_count += line.count('"')
            remaining_length -= len(line)
        yield "".join(parts)


def _normalize_text(text: str, separator: str, role: Role, is_padded: bool) -> str:
    """Remove the padding around cells, and blank the comment lines that could be read as rows."""
    if separator == " ":
        text = re.sub("  +", " ", text.replace("\t", " "))
        text = text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    elif is_padded:  # Arrow treats a quotation mark after a space as a literal
        text = text.replace(f'{separator} "', f'{separator}"')
    has_comments = (role == "edge" or separator == " ") and ("#" in text or "%" in text)
    return COMMENT.sub("", text) if has_comments else text


def _parse_chunk(
    text: str, layout: Layout, origin: Origin, first_row_number: int, role: Role
) -> tuple[Table, int]:
    """Return the rows of `text`, and the number of the next row."""
    skipped_indices: list[int] = []
    invalid_rows: list[pyarrow.csv.InvalidRow] = []

    def handle_invalid_row(row: pyarrow.csv.InvalidRow) -> str:
        is_blank = not row.text.strip(f"{layout.separator} \t\x1a")
        if is_blank or COMMENT.match(row.text):
            skipped_indices.append(row.number - 1)
            return "skip"
        invalid_rows.append(row)
        return "error"

    content = pa.BufferOutputStream()  # Arrow's threads can free this without calling Python
    content.write((text or "\n").encode())
    read_options = pyarrow.csv.ReadOptions(
        use_threads=False,  # row numbers are only reported by the single-threaded reader
        block_size=content.tell() + 1,
        column_names=layout.column_names,
    )
    parse_options = pyarrow.csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=True,
        ignore_empty_lines=False,  # they count towards the row numbers
        invalid_row_handler=handle_invalid_row,
    )
    convert_options = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(layout.column_names, pa.string()),
        null_values=[""],
        strings_can_be_null=True,
        check_utf8=False,
    )
    try:
        cells = pyarrow.csv.read_csv(
            content.getvalue(), read_options, parse_options, convert_options
        )
    except pa.ArrowInvalid as error:
        if not invalid_rows:
            raise InputError(f"{origin.name} is not a table ({str(error)[:200]}).") from None
        row = invalid_rows[0]
        row_number = first_row_number + row.number - 1
        is_first_row = row_number == layout.skipped_line_count + 1
        advice = _format_edge_advice(row.text, row_number, is_first_row) if role == "edge" else ""
        raise InputError(
            f"{origin.name}, row {row_number}: {quote_value(row.text)} has "
            f"{row.actual_columns} cells, where the table has {row.expected_columns}. Is the file "
            f"truncated, or does a value hold {layout.separator!r} or an unmatched quotation mark?"
            f"{advice}"
        ) from None
    row_count = len(cells) + len(skipped_indices)
    row_numbers = first_row_number + np.delete(np.arange(row_count), skipped_indices)
    return Table(origin, cells, row_numbers), first_row_number + row_count


def _format_edge_advice(row_text: str, row_number: int, is_first_row: bool) -> str:
    """Return the likely causes of an edge table's row with another number of cells."""
    advice = (
        " If each row lists a node and its neighbours, give "
        f"{format_table_option('edge_format', 'adjlist')}. If ids contain spaces, separate the "
        "columns by tabs or commas."
    )
    if is_first_row and re.fullmatch(r"\d+(\W+\d+){0,2}\W*", row_text):
        option = format_table_option("first_edge_row", row_number + 1)
        return f" If it is a count line, give {option}.{advice}"
    return advice


def _check_quotes(batch: Table, is_padded: bool) -> None:
    for index, column in enumerate(batch.iter_columns()):
        _reject_unclosed_quotes(column, index, len(batch.column_names), is_padded)


def _reject_unclosed_quotes(
    column: Column, column_index: int, column_count: int, is_padded: bool
) -> None:
    """Reject a quoted cell that contains the remainder of its own row, and then other rows.

    Args:
        column: The cells.
        column_index: The column's index in the table.
        column_count: The number of columns in the table.
        is_padded: Whether a space follows each separator. If not, `, ` is punctuation.
    """
    cells = column.cells
    data_buffer = cells.buffers()[2]
    if data_buffer is None or b"\n" not in data_buffer.to_pybytes():
        return
    separator = column.origin.separator
    newline_counts = pc.count_substring_regex(pc.utf8_rtrim_whitespace(cells), r"\n\s*")
    separator_counts = pc.count_substring(cells, separator)
    if not is_padded:
        separator_counts = pc.subtract(separator_counts, pc.count_substring(cells, f"{separator} "))
    first_lines = pc.list_element(pc.split_pattern(cells, "\n", max_splits=1), 0)
    later_column_count = column_count - 1 - column_index
    has_row_remainder = pc.equal(pc.count_substring(first_lines, separator), later_column_count)
    min_separator_counts = pc.multiply(newline_counts, column_count - 1)
    has_full_rows = pc.greater_equal(separator_counts, min_separator_counts)
    is_multiline = pc.greater(newline_counts, 0)
    column.reject_cells(
        pc.and_(is_multiline, pc.and_(has_row_remainder, has_full_rows)),
        "starts with a quotation mark that is not closed in its row, and so includes the rows "
        "below. Remove the mark, or close it.",
    )
