"""Parsing numbers with either decimal mark, thousands separators or a unit."""

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.strings import factorize_strings, has_match

_CURRENCY = r"[A-Z]{0,2}[$£¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|PLN|kr|zł"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+−(]?)(?:(?P<before>{_CURRENCY})\s?(?P<minus>[-−]?))?"
    r"(?P<digits>[.,]?\d[\d.,'’\s]{0,400}?(?:[eE][+-]?\d+)?)"
    rf"\s?(?P<after>%|{_CURRENCY}|°?[^\W\d_]{{1,10}}[23]?(?:/\w{{1,3}})?)?\)?"
)
_MULTIPLIER = re.compile(r"[kKMB]|[bm]n|[Mm]io|Mrd|thousand|[bm]illion")
_THOUSANDS_SEPARATOR = {".": ",", ",": "."}  # by decimal mark
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{separator}'’\s]\d\d)*([{separator}'’\s]\d{{3}})+)([{mark}]\d*)?"
        r"([eE][+-]?\d+)?"
    )
    for mark, separator in _THOUSANDS_SEPARATOR.items()
}
# Numbers that determine the decimal mark, such as `1.5` and `1,234,567`, but not `1.234`.
_UNAMBIGUOUS_NUMBER = {
    mark: rf"[{mark}](\d\d?|\d{{4,}}|\d+[eE][+-]?\d+)[^\d.,]*$"
    rf"|(^\D*0?|\d{{4}}|\d[^\d{mark}]\d{{3}})[{mark}]\d+\D*$"
    rf"|[{separator}]\d{{2,3}}[{separator}]\d{{3}}"
    for mark, separator in _THOUSANDS_SEPARATOR.items()
}


def parse_numbers(column: Column, unit: str = "", hint: str = "") -> np.ndarray:
    """Return the cells as float64, with NaN for missing values.

    Args:
        column: The numbers.
        unit: The unit that the cells may include. If it is '', they may share a currency or `%`.
        hint: Text to append to the error for a cell that is not a number.
    """
    if unit == "s" and pa.types.is_duration(column.cells.type):
        return column.cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
    numbers = cast_plain_numbers(column)
    if numbers is None:
        text = column.to_nullable_text()
        mark = _resolve_decimal_mark(column, text)
        if not has_match(text, f"[{_THOUSANDS_SEPARATOR[mark]}]"):
            numbers = _cast_to_float(pc.replace_substring(text, mark, "."))
        if numbers is None:
            numbers = _parse_amounts(column, text, mark, unit, hint)
    column.reject_cells(np.isinf(numbers), f"is not a finite number.{hint}")
    return numbers


def parse_float32(column: Column) -> np.ndarray:
    """Return the cells as float32, rejecting missing and out-of-range values."""
    numbers = parse_numbers(column)
    maximum = np.finfo(np.float32).max
    is_valid = np.abs(numbers) <= maximum
    column.reject_cells(~is_valid, "must be a number that fits float32.")
    return numbers.astype(np.float32)


def cast_plain_numbers(column: Column) -> np.ndarray | None:
    """Return the cells as float64 if Arrow can cast them, which is the fast path, or else None."""
    if column.is_numeric or pa.types.is_boolean(column.cells.type):
        return _cast_to_float(column.cells)
    mark = _get_decimal_mark(column)
    has_decimal_point = mark == "." or (mark == "auto" and column.origin.separator != ";")
    return _cast_to_float(column.cells) if column.is_text and has_decimal_point else None


def count_units(values: Iterable[str]) -> Counter[str]:
    """Count the `values` that are numbers, by unit. A number without a unit counts under ''."""
    unit_counts: Counter[str] = Counter()
    for value in values:
        amount = _match_amount(value)
        if amount and any(pattern.fullmatch(amount["digits"]) for pattern in _DIGITS.values()):
            unit_counts[_get_unit(amount)] += 1
    return unit_counts


def count_unitless_numbers(values: Iterable[str]) -> int:
    """Count the `values` that are numbers without a unit."""
    return count_units(values)[""]


def choose_unit(unit_counts: Counter[str]) -> str:
    """Return a column's unit: a currency or `%` if it has one, or else the most frequent unit."""
    return max(
        unit_counts,
        key=lambda unit: (is_currency_or_percent(unit), unit_counts[unit]),
        default="",
    )


def is_currency_or_percent(unit: str) -> bool:
    """Return whether `unit` is a currency or `%`, which cells may omit, unlike `k` or `kg`."""
    return re.fullmatch(f"%|{_CURRENCY}", unit) is not None


def is_multiplier(unit: str) -> bool:
    """Return whether `unit` abbreviates a power of ten, as in `12k`."""
    return _MULTIPLIER.fullmatch(unit) is not None


def infer_decimal_mark(text: pa.Array) -> str:
    """Return the decimal mark of the numbers in `text`, or '' if it is ambiguous."""
    marks = [mark for mark, pattern in _UNAMBIGUOUS_NUMBER.items() if has_match(text, pattern)]
    return marks[0] if len(marks) == 1 else ""


def _match_amount(value: str) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(unicodedata.normalize("NFKC", value))


def _get_unit(amount: re.Match[str]) -> str:
    unit = amount["before"] or amount["after"] or ""
    return unit.removesuffix("s") if len(unit) > 3 else unit  # `1 year` and `2 years` share one


def _cast_to_float(cells: pa.Array) -> np.ndarray | None:
    with contextlib.suppress(pa.ArrowInvalid):
        cells[:16].cast(pa.float64(), safe=False)  # a failing cast is slow, so try a prefix first
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return None


def _get_decimal_mark(column: Column) -> str:
    """Return the decimal mark from the options or from an earlier batch, or else `auto`."""
    return column.origin.inferred_formats.get(column.name, column.origin.options.decimal)


def _resolve_decimal_mark(column: Column, text: pa.Array) -> str:
    """Return the decimal mark from the options, or else from the column, or else from the file."""
    origin = column.origin
    mark = _get_decimal_mark(column)
    if mark != "auto":
        return mark
    if not has_match(text, r"[.,]\d"):
        return "."
    mark = infer_decimal_mark(text)
    if not mark:
        mark = "." if has_match(text, r"^-?[$£]") else origin.decimal_mark
    if not mark:
        ambiguous_pattern = r"[.,]\d" if origin.separator == ";" else r",\d"
        column.reject_cells(
            pc.match_substring_regex(text, ambiguous_pattern),
            "could have a decimal mark or a thousands separator. Name the decimal mark, with "
            f"{format_table_option('decimal', '.')} or {format_table_option('decimal', ',')}.",
        )
    return origin.inferred_formats.setdefault(column.name, mark or ".")


def _parse_amounts(column: Column, text: pa.Array, mark: str, unit: str, hint: str) -> np.ndarray:
    """Parse each distinct value once. A value that is not a number becomes infinity."""
    values, codes = factorize_strings(text)
    numbers = np.full(len(values), np.inf)
    has_unit = np.zeros(len(values), bool)
    currency_suffixes = set()
    for code, value in enumerate(values):
        amount = _match_amount(value)
        if not amount or not _DIGITS[mark].fullmatch(amount["digits"]):
            continue
        cell_unit = _get_unit(amount)
        if not unit and is_currency_or_percent(cell_unit):
            unit = cell_unit
        if cell_unit and cell_unit != unit:
            expected = f"in {quote_value(unit)}" if unit else "a plain number"
            column.reject_cells(codes == code, f"is not {expected}, unlike the other values.{hint}")
        if amount["before"] and amount["digits"] != "0":  # `$12k` beside `$900`
            suffix = amount["after"] or ""
            currency_suffixes.add("" if is_currency_or_percent(suffix) else suffix.casefold())
            if len(currency_suffixes) > 1:
                column.reject_cells(codes == code, f"has another unit than earlier values.{hint}")
        has_unit[code] = bool(cell_unit)
        digits = re.sub(rf"[{_THOUSANDS_SEPARATOR[mark]}'’\s]", "", amount["digits"])
        number = float(digits.replace(",", "."))
        if amount["sign"] not in ("", "+") or amount["minus"]:
            number = -number
        numbers[code] = number / 100 if cell_unit == "%" else number
    if unit == "%" and has_unit.any():
        # A bare number among percentages is a fraction, unless it is far larger than all of them.
        is_too_large = np.abs(numbers) > 2 * np.abs(numbers[has_unit]).max()
        invalid_codes = np.flatnonzero(is_too_large & np.isfinite(numbers))
        reason = f"lacks the unit '%' of the other values.{hint}"
        column.reject_cells(np.isin(codes, invalid_codes), reason)
    return np.append(numbers, np.nan)[codes]  # a missing value has the code -1
