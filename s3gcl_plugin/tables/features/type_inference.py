"""Inferring a column's feature type from the options, its Arrow type and its values."""

import logging
import re
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.tables.column import MISSING_MARKERS, Column
from s3gcl_plugin.tables.column_names import is_name_in, is_unnamed
from s3gcl_plugin.tables.features.column_fitting import (
    CONSTANT_COLUMN_REASON,
    ID_COLUMN_REASON,
    fit_boolean,
    fit_category,
    fit_date,
    fit_number,
    fit_vector,
    skip_column,
)
from s3gcl_plugin.tables.features.kinds import BOOLEAN_WORDS, Feature
from s3gcl_plugin.tables.features.node_references import NodeReferences
from s3gcl_plugin.tables.features.text import parse_text
from s3gcl_plugin.tables.limits import MAX_CATEGORIES
from s3gcl_plugin.tables.parsing.dates import is_date
from s3gcl_plugin.tables.parsing.id_column import is_secondary_id
from s3gcl_plugin.tables.parsing.label_leakage import format_exclusion
from s3gcl_plugin.tables.parsing.numbers import (
    cast_plain_numbers,
    choose_unit,
    count_units,
    is_currency_or_percent,
)
from s3gcl_plugin.tables.parsing.row_numbers import are_row_numbers, parse_serial_numbers
from s3gcl_plugin.tables.parsing.spelling import normalize_spelling
from s3gcl_plugin.tables.strings import has_match, sample_evenly

_SAMPLE_SIZE = 1000  # the number of distinct values that determine a column's type
_MAX_CONSTANT_SPELLINGS = 100
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_NUMBER_LIST = re.compile(rf"[\[({{]?\s*{_NUMBER}([\s,;|]+{_NUMBER})+\s*[\])}}]?|\[{_NUMBER}\]")

logger = logging.getLogger(__name__)


def fit_column(column: Column, references: NodeReferences) -> list[Feature] | None:
    """Infer the type of `column`, and fit its features.

    Returns:
        The features, which are empty for a skipped column. None for text, as all text columns are
        fitted together.
    """
    if is_unnamed(column.name):
        is_frame_index = not column.origin.is_delimited
        return [] if column.is_empty or is_frame_index else skip_column(column, "has no name")
    if column.is_empty:
        return skip_column(column, "is empty")
    if references.is_reference_column(column):
        return skip_column(column, ID_COLUMN_REASON)
    features = _fit_by_type(column, references)
    if features is None and _is_constant_text(column):
        return skip_column(column, CONSTANT_COLUMN_REASON)
    return features


def _fit_by_type(column: Column, references: NodeReferences) -> list[Feature] | None:
    options = column.origin.options
    arrow_type = column.cells.type
    if is_name_in(column.name, options.text):
        return None
    serial_numbers = parse_serial_numbers(column)
    if is_name_in(column.name, options.categorical):
        # No serial number repeats, so such a column is kept as a number or as text.
        if serial_numbers is None:
            return fit_category(column, references)
    elif serial_numbers is not None and are_row_numbers(serial_numbers, column.name):
        logger.warning(f"{column} {format_exclusion(column.name, 'only numbers the rows')}")
        return []
    if pa.types.is_dictionary(arrow_type):
        category_count = len(column.to_text().unique())
        return fit_category(column, references) if category_count <= MAX_CATEGORIES else None
    if is_secondary_id(column):
        return skip_column(column, "looks like another id")
    if column.is_datetime:
        return fit_date(column)
    if pa.types.is_duration(arrow_type):
        return fit_number(column, "s", references)
    if not pa.types.is_boolean(arrow_type) and cast_plain_numbers(column) is not None:
        return fit_number(column, "", references)
    return _fit_by_value_format(column, references)


def choose_analyzer(column: Column) -> str:
    """Return `words` for long texts and tags, and `characters` for names, which share few words."""
    text = parse_text(column)
    text = text.filter(pc.not_equal(text, ""))
    word_lists = pc.utf8_split_whitespace(sample_evenly(text, _SAMPLE_SIZE))
    is_long = len(word_lists.flatten()) > 8 * len(word_lists)
    is_integer_list = not has_match(text, r"[^\d ]")
    return "words" if is_long or is_integer_list or _is_tag_list(column) else "characters"


def _fit_by_value_format(column: Column, references: NodeReferences) -> list[Feature] | None:
    """Fit a column of strings or lists as the type that at least half of its values match."""
    sample = _sample_distinct_values(column)
    if not sample:
        return skip_column(column, "is empty")
    if all(value.lower() in BOOLEAN_WORDS for value in sample):
        return fit_boolean(column)
    min_count = len(sample) / 2
    if sum(map(is_date, sample)) >= min_count:
        return fit_date(column)

    unit_counts = count_units([] if column.is_list else sample)
    number_count = unit_counts.total()
    list_count = sum(bool(_NUMBER_LIST.fullmatch(value)) for value in sample)
    if list_count >= min_count and list_count > number_count:
        return fit_vector(column, sample)
    if number_count >= min_count and not _is_nominal_with_digits(column, sample, unit_counts):
        return fit_number(column, choose_unit(unit_counts), references)
    if _has_low_cardinality(column) and not _is_tag_list(column):
        return fit_category(column, references)
    return None


def _is_constant_text(column: Column) -> bool:
    values = parse_text(column).unique()
    if len(values) > _MAX_CONSTANT_SPELLINGS:
        return False
    return len(set(map(normalize_spelling, values.to_pylist()))) == 1


def _sample_distinct_values(column: Column) -> list[str]:
    if column.is_list:
        column = replace(column, cells=column.cells.drop_null()[:_SAMPLE_SIZE])
    values = column.to_nullable_text().drop_null().unique()
    return sample_evenly(values, _SAMPLE_SIZE).to_pylist()


def _is_nominal_with_digits(column: Column, sample: list[str], unit_counts: Counter[str]) -> bool:
    """Distinguish categories such as `1st` and `2nd`, or `2` and `3+`, from numbers with typos."""
    suffixes = [unit for unit in unit_counts if unit and not is_currency_or_percent(unit)]
    unitless_count = unit_counts[""] - sample.count("0")  # a zero needs no unit
    if len(suffixes) > 1 or (suffixes and unitless_count > 0):
        return len(suffixes) > 3 or _has_low_cardinality(column)
    if len(sample) > 12:
        return False
    non_numbers = pa.array([value for value in sample if not count_units([value])], pa.string())
    non_number_count = pc.sum(pc.is_in(column.to_text(), non_numbers)).as_py()
    return non_number_count >= 5


def _has_low_cardinality(column: Column) -> bool:
    """Return whether `column` has few distinct values, most of which occur in several rows."""
    values, counts = parse_text(column).value_counts().flatten()
    is_present = pc.invert(pc.is_in(values, pa.array(MISSING_MARKERS)))
    counts = counts.filter(is_present).to_numpy()
    singleton_count = (counts == 1).sum()
    return len(counts) < MAX_CATEGORIES and singleton_count <= max(counts.sum() / 10, 10)


def _is_tag_list(column: Column) -> bool:
    """Return whether the cells combine a few items in many ways, unlike `Paris, France`."""
    if column.is_list:
        return True
    values = column.to_text().unique()[: 10 * _SAMPLE_SIZE]
    item_lists = pc.split_pattern_regex(pc.utf8_trim(values, "[]"), r"\s*[,;|]\s*")
    if len(item_lists.flatten().unique()) >= len(item_lists):
        return False
    return pc.mean(pc.list_value_length(item_lists)).as_py() > 1.25
