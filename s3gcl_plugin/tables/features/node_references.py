"""Detecting node ids in feature columns, so that a model stores none of them."""

import math
import re
import string
import unicodedata
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.tables.column import MISSING_MARKERS, Column
from s3gcl_plugin.tables.column_names import is_name_in, split_name
from s3gcl_plugin.tables.features.kinds import BOOLEAN_WORDS
from s3gcl_plugin.tables.strings import sample_evenly

_MAX_SCANNED_ROWS = 4096
_SAMPLE_SIZE = 256
_MIN_DISTINCT_IDS = 5
_INTEGER = r"^-?\d{1,18}$"
_ITEM_SEPARATOR = re.compile(r"""[][(){}"',;|]""")
_TOKEN_PATTERNS = tuple(map(re.compile, (r"[\w.@+-]+", r"[\w.-]+", r"[\w-]+", r"\w+", r"[^\W_]+")))
_MAX_ID_WORD_COUNT = 5
_PADDING = string.punctuation + string.whitespace
_ROLE = "referr?er|parent|manager|supervisor|boss|mentor|sponsor|inviter|spouse"
# A name such as `years_with_manager` or `cited_by` denotes a count.
_REFERENCE_NAME = re.compile(
    rf"{_ROLE}|(\w+ )*({_ROLE}|partner|friend|neighbou?r) (ids?|node)"
    r"|((referred|invited|recruited|created|managed) by|(reports|reply) to)( id)?"
)
_LIST_NAME = re.compile(r"(\w+ )*(friends|followers|following|neighbou?rs|parents|children|cites)")


@dataclass(frozen=True)
class NodeReferences:
    """Recognizes the ids of a graph's nodes among the values of other columns.

    An id such as `n35` or `37905227` is distinctive: a value that equals it is that id. A small
    integer or a single letter may equal an id by chance, so its column needs further checks.

    Attributes:
        id_column: The node ids, or None if the nodes are only numbered.
        edge_index: The edges [2, E].
    """

    id_column: Column | None
    edge_index: np.ndarray

    def is_reference_column(self, column: Column) -> bool:
        """Return whether most values of `column` are node ids, or lists of them."""
        if self.id_column is None:
            return False
        items_by_row = self._sample_items(column)
        items = [item for row_items in items_by_row.values() for item in row_items]
        if not items:
            return False
        distinct_items = set(items)
        distinctive_count = sum(item in self._distinctive_ids for item in items)
        distinct_count = len(distinct_items & self._distinctive_ids)
        if distinctive_count > len(items) / 2 and distinct_count > len(distinct_items) / 2:
            return True

        if is_name_in(column.name, column.origin.options.categorical):
            return False
        matches = distinct_items & self._index_by_id.keys()
        other_items = distinct_items - matches - {"0", "-1"}  # these two may mean "no node"
        if len(matches) < _MIN_DISTINCT_IDS or len(other_items) > len(matches):
            return False
        has_lists = len(items) > len(items_by_row)
        if self._has_reference_name(column, has_lists) or self._follows_edges(items_by_row):
            return True
        return len(other_items) <= 0.05 * len(matches) and self._is_unlikely_match(matches)

    def contains_id(self, text: str) -> bool:
        """Return whether `text`, or a token of it, is a distinctive id."""
        ids = self._distinctive_ids
        if not ids:
            return False
        text = _normalize_id(text)
        if text.isalnum():
            return text in ids
        tokens = [text, *_ITEM_SEPARATOR.split(text), *text.split()]
        for pattern in _TOKEN_PATTERNS:
            tokens += pattern.findall(text)
        words = text.split()
        for word_count in range(2, min(len(words), _MAX_ID_WORD_COUNT) + 1):
            starts = range(len(words) - word_count + 1)
            tokens += [" ".join(words[start : start + word_count]) for start in starts]
        return any(token in ids or token.strip(_PADDING) in ids for token in tokens)

    @cached_property
    def _ids(self) -> pa.Array:
        assert self.id_column is not None
        return self.id_column.to_text()

    @cached_property
    def _index_by_id(self) -> dict[str, int]:
        ids = self._ids.to_pylist()
        if len(self._integer_ids) < len(ids):
            ids = list(map(_normalize_id, ids))
        return dict(zip(ids, range(len(ids)), strict=True))

    @cached_property
    def _integer_ids(self) -> np.ndarray:
        integers = self._ids.filter(pc.match_substring_regex(self._ids, _INTEGER))
        return np.sort(integers.cast(pa.int64()).to_numpy())

    @cached_property
    def _distinctive_ids(self) -> set[str]:
        if self.id_column is None:
            return set()
        integers = self._integer_ids
        is_integer = pc.match_substring_regex(self._ids, _INTEGER)
        is_long = pc.greater(pc.utf8_length(self._ids), pc.if_else(is_integer, 4, 1))
        is_distinctive = is_long
        if len(integers):
            span = float(integers[-1]) - float(integers[0])
            is_sparse = span > 100 * len(integers) or integers[0] > 10 * span
            if not is_sparse:
                is_distinctive = pc.and_not(is_long, is_integer)
        ids = set(map(_normalize_id, self._ids.filter(is_distinctive).to_pylist()))
        return ids - {*MISSING_MARKERS, *BOOLEAN_WORDS}

    def _sample_items(self, column: Column) -> dict[int, list[str]]:
        """Return the list items of some rows that are not blank, by row index."""
        is_text = column.is_text or pa.types.is_dictionary(column.cells.type)
        if not (is_text or column.is_numeric or column.is_list):
            return {}
        if column.is_list and pa.types.is_floating(column.cells.type.value_type):
            return {}
        rows = np.arange(0, len(column), math.ceil(len(column) / _MAX_SCANNED_ROWS))
        text = column[rows].to_nullable_text()
        positions = sample_evenly(pc.indices_nonzero(text.is_valid()), _SAMPLE_SIZE).to_numpy()
        rows = rows[positions]
        text = text.take(positions)
        if set(text.unique().to_pylist()) <= {"0", "1"}:
            return {}
        is_fraction = pc.match_substring_regex(text, r"^\[?-?\d*\.\d*[1-9]\d*($|[eE, ])")
        if pc.sum(is_fraction).as_py() > len(text) / 2:
            return {}
        cells = zip(rows.tolist(), text.to_pylist(), strict=True)
        return {row: self._split_items(cell) for row, cell in cells}

    def _split_items(self, cell: str) -> list[str]:
        """Split a list of ids, which may themselves contain spaces or separators."""
        cell = _normalize_id(cell)
        if cell.isalnum() or cell in self._index_by_id:
            return [cell]
        items = []
        for item in map(_normalize_id, _ITEM_SEPARATOR.split(cell[:1000])):
            items += [item] if item in self._index_by_id else item.split()
        return items

    def _has_reference_name(self, column: Column, has_lists: bool) -> bool:
        """Return whether the name is like `referrer`, or like `ref_user_id` beside `user_id`."""
        assert self.id_column is not None
        words = split_name(column.name)
        id_words = split_name(self.id_column.name)
        if id_words[1:] == ["id"] and words[-2:] == id_words:
            return True
        name = " ".join(words)
        return bool(_REFERENCE_NAME.fullmatch(name) or (has_lists and _LIST_NAME.fullmatch(name)))

    def _follows_edges(self, items_by_row: dict[int, list[str]]) -> bool:
        """Return whether most items are the id of their own row, or of one of its neighbours."""
        node_count = len(self._ids)
        if node_count < 20 or len(self._pair_keys) > node_count**2 / 4:
            return False
        keys = np.array(
            [
                row * node_count + self._index_by_id[item]
                for row, items in items_by_row.items()
                for item in items
                if item in self._index_by_id
            ]
        )
        positions = self._pair_keys.searchsorted(keys)
        return bool((self._pair_keys.take(positions, mode="clip") == keys).mean() > 0.8)

    @cached_property
    def _pair_keys(self) -> np.ndarray:
        """The sorted keys of the edges in both directions, and of each node with itself."""
        node_count = len(self._ids)
        source, target = self.edge_index.astype(np.int64)
        loop_keys = np.arange(node_count) * (node_count + 1)
        edge_keys = [source * node_count + target, target * node_count + source]
        return np.sort(np.concatenate([loop_keys, *edge_keys]))

    def _is_unlikely_match(self, matches: set[str]) -> bool:
        """Return whether a measurement would hardly have only these integer ids as its values."""
        if not all(re.match(_INTEGER, item, re.ASCII) for item in matches):
            return False
        ids = self._integer_ids
        numbers = np.array(list(map(int, matches)))
        # The adjacent values estimate how often a measurement equals an id by chance.
        resolution = np.gcd.reduce(np.diff(numbers))
        chance = np.isin(numbers + resolution, ids).mean()
        if chance < 0.7 and max(chance, 0.3) ** len(numbers) < 1e-6:
            return True
        id_count = ids.searchsorted(numbers.max(), "right") - ids.searchsorted(numbers.min())
        # Consecutive ids that start far from 0 are matched over their whole range.
        return bool(len(numbers) >= 20 and ids[0] >= 1000 and id_count > 0.8 * len(ids))


def _normalize_id(text: str) -> str:
    """Return `text` in the form that terms and categories are compared in."""
    text = text.strip() if text.isascii() else unicodedata.normalize("NFKC", text).strip()
    return text.casefold().removesuffix(".0")
