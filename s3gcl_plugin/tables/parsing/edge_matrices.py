"""Tables that hold edges in another layout than a list: an adjacency matrix or an edge index."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column_names import is_unnamed
from s3gcl_plugin.tables.table import Table

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_NUMBER_BY_WORD = {"": "0", "false": "0", "true": "1"}
_MAX_LIST_WIDTH = 4  # two endpoints, a weight and a time
_MIN_DENSE_MATRIX_WIDTH = 8
_MAX_INDEX_ROWS = 4  # a header, two endpoints and the weights
_SAMPLE_SIZE = 1000


@dataclass(frozen=True)
class LabelledMatrix:
    """The numbers of a table [rows, columns], and the names of each axis if it has any."""

    values: np.ndarray
    row_names: list[str] | None
    column_names: list[str] | None


def check_list_layout(table: Table) -> None:
    """Raise :class:`InputError` if `table` has the shape of an adjacency matrix or an edge index.

    Args:
        table: An edge table whose header, if it is a text file, is still its first row.
    """
    width = len(table.column_names)
    is_tall = len(table) > width + 1
    if width < 3 or (is_tall and width <= _MAX_LIST_WIDTH):
        return
    if any(pa.types.is_nested(field.type) for field in table.cells.schema):
        return
    sample = table.take_rows(slice(max(width + 1, _SAMPLE_SIZE)))
    cells = _to_cell_array(sample)
    if _is_edge_index(cells):
        description = "an edge index, with one edge in each column"
        edge_format = "index"
    elif _is_matrix(cells):
        description = "an adjacency matrix"
        edge_format = "matrix"
    else:
        return
    raise InputError(
        f"{table.name}, with {len(table):,} rows and {width:,} columns, looks like {description}. "
        f"To read it as one, give {format_table_option('edge_format', edge_format)}. If each row "
        f"is one edge, give {format_table_option('edge_format', 'list')}."
    )


def parse_matrix(table: Table) -> LabelledMatrix:
    """Return the matrix in `table`. A blank cell is 0."""
    matrix = _split_matrix(_to_cell_array(table))
    if np.isnan(matrix.values).any():
        row, column = np.argwhere(np.isnan(matrix.values))[0] + 1
        raise InputError(f"{table.name}: the matrix entry ({row}, {column}) is not a number.")
    return matrix


def parse_edge_index(table: Table) -> pd.DataFrame:
    """Return the edge list of a table whose rows are the sources, the targets and any weights."""
    rows = _drop_index_names(_to_cell_array(table))
    if len(rows) not in (2, 3):
        raise InputError(
            f"{table.name} has {len(rows):,} rows, but an edge index has 2, or 3 with weights."
        )
    return pd.DataFrame(dict(zip(("source", "target", "weight"), rows, strict=False)))


def _to_cell_array(table: Table) -> np.ndarray:
    """Return the cells as strings [rows, columns], laid out as pandas writes them to CSV."""
    if table.origin.is_delimited:
        chunks = [chunk for column in pa.table(table.cells).columns for chunk in column.chunks]
        text = pc.utf8_trim_whitespace(pa.concat_arrays(chunks).fill_null(""))
        return text.to_numpy(zero_copy_only=False).reshape(-1, len(table)).T
    columns: list[list[str]] = []
    for column in table.iter_columns():
        cells = column.cells if column.is_text else column.to_text()
        values = cells.fill_null("").to_pylist()
        is_last = column.name == table.column_names[-1]
        if is_unnamed(column.name) or (
            is_last and sorted(values) == sorted(table.column_names[:-1])
        ):
            columns.insert(0, ["", *values])  # a frame's index follows its columns
        else:
            columns.append([column.name, *values])
    return np.array(columns, object).T


def _to_numbers(cells: np.ndarray) -> np.ndarray:
    """Return `cells` as float64, with NaN for text."""
    encoded = pa.array(cells.ravel(), pa.string()).dictionary_encode()
    text = pc.ascii_lower(encoded.dictionary)
    for word, number in _NUMBER_BY_WORD.items():
        text = pc.if_else(pc.equal(text, word), number, text)
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), text, "nan").cast(pa.float64())
    return numbers.take(encoded.indices).to_numpy().reshape(cells.shape)


def _split_matrix(cells: np.ndarray) -> LabelledMatrix:
    numbers = _to_numbers(cells)
    has_header = bool(np.isnan(numbers[0, 1:]).any())
    has_row_names = bool(np.isnan(numbers[1:, 0]).any())
    row_count, column_count = cells.shape
    if not has_header and not has_row_names:
        has_numbered_axes = _is_range(numbers[0, 1:]) and _is_range(numbers[1:, 0])
        if not cells[0, 0] or np.isnan(numbers[0, 0]) or has_numbered_axes:
            has_header = has_row_names = True
        else:
            has_header = row_count == column_count + 1 and _is_unique(cells[0])
            has_row_names = column_count == row_count + 1 and _is_unique(cells[:, 0])
    elif not cells[0, 0]:
        has_header = has_row_names = True

    rows = slice(int(has_header), None)
    columns = slice(int(has_row_names), None)
    row_names = cells[rows, 0].tolist() if has_row_names else None
    column_names = cells[0, columns].tolist() if has_header else None
    return LabelledMatrix(numbers[rows, columns], row_names, column_names)


def _is_matrix(cells: np.ndarray) -> bool:
    values = _split_matrix(cells).values
    if min(values.shape) < 3 or np.isnan(values).any():
        return False
    row_count, column_count = values.shape
    is_binary = bool(np.isin(values, (0, 1)).all())
    is_square = row_count == column_count
    if column_count > _MAX_LIST_WIDTH:
        is_sparse = 2 * int(np.count_nonzero(values)) <= values.size
        return is_square or is_binary or is_sparse or column_count >= _MIN_DENSE_MATRIX_WIDTH
    if not is_square:
        return False
    # A list of three or four edges may be square too.
    diagonal = values.diagonal()
    is_similarity = np.array_equal(values, values.T) and bool((diagonal == 1).all())
    return is_binary or is_similarity or not diagonal.any()


def _drop_index_names(cells: np.ndarray) -> np.ndarray:
    """Drop a header that numbers the edges, and a first column that names the rows."""
    numbers = _to_numbers(cells)
    has_blank_corner = not cells[0, 0]
    has_text_names = np.isnan(numbers[-2:, 0]).all() and not np.isnan(numbers[:, 1:]).any()
    has_endpoint_names = cells[:2, 0].tolist() == ["source", "target"]
    if has_blank_corner or has_text_names or has_endpoint_names:
        cells = cells[:, 1:]
        numbers = numbers[:, 1:]
    has_header = has_blank_corner or (len(cells) > 2 and _is_range(numbers[0]))
    return cells[1:] if has_header else cells


def _is_edge_index(cells: np.ndarray) -> bool:
    if len(cells) > _MAX_INDEX_ROWS:
        return False
    rows = _drop_index_names(cells)
    if len(rows) not in (2, 3) or rows.shape[1] < _MAX_LIST_WIDTH:
        return False
    endpoints = rows[:2]
    numbers = _to_numbers(endpoints)
    if np.isnan(numbers).all():
        shared_count = len(set(endpoints[0, 1:]) & set(endpoints[1, :-1]))
        is_aligned = (endpoints[0] == endpoints[1]).any()  # as a column of categories is
        return shared_count > 1 and not is_aligned and rows.shape[1] > _MAX_LIST_WIDTH
    if not (numbers % 1 == 0).all():
        return False
    if rows.shape[1] == _MAX_LIST_WIDTH:  # two edges with weights and times have larger numbers
        return len(rows) == 2 and numbers.max() <= numbers.size
    return True


def _is_range(numbers: np.ndarray) -> bool:
    """Return whether `numbers` count up from 0 or 1, for longer than an edge list is wide."""
    is_consecutive = all(second == first + 1 for first, second in pairwise(numbers))
    return len(numbers) >= _MAX_LIST_WIDTH and numbers[0] in (0, 1) and is_consecutive


def _is_unique(cells: np.ndarray) -> bool:
    return len(set(cells)) == len(cells)
