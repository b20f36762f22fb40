"""Parsing dates and times in their common formats."""

import re
import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.strings import factorize_strings, has_match

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(st|nd|rd|th|\.)?"
_DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|[12]\d{3}-(0\d|1[012])"
    r"|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|([a-z]{{3,9}},? )?({_DAY}[- ]{_MONTH}|{_MONTH} {_DAY}),?[- ](\d\d)?\d\d|{_MONTH} \d{{4}})"
    r"((t|,? +)\d\d?:\d\d[\d:.,]* ?([ap]m)? ?[a-z]{0,4} ?([+-][\d:]+)?)?"
    rf"|[a-z]{{3}} {_MONTH} +\d\d? [\d:]{{8}} (\S+ )?\d{{4}}",  # as Unix and Twitter write them
    re.IGNORECASE,
)
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.]"
_ABOVE_12 = r"(1[3-9]|[23]\d)"
_MILLISECONDS_PER_DAY = 86_400_000
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)


def is_date(value: str) -> bool:
    """Return whether `value` has the format of a date, with or without a time."""
    return _DATE.fullmatch(value) is not None


def parse_days(column: Column, default_order: str = "", hint: str = "") -> np.ndarray:
    """Return the days since 1970 in UTC, with NaN for missing values.

    Args:
        column: The dates.
        default_order: `dmy` or `mdy`, for dates whose order is ambiguous.
        hint: Text to append to the error for a cell that is not a date.
    """
    if column.is_datetime:
        milliseconds = column.cells.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())
        return milliseconds.to_numpy(zero_copy_only=False) / _MILLISECONDS_PER_DAY
    text = column.to_nullable_text()
    text = pc.if_else(pc.starts_with(text, "0000-00-00"), None, text)  # MySQL's missing date
    if has_match(text, _YEAR_LAST):
        text = _reorder_month_first(column, text, default_order)
    values, codes = factorize_strings(text)
    normalized = list(map(_normalize_date, values))
    # pandas warns when it falls back to its slow parser.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        timestamps = pd.to_datetime(normalized, format="mixed", utc=True, errors="coerce")
    distinct_days = timestamps.as_unit("ms").asi8 / _MILLISECONDS_PER_DAY
    distinct_days[timestamps.isna()] = np.inf
    days = np.append(distinct_days, np.nan)[codes]  # a missing value has the code -1
    column.reject_cells(np.isinf(days), f"is not a date.{hint}")
    return days


def get_date_order(column: Column) -> str:
    """Return the date order from the options or from an earlier batch, or '' if it is unknown."""
    origin = column.origin
    order = origin.inferred_formats.get(column.name, origin.options.date_order)
    return "" if order == "auto" else order


def _reorder_month_first(column: Column, text: pa.Array, default_order: str) -> pa.Array:
    order = get_date_order(column) or _infer_date_order(column, text, default_order)
    replacement = r"\2/\1/" if order == "dmy" else r"\1/\2/"
    text = pc.replace_substring_regex(text, _YEAR_LAST, replacement)
    first_part = "day" if order == "dmy" else "month"
    column.reject_cells(
        pc.match_substring_regex(text, rf"^{_ABOVE_12}/\d"),
        f"is not a date, as the column has the {first_part} first. "
        f"See {format_table_option('date_order')}.",
    )
    return text


def _infer_date_order(column: Column, text: pa.Array, default_order: str) -> str:
    """Infer the date order, and record it for the column's later batches."""
    order = default_order
    if has_match(text, rf"^\d\d?[-/.]{_ABOVE_12}[-/.]"):
        order = "mdy"
    elif has_match(text, rf"^{_ABOVE_12}[-/.]\d|^\d\d?\.\d"):  # dotted dates start with the day
        order = "dmy"
    elif not order:
        column.reject_cells(
            pc.match_substring_regex(text, _YEAR_LAST),
            "could start with the day or with the month. Give "
            f"{format_table_option('date_order', 'dmy')} or "
            f"{format_table_option('date_order', 'mdy')}.",
        )
    return column.origin.inferred_formats.setdefault(column.name, order)


def _normalize_date(value: str) -> str | None:
    """Return `value` in a format that pandas parses, or None if it is not a date."""
    if re.fullmatch(r"[2-6]\d{4}(\.\d+)?", value):  # a spreadsheet's serial number
        return (_SPREADSHEET_EPOCH + timedelta(days=float(value))).isoformat()
    if not is_date(value):
        return None
    # A time zone's abbreviation can denote several offsets, so it is removed.
    return re.sub(r"(?<=\d\d|[AP]M) [A-Z]{2,3}T\b(?![+-])", "", value)
