"""Inferring the separator, the header row and the decimal mark of a text table."""

import contextlib
import csv
import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import dropwhile
from statistics import median

import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import MISSING_MARKERS
from s3gcl_plugin.tables.column_names import parse_column_names
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.options import NO_HEADER, Role
from s3gcl_plugin.tables.parsing.id_column import is_id_name
from s3gcl_plugin.tables.parsing.numbers import infer_decimal_mark
from s3gcl_plugin.tables.writing.spreadsheet import unescape_formulas

COMMENT = re.compile(r"^([#%]+( .*)?|```\w*)$", re.MULTILINE)
"""A comment line, or a code fence. A comment needs the space, as `#tag` may be an id."""
_NUMBER = re.compile(r"\s*[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?\s*")
_YEAR = re.compile(r"(19|20)\d\d")
_SEPARATOR_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)  # Excel's

_Rows = dict[int, list[str]]  # the cells of each non-blank row, by the number of its last line


@dataclass(frozen=True)
class Layout:
    """How to parse a text table.

    Attributes:
        separator: The delimiter. A space denotes any run of spaces and tabs.
        column_names: Without a header, these are `column 1`, `column 2` and so on.
        skipped_line_count: The number of lines above the data.
        decimal_mark: The decimal mark inferred from the first rows, or ''.
        title_rows: The number and the cells of each row that is skipped as a title.
        first_row_width: The number of cells in the first row below those.
    """

    separator: str
    column_names: list[str]
    skipped_line_count: int
    decimal_mark: str
    title_rows: tuple[tuple[int, list[str]], ...]
    first_row_width: int


def infer_layout(
    table_name: str, lines: dict[int, str], role: Role, header_row: int | None
) -> Layout | None:
    """Return the layout of a table, or None if it has no rows.

    Args:
        table_name: The table's name in messages.
        lines: Its first lines except comments, by line number.
        role: An edge table's first row counts as data until the node ids are known.
        header_row: The number of the header row, `NO_HEADER`, or None to detect it.
    """
    if role == "edge" and header_row is None:
        lines = _drop_leading_comments(lines)
    separator, rows = _infer_separator(lines, role)
    if not rows:
        return None
    if header_row is None:
        first_number = _find_first_table_row(table_name, rows, separator, role)
    else:
        first_number = min(rows)
    first_row = rows[first_number]
    body = _get_rows_below(rows, first_number)
    if header_row is None:
        has_header = role == "node" and not _is_data_row(first_row, body)
    else:
        has_header = header_row != NO_HEADER

    _, width = _find_modal_width(rows)
    if has_header:
        names = _parse_header(table_name, first_row, body, width)
        skipped_line_count = first_number
    else:
        names = [f"column {index + 1}" for index in range(width)]
        skipped_line_count = first_number - 1
    decimal_mark = _infer_file_decimal_mark(body, separator)
    title_rows = tuple((number, row) for number, row in rows.items() if number < first_number)
    return Layout(separator, names, skipped_line_count, decimal_mark, title_rows, len(first_row))


def apply_commented_header(table_name: str, layout: Layout, lines: list[str]) -> Layout:
    """Name a headerless table's columns by the preceding comment, if it has one name per column.

    `numpy.savetxt` writes such a header, and a first column may be called `# orders` or `% paid`.
    """
    if layout.column_names[0] != "column 1" or not layout.skipped_line_count:
        return layout
    line = lines[layout.skipped_line_count - 1]
    if not COMMENT.match(line):
        return layout
    cells = _split_rows({1: line.strip()}, layout.separator).get(1, [])
    if layout.separator == " ":
        cells = cells[1:]  # the comment marker
    if len(cells) != len(layout.column_names):
        return layout
    return replace(layout, column_names=parse_column_names(table_name, cells))


def _parse_header(
    table_name: str, header: list[str], body: list[list[str]], width: int
) -> list[str]:
    """Return the column names, allowing for trailing separators in the header or in the body."""
    cells = list(header)
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    has_extra_values = any(_count_values(row[len(cells) :]) for row in body)
    if not has_extra_values:
        cells += [""] * (width - len(cells))
    return parse_column_names(table_name, unescape_formulas(pa.array(cells)).to_pylist())


def _infer_file_decimal_mark(body: list[list[str]], separator: str) -> str:
    numbers = [cell for row in body for cell in row[:1000] if _NUMBER.fullmatch(cell)]
    mark = infer_decimal_mark(pa.array(numbers, pa.string()))
    return mark if separator == ";" or mark == "." else ""


def _drop_leading_comments(lines: dict[int, str]) -> dict[int, str]:
    """Drop the first lines if they start with `#` or `%`, unless later ids contain a `#`."""
    remaining = dict(dropwhile(lambda item: item[1].startswith(("#", "%")), lines.items()))
    text = COMMENT.sub("", "".join(remaining.values()))
    return remaining if text.strip() and "#" not in text else lines


def _infer_separator(lines: dict[int, str], role: Role) -> tuple[str, _Rows]:
    """Return the separator that gives the most rows of equal width, and those rows."""
    first_number = min(lines, default=0)
    declaration = _SEPARATOR_DECLARATION.fullmatch(lines.get(first_number, ""))
    if declaration:
        remaining = {number: line for number, line in lines.items() if number > first_number}
        return declaration[1], _split_rows(remaining, declaration[1])

    rows_by_separator = {separator: _split_rows(lines, separator) for separator in "\t;,|"}
    separator = max(rows_by_separator, key=lambda key: _find_modal_width(rows_by_separator[key]))
    rows = rows_by_separator[separator]
    row_count, width = _find_modal_width(rows)

    spaced_lines = {number: line.replace("\t", " ").strip() for number, line in lines.items()}
    spaced_rows = _split_rows(spaced_lines, " ")
    spaced_row_count, _ = _find_modal_width(spaced_rows)
    if role == "node":  # a single column of names contains spaces too
        has_numbers = any(_NUMBER.fullmatch(cell) for row in spaced_rows.values() for cell in row)
        is_spaced = width == 1 and spaced_row_count == len(spaced_rows) and has_numbers
    else:
        second_half = list(rows.values())[len(rows) // 2 :]
        has_unsplit_row = any(len(row) == 1 for row in second_half)
        is_spaced = has_unsplit_row and spaced_row_count > row_count
    return (" ", spaced_rows) if is_spaced else (separator, rows)


def _split_rows(lines: dict[int, str], separator: str) -> _Rows:
    reader = csv.reader(lines.values(), delimiter=separator, skipinitialspace=True)
    line_numbers = list(lines)
    rows = {}
    with contextlib.suppress(csv.Error):  # a cell over the module's size limit ends the preview
        for cells in reader:
            if _count_values(cells):
                rows[line_numbers[reader.line_num - 1]] = cells
    return rows


def _get_rows_below(rows: _Rows, line_number: int) -> list[list[str]]:
    return [row for number, row in rows.items() if number > line_number]


def _find_modal_width(rows: _Rows) -> tuple[int, int]:
    """Return the row count of the most frequent width above 1, and that width; or else 0 and 1."""
    width_counts = Counter(len(row) for row in rows.values() if len(row) > 1)
    if 3 * width_counts.total() <= len(rows):
        return 0, 1
    width, row_count = width_counts.most_common(1)[0]
    return row_count, width


def _count_values(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _find_first_table_row(table_name: str, rows: _Rows, separator: str, role: Role) -> int:
    """Skip any titles, and return the number of the first row with a typical number of values."""
    _, width = _find_modal_width(rows)
    value_counts = [_count_values(row) for row in rows.values()]
    min_value_count = min(width, max(median(value_counts), max(value_counts) // 2 + 1))

    def is_title(row: list[str]) -> bool:
        is_prose = separator == " " and len(row) != width
        value_count = 1 + _count_values(row[1:])  # an index column may have no name
        return is_prose or value_count < min_value_count

    first_number = next((number for number, row in rows.items() if not is_title(row)), min(rows))
    if first_number == min(rows):
        return first_number
    title_number = max(number for number in rows if number < first_number)
    title = rows[title_number]
    first_row = rows[first_number]
    body = _get_rows_below(rows, first_number)

    is_adjacent = title_number == first_number - 1
    is_nearly_full = _count_values(title) >= max(2, width - 1)
    may_be_header = is_adjacent and is_nearly_full and separator != " "
    may_be_data = len(title) > 1 and all(map(_NUMBER.fullmatch, title[:2]))
    if role == "edge" and may_be_data:  # it is checked once all edges are read
        return first_number
    lacks_header = role == "node" and _is_data_row(first_row, body)
    is_ambiguous = may_be_header or may_be_data or lacks_header
    if is_ambiguous and not _has_text_above_numeric_column(first_row, body):
        advice = ""
        if role == "edge":
            advice = (
                " If the table has no header, give "
                f"{format_table_option('first_edge_row', first_number)}, or for a node and its "
                f"neighbours in each row, {format_table_option('edge_format', 'adjlist')}."
            )
        raise InputError(
            f"{table_name}: row {title_number}, {quote_value(' '.join(title).strip())}, has fewer "
            "values than the rows below. If it is a title, give the header's row, as in "
            f"{format_table_option(f'{role}_header', first_number)}. If it is the header, name "
            f"every column, and quote any decimal commas.{advice}"
        )
    return first_number


def _is_data_row(cells: list[str], body: list[list[str]]) -> bool:
    """Return whether the first row, `cells`, is data instead of a header.

    A data row has numbers. Years above other numbers, and consecutive integers, are column names.
    """
    numbers = [cell.strip() for cell in cells if _NUMBER.fullmatch(cell)]
    if not numbers or is_id_name(cells[0]) or not cells[0].strip():
        return False
    if _has_text_above_numeric_column(cells, body):
        return False
    if not all(map(str.isdecimal, numbers)):
        return True
    body_numbers = [cell.strip() for row in body for cell in row if _NUMBER.fullmatch(cell)]
    if all(map(_YEAR.fullmatch, numbers)):
        year_count = sum(bool(_YEAR.fullmatch(number)) for number in body_numbers)
        return year_count >= len(body_numbers) / 2
    integers = sorted(map(int, numbers))
    consecutive = list(range(integers[0], integers[0] + len(integers)))
    if len(integers) == 1 or integers != consecutive:
        return True
    has_fractions = any("." in number for number in body_numbers)
    return len(integers) <= 3 and not has_fractions


def _has_text_above_numeric_column(cells: list[str], body: list[list[str]]) -> bool:
    """Return whether one of `cells` is a word above a column of numbers."""
    full_rows = [row for row in body if len(row) == len(cells)]
    for cell, *column in zip(cells, *full_rows, strict=True):
        values = [value for value in column if value.strip()]
        is_word = cell.strip().lower() not in MISSING_MARKERS and not _NUMBER.fullmatch(cell)
        if is_word and values and all(map(_NUMBER.fullmatch, values)):
            return True
    return False
