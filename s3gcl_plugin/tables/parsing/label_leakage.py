"""Detecting feature columns that duplicate the labels, as they are or recoded."""

import contextlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column, Origin
from s3gcl_plugin.tables.column_names import is_name_in, split_name
from s3gcl_plugin.tables.parsing.class_names import Classes
from s3gcl_plugin.tables.parsing.labels import match_labels
from s3gcl_plugin.tables.parsing.row_numbers import MIN_ROW_COUNT, parse_serial_numbers
from s3gcl_plugin.tables.parsing.spelling import normalize_spelling
from s3gcl_plugin.tables.parsing.task_inference import parse_regression_target

_MIN_LABEL_COUNT = 20  # fewer labels may equal a feature by chance
_MIN_PARTITION_COUNT = 1e6  # the inverse of the probability of dropping an unrelated column
_RELATIVE_TOLERANCE = 1e-6
_SAMPLE_SIZE = 64


@dataclass(frozen=True)
class LeakDetector:
    """Finds the columns from which the labels can be read off.

    Attributes:
        y: Each node's index in `classes` or -1, or its regression target or NaN.
        classes: The user's label for each class, or None for regression.
        label_name: The name of the label column.
    """

    y: np.ndarray
    classes: Classes | None
    label_name: str = ""

    def find_leaks(self, columns: Iterable[Column]) -> dict[str, str]:
        """Return the message that follows the name of each leaking column, by that name.

        A column that the option `categorical` names is excluded only if it equals the labels,
        or is the regression target on another scale.
        """
        reasons = {}
        class_by_indicator = {}
        for column in columns:
            name = column.name
            with contextlib.suppress(InputError):  # the column's own fitting reports that
                if self._is_copy(column) or self._is_rescaled_target(column):
                    reasons[name] = "equals the labels, and is ignored."
                    continue
                if self.classes is None or is_name_in(name, column.origin.options.categorical):
                    continue
                if self._is_sort_key(column):
                    reasons[name] = format_exclusion(name, "numbers the rows by their label")
                    continue
                if not self._has_one_value_per_class(column[self._sampled_rows]):
                    continue
                codes, is_present = _factorize_spellings(column[self._labelled_rows])
                class_index = self._find_indicated_class(codes)
                if self._is_recoding(column, codes, is_present):
                    reasons[name] = format_exclusion(name, "equals the labels after recoding")
                elif class_index is not None:
                    class_by_indicator[name] = class_index

        # A real feature may identify one class. A one-hot encoding identifies all, or all but one.
        indicated_count = len(set(class_by_indicator.values()))
        if self.classes and indicated_count >= len(self.classes) - 1:
            for name in class_by_indicator:
                reasons[name] = format_exclusion(name, "equals the labels after one-hot encoding")
        return reasons

    def find_matrix_leaks(self, x: np.ndarray, names: list[str], origin: Origin) -> dict[str, str]:
        """Return :meth:`find_leaks` of the columns of `x`, which are called `names`."""
        row_numbers = np.arange(len(x))
        columns = (
            Column(origin, names[index], pa.array(x[:, index].astype(np.float64)), row_numbers)
            for index in self._screen_matrix(x)
        )
        return self.find_leaks(columns)

    @cached_property
    def _labelled_rows(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.y) if self.classes is None else self.y >= 0)

    @cached_property
    def _sampled_rows(self) -> np.ndarray:
        """Some labelled rows, spread over all labels. Most columns are ruled out on these."""
        rows = self._labelled_rows
        rows_by_label = rows[np.argsort(self.y[rows], kind="stable")]
        _, first_positions = np.unique(self.y[rows_by_label], return_index=True)
        label_stride = math.ceil(len(first_positions) / _SAMPLE_SIZE)
        row_stride = math.ceil(len(rows) / _SAMPLE_SIZE)
        first_rows = rows_by_label[first_positions[::label_stride]]
        return np.union1d(first_rows, rows_by_label[::row_stride])

    def _screen_matrix(self, x: np.ndarray) -> np.ndarray:
        """Return the indices of the columns that may leak, judging by the sampled rows."""
        rows = self._sampled_rows[np.argsort(self.y[self._sampled_rows], kind="stable")]
        sample = x[rows].astype(np.float64)
        steps = np.diff(sample, axis=0)
        is_label_step = np.diff(self.y[rows]) > 0
        if self.classes is None:
            steps = steps[is_label_step]
            is_candidate = (steps >= 0).all(0) | (steps <= 0).all(0)
        else:
            is_candidate = (steps[~is_label_step] == 0).all(0)
            is_integer = (sample == sample.round()).all(0)
            is_distinct = (np.diff(np.sort(sample, axis=0), axis=0) > 0).all(0)
            is_candidate |= is_integer & is_distinct & (len(x) >= MIN_ROW_COUNT)
        return np.flatnonzero(is_candidate & (steps != 0).any(0))

    def _is_copy(self, column: Column) -> bool:
        """Return whether `column` has each labelled node's label, in any type or spelling."""
        for rows in (self._labelled_rows[:16], self._labelled_rows):
            try:
                parsed = match_labels(column[rows], self.classes, column.origin.options)
            except InputError:
                return False
            if not np.allclose(parsed, self.y[rows], rtol=_RELATIVE_TOLERANCE, atol=0):
                return False
        if len(self._labelled_rows) >= _MIN_LABEL_COUNT:
            return True
        # With few labels, the missing values must match too. A matrix has none.
        present_count = len(column.to_nullable_text().drop_null())
        return present_count == len(self._labelled_rows) and not column.origin.is_array

    def _has_one_value_per_class(self, sample: Column) -> bool:
        """Return whether the class determines each cell of the sampled rows that is not blank."""
        codes, is_present = _factorize_spellings(sample)
        y = self.y[self._sampled_rows][is_present]
        return _count_pairs(codes[is_present], y) == len(np.unique(y))

    def _is_recoding(self, column: Column, codes: np.ndarray, is_present: np.ndarray) -> bool:
        """Return whether the classes and the `codes` of the labelled rows determine each other."""
        y = self.y[self._labelled_rows]
        if _is_bijection(codes, y):  # a blank is one of the codes, or there is none
            return _is_significant(y) or self._has_derived_form(column)
        is_partial_copy = is_present.mean() >= 0.5 and _is_bijection(
            codes[is_present], y[is_present]
        )
        return bool(is_partial_copy) and _is_significant(y[is_present])

    def _has_derived_form(self, column: Column) -> bool:
        """Return whether `column` shares a word with `label_name`, or the missing rows of `y`."""
        if set(split_name(self.label_name)) & set(split_name(column.name)):
            return True
        if len(self._labelled_rows) == len(self.y):
            return False
        is_present = column.to_nullable_text().is_valid().to_numpy(zero_copy_only=False)
        has_same_blanks = np.array_equal(np.flatnonzero(is_present), self._labelled_rows)
        return has_same_blanks and _is_significant(is_present)

    def _is_rescaled_target(self, column: Column) -> bool:
        """Return whether `column` is the regression target on another scale, as `log_price` is."""
        if self.classes is not None:
            return False
        # Parsing a sample must not decide the decimal mark of the whole column.
        column = replace(column, origin=replace(column.origin, inferred_formats={}))
        for rows in (self._sampled_rows, self._labelled_rows):
            numbers = parse_regression_target(column[rows])
            is_present = ~np.isnan(numbers)
            numbers = numbers[is_present]
            y = self.y[rows][is_present]
            if not (_is_nondecreasing(numbers, y) or _is_nondecreasing(-numbers, y)):
                return False
        if len(y) < max(_MIN_LABEL_COUNT, len(rows) / 2):
            return False
        is_injective = len(np.unique(numbers)) > 0.8 * len(np.unique(y))  # except for rounding
        return is_injective and self._has_derived_form(column)

    def _is_sort_key(self, column: Column) -> bool:
        """Return whether `column` has serial numbers, of which each class has one interval."""
        numbers = parse_serial_numbers(column)
        if numbers is None:
            return False
        rows = self._labelled_rows
        y = self.y[rows[np.argsort(numbers[rows])]]
        run_count = 1 + np.count_nonzero(np.diff(y))
        return run_count == len(np.unique(y)) and _is_significant(y)

    def _find_indicated_class(self, codes: np.ndarray) -> int | None:
        """Return the class that has one of the labelled rows' `codes`, if all others share one."""
        y = self.y[self._labelled_rows]
        class_count = len(np.unique(y))
        if class_count < 3 or codes.max() != 1 or _count_pairs(codes, y) > class_count:
            return None
        for code in np.unique(codes):
            class_indices = np.unique(y[codes == code])
            if len(class_indices) == 1 and _is_significant(y):
                return int(class_indices[0])
        return None


def format_exclusion(name: str, reason: str) -> str:
    """Return the end of the message for the column `name`, which is excluded for `reason`."""
    option = format_table_option("categorical", [name])
    return f"{reason}, and is ignored. To keep it, give {option}."


def _factorize_spellings(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's code, which spelling variants share, and whether it is not blank."""
    values, codes = column.factorize()
    normalized = np.array(list(map(normalize_spelling, values)), object)
    _, merged_codes = np.unique(normalized, return_inverse=True)
    return merged_codes[codes], (normalized != "")[codes]


def _count_pairs(codes: np.ndarray, y: np.ndarray) -> int:
    return len(np.unique(codes * (y.max(initial=0) + 1) + y))


def _is_bijection(codes: np.ndarray, y: np.ndarray) -> bool:
    return _count_pairs(codes, y) == len(np.unique(codes)) == len(np.unique(y))


def _is_nondecreasing(numbers: np.ndarray, y: np.ndarray) -> bool:
    return bool((np.diff(numbers[np.lexsort((numbers, y))]) >= 0).all())


def _is_significant(y: np.ndarray) -> bool:
    """Return whether an unrelated column is unlikely to partition the rows exactly as `y` does."""
    _, group_sizes = np.unique(y, return_counts=True)
    sizes, multiplicities = np.unique(group_sizes, return_counts=True)
    log_partition_count = math.lgamma(len(y) + 1)
    for size, multiplicity in zip(sizes, multiplicities, strict=True):
        log_partition_count -= multiplicity * math.lgamma(size + 1) + math.lgamma(multiplicity + 1)
    return log_partition_count >= math.log(_MIN_PARTITION_COUNT)
