"""Detecting a label column whose cells each list several labels."""

import re
from collections import Counter

import pyarrow.compute as pc

from s3gcl_plugin.errors import format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.strings import sample_evenly

_SAMPLE_SIZE = 5000
_LIST_SEPARATOR = r"[|;,\t\n]"
_AMBIGUOUS_SEPARATORS = (r"[/+&]", r"\s+")  # these are also common within the name of a class
_MIN_AMBIGUOUS_COMBINATIONS = 6
_ANY_SEPARATOR = r"\s+and\s+|[/+&:_\s-]+"
_MIN_STANDALONE_COMBINATIONS = 3
_QUOTED_LIST = r"""^[\[{]\s*['"].*['"](,\s*|\s+)['"].*[\]}]$"""
_BRACKETS = re.compile(r"\[.*\]|\{.*\}|\(.*\)", re.DOTALL)


def reject_multiple_labels(column: Column) -> None:
    """Raise :class:`InputError` if the cells of `column` look like lists of labels."""
    if column.is_list:
        is_multiple = pc.greater(pc.list_value_length(column.cells), 1)
    elif column.is_numeric:
        return
    else:
        text = column.to_text()
        values = sample_evenly(text.unique(), _SAMPLE_SIZE).to_pylist()
        separator = _find_separator(values)
        is_multiple = pc.match_substring_regex(text, separator or _QUOTED_LIST)
    column.reject_cells(
        is_multiple,
        "looks like several labels for one node, but a model predicts one label per node. Fit a "
        f"yes/no column for each label, or give {format_table_option('task', 'classes')} to keep "
        "each combination as a class.",
    )


def _find_separator(values: list[str]) -> str:
    """Return the pattern of a separator that combines recurring labels in `values`, or ''."""
    if _has_recombined_items(_split_values(values, _LIST_SEPARATOR)):
        return _LIST_SEPARATOR
    for separator in _AMBIGUOUS_SEPARATORS:
        if _has_interchangeable_items(_split_values(values, separator)):
            return separator
    if _has_standalone_items(_split_values(values, _ANY_SEPARATOR)):
        return _ANY_SEPARATOR
    return ""


def _split_values(values: list[str], separator: str) -> set[tuple[str, ...]]:
    item_lists = set()
    for value in values:
        content = value[1:-1] if _BRACKETS.fullmatch(value) else value
        items = [item.strip(" \r'\"") for item in re.split(separator, content.casefold())]
        item_lists.add(tuple(filter(None, items)))
    return item_lists - {()}


def _has_recombined_items(item_lists: set[tuple[str, ...]]) -> bool:
    """Return whether most combinations consist of items that also occur in other labels.

    One of the items must also change position, which the fields of `Paris, TX` never do.
    """
    item_counts = Counter(item for items in item_lists for item in set(items))
    combinations = [items for items in item_lists if len(set(items)) > 1]
    first_items = {items[0] for items in item_lists}
    later_items = {item for items in combinations for item in items[1:]}
    movable_items = first_items & later_items
    recombined_count = 0
    for items in combinations:
        recurring_items = {item for item in items if item_counts[item] > 1}
        if len(recurring_items) > 1 and recurring_items & movable_items:
            recombined_count += 1
    return recombined_count > len(combinations) / 2


def _has_standalone_items(item_lists: set[tuple[str, ...]]) -> bool:
    """Return whether all items are labels on their own too, and one changes its position."""
    combinations = [items for items in item_lists if len(set(items)) > 1]
    if len(combinations) < _MIN_STANDALONE_COMBINATIONS:
        return False
    standalone_items = {items[0] for items in item_lists if len(items) == 1}
    first_items = {items[0] for items in combinations}
    later_items = {item for items in combinations for item in items[1:]}
    has_only_numbers = all(map(str.isdecimal, standalone_items))  # as in the ranges 1-2 and 2-3
    if has_only_numbers or not first_items & later_items:
        return False
    return first_items | later_items <= standalone_items


def _has_interchangeable_items(item_lists: set[tuple[str, ...]]) -> bool:
    """Return whether most items both start and continue combinations, unlike `very good`."""
    combinations = [items for items in item_lists if len(set(items)) > 1]
    if len(combinations) < _MIN_AMBIGUOUS_COMBINATIONS:
        return False
    first_items = {items[0] for items in combinations}
    later_items = {item for items in combinations for item in items[1:]}
    item_count = len(first_items | later_items)
    is_dense = len(combinations) > item_count
    return is_dense and len(first_items & later_items) >= item_count / 2
