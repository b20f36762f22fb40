"""Parsing the label column as classes or as a regression target. Some nodes may be unlabelled."""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import MISSING_MARKERS, Column
from s3gcl_plugin.tables.limits import MAX_CATEGORIES
from s3gcl_plugin.tables.messages import quote_values
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.class_names import (
    Classes,
    convert_class_names,
    parse_class_value,
    reject_ambiguous_label,
    select_class_names,
)
from s3gcl_plugin.tables.parsing.multilabel import reject_multiple_labels
from s3gcl_plugin.tables.parsing.numbers import cast_plain_numbers
from s3gcl_plugin.tables.parsing.spelling import (
    match_spellings,
    merge_spellings,
    normalize_spelling,
)
from s3gcl_plugin.tables.parsing.task_inference import (
    format_unlabelled_hint,
    has_high_cardinality,
    is_regression_target,
    parse_regression_target,
)
from s3gcl_plugin.tables.strings import has_match

Labels = tuple[np.ndarray | None, Classes | None]
"""`y` and `classes`. For classification, `y` is each node's index in `classes`, or -1. For
regression it is each node's value or NaN, and `classes` is None. Without labels both are None."""

NO_LABEL = -1
"""The class index of an unlabelled node."""
UNKNOWN_CLASS = -2
"""The class index of a label that a fitted model has no class for."""

logger = logging.getLogger(__name__)


def parse_label_column(column: Column, options: TableOptions) -> Labels:
    """Parse `column` for the task in `options.task`, or else for the task that its values imply."""
    column = _mask_unlabelled(column, options.unlabelled)
    if not has_match(column.to_text(), "."):
        logger.warning(f"{column} holds no labels.")
        return None, None
    task = options.task
    if task == "auto":
        task = "number" if is_regression_target(column) else "classes"
        if task == "classes":
            reject_multiple_labels(column)
    if task == "classes":
        return _parse_classes(column, options)

    y = match_labels(column, None, options)
    present = y[~np.isnan(y)]
    if len(np.unique(present)) < 2:
        raise InputError(f"{column} needs at least two different numbers to learn from.")
    logger.info(
        f"Labels: {len(present):,} nodes have a number, from {present.min():g} to "
        f"{present.max():g}. If these are classes, give {format_table_option('task', 'classes')}."
    )
    return y, None


def match_labels(column: Column, classes: Classes | None, options: TableOptions) -> np.ndarray:
    """Parse `column` for a fitted model, regardless of the type and the spelling of its cells.

    Returns:
        Each cell's index in `classes`, `NO_LABEL` or `UNKNOWN_CLASS`. If `classes` is None, each
        cell's number or NaN.
    """
    column = _mask_unlabelled(column, options.unlabelled)
    if classes is None:
        y = parse_regression_target(column)
        negatives = y[y < 0]
        if not column.origin.is_array and len(negatives) > 1 and (negatives == -1).all():
            reject_ambiguous_label(column, "-1", options)
        return y

    values, codes = column.factorize()
    class_names = list(map(str, classes))
    class_index = match_spellings(values, class_names)
    index_by_value = {parse_class_value(name): index for index, name in enumerate(class_names)}
    for code in np.flatnonzero(class_index < 0):
        is_missing = normalize_spelling(values[code]) in (*MISSING_MARKERS, "-1")
        default = NO_LABEL if is_missing else UNKNOWN_CLASS
        class_index[code] = index_by_value.get(parse_class_value(values[code]), default)
    return class_index[codes]


def _mask_unlabelled(column: Column, unlabelled: tuple[str, ...]) -> Column:
    if pa.types.is_dictionary(column.cells.type):
        column = replace(column, cells=column.cells.dictionary_decode())
    if not unlabelled:
        return column
    values, codes = column.factorize()
    is_unlabelled = match_spellings(values, unlabelled) >= 0
    return column.mask_cells(is_unlabelled[codes])


def _parse_classes(column: Column, options: TableOptions) -> Labels:
    verbatim_labels = [label for label in options.keep_label if any(map(str.isalpha, label))]
    values, codes = merge_spellings(column, exclude=verbatim_labels)
    numbers = cast_plain_numbers(column)
    if numbers is not None:
        column.reject_cells(np.isinf(numbers), f"is infinite.{format_unlabelled_hint()}")
    names = select_class_names(column, values, options)
    is_valid_count = 2 <= len(names) <= MAX_CATEGORIES
    if not is_valid_count or (options.task == "auto" and has_high_cardinality(column)):
        raise InputError(
            f"{column} has {len(names):,} different labels for {len(column):,} nodes, but needs 2 "
            f"to {MAX_CATEGORIES:,} classes that nodes share. To fit without labels, give "
            f"{column.format_option('ignore')} instead of {format_table_option('label')}."
        )
    class_by_name = dict(zip(names, convert_class_names(names, column), strict=True))
    names.sort(key=lambda name: class_by_name[name])
    classes = tuple(class_by_name[name] for name in names)
    index_by_name = {name: index for index, name in enumerate(names)}
    class_index = np.array([index_by_name.get(value, NO_LABEL) for value in values])
    y = class_index[codes]
    _log_classes(column, y, names, classes)
    return y, classes


def _log_classes(column: Column, y: np.ndarray, names: list[str], classes: Classes) -> None:
    class_sizes = np.bincount(y[y >= 0])
    singletons = [names[index] for index in np.flatnonzero(class_sizes == 1)]
    if singletons:
        logger.warning(f"{column}: these classes have one node each: {quote_values(singletons)}.")
    message = f"Labels: {class_sizes.sum():,} nodes in {len(names)} classes, {quote_values(names)}."
    if type(classes[0]) in (int, float) and len(classes) > 2:
        message += f" For regression, give {format_table_option('task', 'number')}."
    logger.info(message)
