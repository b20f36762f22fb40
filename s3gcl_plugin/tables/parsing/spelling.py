"""Matching the spelling variants of one value: `Chess` and `chess`, or `1` and `1.0`."""

import logging
import re
import unicodedata
from collections.abc import Container, Sequence

import numpy as np

from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.messages import quote_value

logger = logging.getLogger(__name__)


def normalize_spelling(value: str) -> str:
    """Normalize the case and spacing of `value`, and remove a trailing `.0` or `.`."""
    words = unicodedata.normalize("NFKC", value).casefold().split()
    return re.sub(r"^([+-]?\d+)[.,]00?$|(?<=\w)\.$", r"\1", " ".join(words))


def merge_spellings(column: Column, exclude: Container[str] = ()) -> tuple[list[str], np.ndarray]:
    """Factorize `column`, treating the spelling variants of a value as equal.

    Args:
        column: The cells.
        exclude: Spellings that are not merged with any other.

    Returns:
        The distinct values in their most frequent spellings, and each cell's index among them.
    """
    values, codes = column.factorize()
    counts = np.bincount(codes, minlength=len(values))
    codes_by_frequency = sorted(range(len(values)), key=lambda code: (-counts[code], values[code]))
    group_by_key: dict[str | int, int] = {}
    group_names: list[str] = []
    group_by_code = np.empty(len(values), np.int64)
    example = ""
    for code in codes_by_frequency:
        value = values[code]
        group_key = code if value in exclude else normalize_spelling(value)
        group = group_by_key.setdefault(group_key, len(group_names))
        group_by_code[code] = group
        if group == len(group_names):
            group_names.append(value)
        elif not example:
            example = f"{quote_value(value)} counts as {quote_value(group_names[group])}"
    if example:
        logger.info(f"{column}: spellings of one value are merged, so {example}.")
    return group_names, group_by_code[codes]


def match_spellings(values: Sequence[str], names: Sequence[str]) -> np.ndarray:
    """Return each value's index in `names`, or -1. An exact match precedes a normalized one."""
    exact = {name: index for index, name in enumerate(names)}
    normalized = {normalize_spelling(name): index for name, index in reversed(exact.items())}
    indices = [
        exact[value] if value in exact else normalized.get(normalize_spelling(value), -1)
        for value in values
    ]
    return np.array(indices, np.int64)
