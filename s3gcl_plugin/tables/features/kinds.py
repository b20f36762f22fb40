"""The encoders of numeric, boolean, date, categorical and vector columns."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, get_args, get_origin

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.tables.column import MISSING_MARKERS, Column
from s3gcl_plugin.tables.features.bounds import count_out_of_range, widen_bounds
from s3gcl_plugin.tables.features.units import check_unit
from s3gcl_plugin.tables.parsing.dates import parse_days
from s3gcl_plugin.tables.parsing.numbers import cast_plain_numbers, parse_float32, parse_numbers
from s3gcl_plugin.tables.parsing.spelling import match_spellings, normalize_spelling
from s3gcl_plugin.tensors.blocks import BlockKind

BOOLEAN_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
"""The values that identify a boolean column, in lower case."""
_BOOLEAN_ABBREVIATIONS = {"1": 1.0, "t": 1.0, "y": 1.0, "0": 0.0, "f": 0.0, "n": 0.0}
_LOG_THRESHOLD = 3.0  # the z-score above which a number is compressed logarithmically


class CellCounts(NamedTuple):
    """The numbers of cells in a batch that differ from those that a feature was fitted on.

    Attributes:
        unseen: The missing or unseen values that have no feature.
        out_of_range: The values that are far outside the fitted range.
    """

    unseen: int = 0
    out_of_range: int = 0


@dataclass(frozen=True)
class Feature:
    """The encoder of the column `name`. Its fields are validated, as they may come from a file."""

    kind: ClassVar[str]
    block: ClassVar[BlockKind] = "columns"

    name: str

    def __post_init__(self) -> None:
        for spec in fields(self):
            self._check_field(spec.name, _has_type(getattr(self, spec.name), spec.type))

    @property
    def width(self) -> int:
        """The number of features."""
        return 1

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        """Write the features of `column` into `out`, a zero-filled array [width, rows]."""
        raise NotImplementedError

    def _check_field(self, field_name: str, is_valid: bool) -> None:
        if not is_valid:
            value = getattr(self, field_name)
            raise ValueError(f"the {field_name} of column {self.name!r} is {value!r:.40}")


@dataclass(frozen=True)
class BoundedFeature(Feature):
    """A numeric feature. `bounds` is its coarse fitted range, or empty if that is unknown."""

    bounds: list[float] = field(default_factory=list, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        is_interval = len(self.bounds) == 2 and self.bounds[0] <= self.bounds[1]
        self._check_field("bounds", is_interval or not self.bounds)


@dataclass(frozen=True)
class Plain(BoundedFeature):
    """An unscaled number, for a column of a feature matrix that has column names."""

    kind: ClassVar[str] = "plain"

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        out[0] = parse_float32(column)
        return CellCounts(out_of_range=count_out_of_range(out[0], self.bounds))


@dataclass(frozen=True)
class Number(BoundedFeature):
    """z = (value - `center`) / `scale`, or `3 + log(|z| - 2)` with z's sign where `|z| > 3`.

    A missing value is 0. With `has_missing_indicator`, a second feature is 1 for a missing value.
    A cell may include `unit`.
    """

    kind: ClassVar[str] = "number"

    center: float
    scale: float
    has_missing_indicator: bool
    unit: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_field("scale", self.scale > 0)

    @property
    def width(self) -> int:
        return 2 if self.has_missing_indicator else 1

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        numbers = None if self.unit else cast_plain_numbers(column)  # these have no unit to check
        if numbers is None or np.isinf(numbers).any():
            numbers = parse_numbers(column, self.unit)
            magnitude = abs(self.center) + self.scale
            limit = max(map(abs, widen_bounds(self.bounds)))
            check_unit(column, numbers, self.unit, magnitude, limit)
        return self._encode_numbers(numbers, out)

    def _encode_numbers(self, numbers: np.ndarray, out: np.ndarray) -> CellCounts:
        with np.errstate(over="ignore"):
            z = (numbers - self.center) / self.scale
            out[0] = z
        # NaN fails the comparison, so one pass finds both outliers and missing values.
        irregular_index = np.flatnonzero(~(np.abs(z) <= _LOG_THRESHOLD))
        is_missing = np.isnan(z[irregular_index])
        outlier_index = irregular_index[~is_missing]
        missing_index = irregular_index[is_missing]

        outliers = z[outlier_index]
        excess = np.minimum(np.abs(outliers), np.finfo(z.dtype).max) - _LOG_THRESHOLD
        out[0, outlier_index] = np.copysign(_LOG_THRESHOLD + np.log1p(excess), outliers)
        out[0, missing_index] = 0
        out_of_range_count = count_out_of_range(numbers, self.bounds)
        if not self.has_missing_indicator:
            return CellCounts(len(missing_index), out_of_range_count)
        out[1, missing_index] = 1
        return CellCounts(out_of_range=out_of_range_count)


@dataclass(frozen=True)
class Boolean(Number):
    """A :class:`Number` that is written true or false, yes or no, or 1 or 0, in any case."""

    kind: ClassVar[str] = "boolean"

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        values, codes = column.factorize()
        lookup = BOOLEAN_WORDS | _BOOLEAN_ABBREVIATIONS | dict.fromkeys(MISSING_MARKERS, np.nan)
        distinct_numbers = [lookup.get(normalize_spelling(value), np.inf) for value in values]
        numbers = np.array(distinct_numbers)[codes]
        column.reject_cells(np.isinf(numbers), "is neither true nor false.")
        return self._encode_numbers(numbers, out)


@dataclass(frozen=True)
class Date(Number):
    """A :class:`Number` of days since 1970, then a sine and a cosine for each of `periods`.

    `date_order` is `dmy` or `mdy` if the fitted dates had that order. It resolves ambiguous dates.
    """

    kind: ClassVar[str] = "date"

    periods: list[float] = field(default_factory=list)
    date_order: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_field("periods", all(period > 0 for period in self.periods))

    @property
    def width(self) -> int:
        return super().width + 2 * len(self.periods)

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        days = parse_days(column, self.date_order)
        angles = 2 * np.pi * days / np.array(self.periods)[:, None]
        cyclic_out = out[super().width :]
        cyclic_out[0::2] = np.nan_to_num(np.sin(angles))
        cyclic_out[1::2] = np.nan_to_num(np.cos(angles))
        return self._encode_numbers(days, out)


@dataclass(frozen=True)
class Category(Feature):
    """A one-hot encoding of `values`. A missing value is the category ''."""

    kind: ClassVar[str] = "category"

    values: list[str]

    @property
    def width(self) -> int:
        return len(self.values)

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        values, codes = column.factorize()
        category_index = match_spellings(values, self.values)[codes]
        known_rows = np.flatnonzero(category_index >= 0)
        out[category_index[known_rows], known_rows] = 1
        return CellCounts(unseen=len(category_index) - len(known_rows))


@dataclass(frozen=True)
class Code(Feature):
    """A one-hot encoding of the integers `values`, in addition to the column's :class:`Number`."""

    kind: ClassVar[str] = "code"

    values: list[int]

    @property
    def width(self) -> int:
        return len(self.values)

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        codes = np.array(self.values, np.float64)
        out[:] = codes[:, None] == parse_numbers(column)
        return CellCounts()


@dataclass(frozen=True)
class Vector(BoundedFeature):
    """A list of `size` unscaled numbers in each cell. A missing value is encoded as zeros."""

    kind: ClassVar[str] = "vector"
    block: ClassVar[BlockKind] = "vector"

    size: int

    @property
    def width(self) -> int:
        return self.size

    def encode_column(self, column: Column, out: np.ndarray) -> CellCounts:
        present_rows, vectors = self.parse_vectors(column)
        out[:, present_rows] = vectors.T
        missing_count = len(column) - len(present_rows)
        return CellCounts(missing_count, count_out_of_range(vectors, self.bounds))

    def parse_vectors(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of the rows that have a vector, and the vectors [rows, size]."""
        lists = parse_lists(column)
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        has_wrong_length = (lengths > 0) & (lengths != self.size)
        column.reject_cells(has_wrong_length, f"is not a list of {self.size} numbers.")
        row_numbers = column.row_numbers.repeat(lengths)
        items = Column(column.origin, column.name, lists.flatten(), row_numbers)
        return np.flatnonzero(lengths), parse_float32(items).reshape(-1, self.size)


def parse_lists(column: Column) -> pa.Array:
    """Return the cells as lists, splitting strings such as `[1, 2]`, `1 2`, `1;2` and `1|2`."""
    if column.is_list:
        return column.cells
    text = pc.replace_substring_regex(column.to_nullable_text(), r"[][(){},;|]", " ")
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.equal(text, ""), None, text)
    return pc.utf8_split_whitespace(text)


def _has_type(value: Any, annotation: Any) -> bool:
    if get_origin(annotation) is list:
        (item_type,) = get_args(annotation)
        return isinstance(value, list) and all(_has_type(item, item_type) for item in value)
    if annotation is float:
        return type(value) in (int, float) and math.isfinite(value)
    return type(value) is annotation
