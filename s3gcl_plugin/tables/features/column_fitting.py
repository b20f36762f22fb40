"""Estimating the parameters of a column's features, once its type is known."""

import logging
import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import get_natural_sort_key
from s3gcl_plugin.tables.features.bounds import estimate_bounds
from s3gcl_plugin.tables.features.codes import find_codes
from s3gcl_plugin.tables.features.kinds import (
    BOOLEAN_WORDS,
    Boolean,
    Category,
    Code,
    Date,
    Feature,
    Number,
    Vector,
    parse_lists,
)
from s3gcl_plugin.tables.features.node_references import NodeReferences
from s3gcl_plugin.tables.limits import MAX_CATEGORIES
from s3gcl_plugin.tables.parsing.dates import get_date_order, parse_days
from s3gcl_plugin.tables.parsing.numbers import is_currency_or_percent, parse_numbers
from s3gcl_plugin.tables.parsing.spelling import merge_spellings

CONSTANT_COLUMN_REASON = "has the same value in every row"
"""The reason for :func:`skip_column` to skip a column without variation or missing values."""
ID_COLUMN_REASON = "holds node ids, which a model does not store"
"""The reason for :func:`skip_column` to skip a column that refers to nodes."""

_PERIODS_IN_DAYS = (365.2425, 7.0, 1.0)

logger = logging.getLogger(__name__)


def skip_column(column: Column, reason: str) -> list[Feature]:
    """Warn that `column` is ignored for `reason`, and return its empty list of features."""
    logger.warning(f"{column} {reason}, and is ignored.")
    return []


def fit_boolean(column: Column) -> list[Feature]:
    """Fit a column of true and false."""
    text = column.to_nullable_text()
    has_missing = text.null_count > 0
    words = pc.utf8_lower(text).unique().to_pylist()
    if len(set(map(BOOLEAN_WORDS.get, words))) == 1 and not has_missing:
        return skip_column(column, CONSTANT_COLUMN_REASON)
    return [Boolean(column.name, center=0.0, scale=1.0, has_missing_indicator=has_missing)]


def fit_number(column: Column, unit: str, references: NodeReferences) -> list[Feature]:
    """Fit a column of numbers in `unit`, with one-hot features too if they are codes."""
    hint = _format_type_hint(column)
    numbers = parse_numbers(column, unit, hint)
    is_missing = np.isnan(numbers)
    if is_missing.all():
        return skip_column(column, "is empty")
    if unit and column.is_text and not is_currency_or_percent(unit):
        # A value without the unit, such as `900` among `12k`, may be on another scale.
        is_unitless = pc.match_substring_regex(column.to_text(), r"^[\d.,' +-]+$")
        is_invalid = is_unitless.to_numpy(zero_copy_only=False) & (np.abs(numbers) > 0)
        column.reject_cells(is_invalid, f"lacks the unit '{unit}' of the other values.{hint}")
    if _is_constant(numbers):
        return skip_column(column, CONSTANT_COLUMN_REASON)
    center, scale = _estimate_center_and_scale(numbers[~is_missing])
    bounds = estimate_bounds(numbers[~is_missing], center, scale)
    number = Number(column.name, center, scale, bool(is_missing.any()), unit, bounds=bounds)
    codes = [] if unit else find_codes(column, numbers, references.edge_index)
    codes = [code for code in codes if not references.contains_id(str(code))]
    return [number, Code(column.name, codes)] if codes else [number]


def fit_date(column: Column) -> list[Feature]:
    """Fit a column of dates, with cyclic features for each period that it covers and resolves."""
    days = parse_days(column, hint=_format_type_hint(column))
    is_missing = np.isnan(days)
    if is_missing.all():
        return skip_column(column, "is empty")
    if _is_constant(days):
        return skip_column(column, CONSTANT_COLUMN_REASON)
    distinct_days = np.unique(days[~is_missing])
    span = np.ptp(distinct_days)
    resolution = np.diff(distinct_days).min(initial=np.inf)
    periods = [period for period in _PERIODS_IN_DAYS if 2 * resolution < period <= span / 2]
    center, scale = _estimate_center_and_scale(days[~is_missing])
    has_missing = bool(is_missing.any())
    date_order = get_date_order(column)
    date = Date(column.name, center, scale, has_missing, periods=periods, date_order=date_order)
    return [replace(date, bounds=estimate_bounds(distinct_days, center, scale))]


def fit_vector(column: Column, sample: list[str]) -> list[Feature] | None:
    """Fit a column of lists of numbers. Return None if `sample` shows phone numbers or tags."""
    lengths = pc.list_value_length(parse_lists(column)).fill_null(0).to_numpy()
    lengths = lengths[lengths > 0]
    is_phone = lengths.max() < 6 and all(re.fullmatch(r"\+?[\d ]+", value) for value in sample)
    has_only_integers = not any("." in value for value in sample)
    is_tag_list = has_only_integers and lengths.min() < lengths.max()
    if is_phone or is_tag_list:
        return None
    most_common_length = int(np.bincount(lengths).argmax())
    vector = Vector(column.name, most_common_length)
    _, vectors = vector.parse_vectors(column)
    if len(vectors) == len(column) and _is_constant(vectors):
        return skip_column(column, CONSTANT_COLUMN_REASON)
    return [replace(vector, bounds=estimate_bounds(vectors))]


def fit_category(column: Column, references: NodeReferences) -> list[Feature]:
    """Fit a categorical column. Node ids, and values that occur once, get no feature."""
    values, codes = merge_spellings(column)
    if len(values) == 1:
        return skip_column(column, CONSTANT_COLUMN_REASON)
    counts = np.bincount(codes)
    repeated = [value for value, count in zip(values, counts, strict=True) if count > 1]
    if len(repeated) > MAX_CATEGORIES:
        raise InputError(
            f"{column} has {len(repeated):,} categories, past the limit of {MAX_CATEGORIES:,}. "
            f"Give {column.format_option('text')} or {column.format_option('ignore')} instead."
        )
    if not repeated:
        return skip_column(column, "has a different value in every row")
    singleton_count = len(values) - len(repeated)
    categories = [value for value in repeated if not references.contains_id(value)]
    if not any(categories) and len(categories) < len(repeated):
        return skip_column(column, ID_COLUMN_REASON)
    if len(categories) < len(repeated):
        id_count = len(repeated) - len(categories)
        logger.warning(f"{column}: values that hold a node id ({id_count:,}) get no feature.")
    if singleton_count:
        logger.warning(
            f"{column}: values that occur only once ({singleton_count:,}) get no feature."
        )
    return [Category(column.name, sorted(categories, key=get_natural_sort_key))]


def _is_constant(numbers: np.ndarray) -> bool:
    """Return whether all rows of `numbers` are equal. A missing value is NaN, and equals none."""
    return bool((numbers == numbers[0]).all())


def _estimate_center_and_scale(numbers: np.ndarray) -> tuple[float, float]:
    """Return a robust center and scale. The median keeps a column of mostly zeros sparse."""
    is_binary = ((numbers == 0) | (numbers == 1)).all()
    if is_binary:
        return 0.0, 1.0
    center = np.quantile(numbers, 0.5, method="lower")
    deviations = np.abs(numbers[numbers != center] - center)
    # This quantile is the standard deviation of normal data, and is insensitive to outliers.
    scale = np.quantile(deviations, 0.68) if len(deviations) else 1.0
    return float(center), float(scale)


def _format_type_hint(column: Column) -> str:
    categorical, text, ignore = map(column.format_option, ("categorical", "text", "ignore"))
    return f" Correct it, or give {categorical}, {text} or {ignore}."
