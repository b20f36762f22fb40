"""Checking that each row of an edge table is one edge, between the columns that were inferred."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import MISSING_MARKERS, Column
from s3gcl_plugin.tables.column_names import is_unnamed
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.reading.delimited import TextOrigin
from s3gcl_plugin.tables.strings import has_common_value, has_match
from s3gcl_plugin.tables.table import Table

_NUMBER = r"^[+-]?[\d.,]+([eE][+-]?\d+)?$"
_FRACTION = r"^\d*\.\d{0,6}[1-9]\d*$"
_MEASUREMENT = r"^-?\d*\.\d*[1-9]\d*(e-\d+|e\+00)?$"
_DATE_OR_TIME = r"^\d+[-/.:]\d+[-/.:]\d+"
_UNCLOSED_BRACKET = r"^[(\[][^)\]]*$|^\(\(.*[^)]$"
_DICTIONARY = r"^\{('.*':.*)?\}$"
_LIST_SEPARATOR = r"[\s,;|]+"
_MIN_ROW_COUNT = 10  # in fewer rows, an approximate pattern often occurs by chance
_MIN_DISTINCT_COUNT = 6
_MIN_ID_COUNT = 20
_MAX_TEXT_ID_COUNT = 4
_MAX_WORDS_PER_ID = 3


class _ColumnProfile:
    """The distinct non-blank values of a column, and their type."""

    def __init__(self, column: Column) -> None:
        self.column = column
        values = column.to_dictionary().dictionary.unique()
        self.values = values.filter(pc.not_equal(values, ""))
        self.is_integer = _has_only_matches(self.values, r"^\d{1,18}$")
        self.is_numeric = self.is_integer or _has_only_matches(self.values, _NUMBER)
        self.is_text = not self.is_numeric and not has_match(self.values, _DATE_OR_TIME + r"|^\{")

    def __len__(self) -> int:
        return len(self.values)

    def compute_overlap(self, other: _ColumnProfile) -> float:
        """Return the fraction of these values that `other` has too."""
        return pc.mean(pc.is_in(self.values, other.values)).as_py() or 0.0

    def count_equal_cells(self, other: _ColumnProfile) -> int:
        """Return the number of rows in which both columns have the same value."""
        return pc.sum(pc.equal(self.column.to_text(), other.column.to_text())).as_py() or 0

    def is_enumeration(self) -> bool:
        """Return whether the values are all the integers from 0 or 1 to some maximum."""
        return self.is_integer and pc.max(self.values.cast(pa.int64())).as_py() <= len(self)


def check_positional_columns(table: Table, source: str, target: str) -> None:
    """Raise :class:`InputError` if the values contradict endpoints that no header names."""
    columns = [column for column in table.iter_columns() if not is_unnamed(column.name)]
    columns = [column for column in columns[: 2 * _MAX_WORDS_PER_ID] if not column.is_empty]
    if len(columns) < 3:
        return
    if len(columns) == 3 and has_match(columns[2][:1].to_text(), _FRACTION):  # weights
        return
    profiles = list(map(_ColumnProfile, columns))
    if table.origin.separator == " " and _has_split_ids(profiles):
        raise _build_split_ids_error(columns[0], 0)
    first, second, third = profiles[:3]
    if (source, target) != (first.column.name, second.column.name):
        return
    if _is_adjacency_list(profiles):
        description = "an adjacency list, with a node and its neighbours in each row"
        option = format_table_option("edge_format", "adjlist")
    elif _is_triple_list(first, second, third):
        description = "triples of a head, a relation and a tail"
        option = _format_endpoints(first, third)
    elif _has_leading_key(first, second, third):
        description = "an edge list whose first column is not an endpoint"
        option = _format_endpoints(second, third)
    else:
        return
    message = (
        f"{table.name} looks like {description}. To read it so, give {option}. If its first two "
        f"columns are the endpoints, give {_format_endpoints(first, second)}."
    )
    if table.origin.separator == " " and second.is_text:
        message += " If its ids contain spaces, separate the columns by tabs or commas."
    raise InputError(message)


def check_edge_rows(table: Table, endpoints: tuple[Column, Column], ids: pa.Array) -> None:
    """Raise :class:`InputError` for a row that is not an edge, or a skipped row that may be one.

    Args:
        table: The edge table.
        endpoints: Its two endpoint columns.
        ids: The distinct values of those.
    """
    _reject_neighbor_lists(table, endpoints, ids)
    origin = table.origin
    if not isinstance(origin, TextOrigin) or not len(table):
        return
    _reject_repeated_header(endpoints, ids)
    if has_match(ids, _DICTIONARY):
        endpoints[1].reject_cells(
            pc.match_substring_regex(endpoints[1].to_text(), _DICTIONARY),
            "holds attributes and not an id, as in a multiline adjacency list. Convert the file to "
            "GraphML or to an edge list.",
        )
    if has_match(ids, _UNCLOSED_BRACKET):
        for column in endpoints:
            is_unclosed = pc.match_substring_regex(column.to_text(), _UNCLOSED_BRACKET)
            index = pc.index(is_unclosed, True).as_py()
            if index >= 0 and (origin.separator == " " or index == 0):
                raise _build_split_ids_error(column, index)
    if origin.options.edge_header is not None or origin.options.first_edge_row is not None:
        return
    for row_number, cells in origin.title_rows:
        if _may_hold_edges(cells, ids, len(table)):
            raise _build_title_error(table, row_number, cells)
    if not table.has_header:
        _reject_count_line(table, endpoints)


def check_endpoint_values(endpoints: tuple[Column, Column], ids: pa.Array) -> None:
    """Raise :class:`InputError` for values that are unlikely ids, where no node table lists them.

    Args:
        endpoints: The two endpoint columns.
        ids: The distinct values of those.
    """
    source, target = endpoints
    if not isinstance(source.origin, TextOrigin) or len(ids) < _MIN_ID_COUNT:
        return
    advice = f"If the ids are as intended, give {format_table_option('edge_format', 'list')}."
    if len(ids) > 1.8 * len(source) and _has_mostly_matches(ids, _MEASUREMENT):
        raise InputError(
            f"{source.origin.name}: the endpoints are fractions that seldom repeat, so they look "
            f"like measurements and not ids. {advice}"
        )

    text_ids = ids.filter(pc.invert(pc.match_substring_regex(ids, _NUMBER)))
    if not 0 < len(text_ids) <= _MAX_TEXT_ID_COUNT:
        return
    is_missing = pc.is_in(pc.utf8_lower(text_ids), pa.array(MISSING_MARKERS[1:]))
    for column in endpoints:
        column.reject_cells(
            pc.is_in(column.to_text(), text_ids.filter(is_missing)),
            f"looks like a missing value among numeric ids. Remove such rows. {advice}",
        )
    has_text_source = pc.is_in(source.to_text(), text_ids)
    has_text_target = pc.is_in(target.to_text(), text_ids)
    is_text_row = pc.and_(has_text_source, has_text_target)
    if pc.all(pc.equal(has_text_source, has_text_target)).as_py():
        source.reject_cells(
            is_text_row,
            f"looks like a header or a footer among numeric ids. Remove that row. {advice}",
        )


def _has_split_ids(profiles: list[_ColumnProfile]) -> bool:
    """Return whether the columns are the words of two ids, as in `Ann Lee Bob Wu`."""
    if sum(profile.is_text for profile in profiles[:4]) == 4:
        return True
    for word_count in range(2, len(profiles) // 2 + 1):
        source_words = profiles[:word_count]
        target_words = profiles[word_count : 2 * word_count]
        overlaps = map(_ColumnProfile.compute_overlap, source_words, target_words, strict=True)
        if all(overlaps) and any(profile.is_text for profile in source_words):
            return True
    return False


def _is_adjacency_list(profiles: list[_ColumnProfile]) -> bool:
    """Return whether each node has one row, in which all later columns hold other nodes."""
    first, *others = profiles
    row_count = len(first.column)
    if others[1].is_text:
        return all(profile.compute_overlap(first) for profile in others[:2])
    if len(first) < row_count or row_count < _MIN_ROW_COUNT:
        return False
    if any(profile.compute_overlap(first) < 1 for profile in others):
        return False
    if 3 * len(others[1]) < row_count:  # small integer weights
        return False
    columns = [profile.column.to_text().to_pylist() for profile in profiles]
    return all(len(set(row)) == len(row) for row in zip(*columns, strict=True))


def _is_triple_list(head: _ColumnProfile, relation: _ColumnProfile, tail: _ColumnProfile) -> bool:
    """Return whether the third column is more likely to hold nodes than the second is."""
    node_count = min(len(head), len(tail))
    has_similar_columns = 2 * len(tail) >= len(head) and tail.compute_overlap(head) >= 1 / 3
    if relation.is_text:
        if head.is_numeric:
            has_more_tails = len(relation) < len(tail) and tail.compute_overlap(head) > 0
            has_node_tails = has_similar_columns and node_count >= _MIN_ROW_COUNT
            return tail.is_numeric and (has_more_tails or has_node_tails)
        if not tail.is_text or relation.compute_overlap(head):
            return False
        return len(relation) < len(tail) or head.column.origin.separator == " "
    if head.is_text and tail.is_text:
        return tail.compute_overlap(head) > 0
    if not tail.is_integer or node_count < _MIN_DISTINCT_COUNT or not has_similar_columns:
        return False
    # A relation or a weight sometimes equals the head by chance, while a tail seldom does.
    has_same_values = min(head.compute_overlap(tail), tail.compute_overlap(head)) > 0.9
    is_dense = len(head.column) >= _MIN_ROW_COUNT * node_count
    has_chance_matches = has_same_values and is_dense and head.count_equal_cells(relation) > 0
    if has_chance_matches and not head.count_equal_cells(tail):
        return True
    is_code = relation.is_enumeration() or not relation.is_integer
    min_ratio = 2 if is_code else 5
    return min_ratio * len(relation) <= node_count


def _has_leading_key(key: _ColumnProfile, source: _ColumnProfile, target: _ColumnProfile) -> bool:
    """Return whether the first column is a row number, a time or a tag, before two endpoints."""
    if source.is_integer != target.is_integer or len(target) < _MIN_DISTINCT_COUNT:
        return False
    if min(source.compute_overlap(target), target.compute_overlap(source)) < 0.5:
        return False
    is_row_number = key.is_enumeration() and len(key) == len(key.column)
    if is_row_number:
        return len(key) > 2 * max(len(source), len(target))
    if key.is_integer != source.is_integer:
        return not key.compute_overlap(source)
    # If the first two columns are two node types, a count in the third sometimes equals its id.
    return key.compute_overlap(source) < 0.1 and not source.count_equal_cells(target)


def _reject_neighbor_lists(table: Table, endpoints: tuple[Column, Column], ids: pa.Array) -> None:
    """Reject a target column whose cells are lists of source ids, such as `[1, 2]` or `a;b`."""
    if not has_match(ids, _LIST_SEPARATOR):
        return
    source_ids, target_ids = (column.to_dictionary().dictionary for column in endpoints)
    unquoted = pc.replace_substring_regex(target_ids, r"""[\[\]'"]""", "")
    lists = pc.split_pattern_regex(unquoted, _LIST_SEPARATOR)
    lists = lists.filter(pc.greater(pc.list_value_length(lists), 1))
    source_fraction = pc.mean(pc.is_in(lists.flatten(), source_ids)).as_py() or 0
    if 4 * len(lists) < len(target_ids) or source_fraction <= 0.5:
        return
    advice = "Give one edge in each row"
    if table.origin.is_delimited:
        first_row_number = int(table.row_numbers[0])
        advice = (
            f"Give {format_table_option('edge_format', 'adjlist')} and "
            f"{format_table_option('first_edge_row', first_row_number)}"
        )
    raise InputError(
        f"{endpoints[1]} holds lists of neighbours, as in an adjacency list. {advice}. If each "
        f"cell is one id, give {format_table_option('edge_format', 'list')}."
    )


def _reject_repeated_header(endpoints: tuple[Column, Column], ids: pa.Array) -> None:
    source, target = endpoints
    if not has_common_value(ids, pa.array([source.name])):
        return
    has_source_name = pc.equal(source.to_text(), source.name)
    has_target_name = pc.equal(target.to_text(), target.name)
    source.reject_cells(
        pc.and_(has_source_name, has_target_name),
        "repeats the header, as in concatenated files. Remove that row. If both rows are edges, "
        f"give {format_table_option('edge_format', 'list')}.",
    )


def _may_hold_edges(cells: list[str], ids: pa.Array, edge_count: int) -> bool:
    """Return whether `cells`, a row that was skipped as a title, names nodes."""
    values = [cell.strip() for cell in cells if cell.strip()]
    if len(values) == 1 and values[0] in (str(len(ids)), str(edge_count)):
        return False
    is_number = np.array([re.match(_NUMBER, value) is not None for value in values])
    is_id = pc.is_in(pa.array(values), ids).to_numpy(zero_copy_only=False)
    is_text_id = is_id & ~is_number
    return bool(is_number[:2].all() or is_id.mean() > 0.5 or is_text_id[0] or is_text_id[-1])


def _build_title_error(table: Table, row_number: int, cells: list[str]) -> InputError:
    first_row_number = int(table.row_numbers[0])
    if table.has_header:
        option = format_table_option("edge_header", first_row_number - 1)
    else:
        option = format_table_option("first_edge_row", first_row_number)
    adjlist_option = format_table_option("edge_format", "adjlist")
    advice = [
        f"If it is a count line or a title, give {option}.",
        f"If each row lists a node and its neighbours, give {adjlist_option}.",
        "If ids contain spaces, separate the columns by tabs or commas.",
    ]
    is_count_line = len(cells) <= 3 and all(cell.strip().isdecimal() for cell in cells)
    if not is_count_line:
        advice.append(advice.pop(0))
    return InputError(
        f"{table.name}: row {row_number}, {quote_value(' '.join(cells))}, has another number of "
        f"values than the rows below. {' '.join(advice)}"
    )


def _reject_count_line(table: Table, endpoints: tuple[Column, Column]) -> None:
    """Reject a first row of the form `nodes edges` or `nodes nodes edges`."""
    first_row = table.take_rows(slice(1))
    cells = [column.to_text()[0].as_py() for column in first_row.iter_columns()]
    cells = [cell for cell in cells if cell]
    if len(table) < 3 or len(cells) < 2 or not all(map(str.isdecimal, cells)):
        return
    counts = list(map(int, cells))
    edge_count = len(table) - 1
    if 2 * max(counts) < edge_count:
        return
    id_arrays = [column[1:].to_dictionary().dictionary for column in endpoints]
    ids = pa.concat_arrays(id_arrays).unique()
    is_matrix_size = len(counts) == 3 and counts[2] == edge_count and edge_count >= _MIN_ROW_COUNT
    if is_matrix_size:
        is_matrix_size = all(map(_can_count_ids, counts[:2], id_arrays, strict=True))
    candidates = [counts[:2]]
    if edge_count >= _MIN_ROW_COUNT:
        candidates.append(counts[1::-1])
    if len(counts) == 3 and counts[0] == counts[1]:
        candidates.append(counts[1:])
    if is_matrix_size or any(_is_count_pair(pair, ids, edge_count) for pair in candidates):
        first_number, second_number = table.row_numbers[:2].tolist()
        raise InputError(
            f"{table.name}: row {first_number}, {quote_value(' '.join(cells))}, looks like a count "
            "line, with the numbers of nodes and edges. To skip it, give "
            f"{format_table_option('first_edge_row', second_number)}. If it is an edge, give "
            f"{format_table_option('first_edge_row', first_number)}."
        )


def _is_count_pair(counts: list[int], ids: pa.Array, row_count: int) -> bool:
    """Return whether `counts` of nodes and edges describe `row_count` edges between `ids`."""
    node_count, edge_count = counts
    is_exact = node_count == len(ids)
    if row_count < _MIN_ROW_COUNT:
        return is_exact and edge_count == row_count
    if not is_exact and not _can_count_ids(node_count, ids):
        return False
    if edge_count == row_count:
        return True
    # The count may be of both directions or of one, or the file may be truncated.
    is_doubled = edge_count == 2 * row_count or 2 * edge_count == row_count
    if has_common_value(ids, pa.array([str(edge_count)])):
        return is_exact and is_doubled
    return is_doubled or (is_exact and edge_count > max(row_count, node_count + 1))


def _can_count_ids(node_count: int, ids: pa.Array) -> bool:
    """Return whether `ids` are integers of at most `node_count`."""
    if not _has_only_matches(ids, r"^\d{1,18}$"):
        return False
    return len(ids) <= node_count and pc.max(ids.cast(pa.int64())).as_py() <= node_count


def _build_split_ids_error(column: Column, index: int) -> InputError:
    return column.build_cell_error(
        index,
        "looks like part of an id that contains spaces or commas, where the file is split. Quote "
        "the ids, or separate the columns by tabs. If the ids are whole, give "
        f"{format_table_option('edge_format', 'list')}.",
    )


def _has_only_matches(values: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(values, pattern)).as_py())


def _has_mostly_matches(values: pa.Array, pattern: str) -> bool:
    return bool(pc.mean(pc.match_substring_regex(values, pattern)).as_py() > 0.9)


def _format_endpoints(source: _ColumnProfile, target: _ColumnProfile) -> str:
    source_option = format_table_option("source", source.column.name)
    target_option = format_table_option("target", target.column.name)
    return f"{source_option} and {target_option}"
