"""Finding the labels of a node table, and the columns that must therefore not be features."""

import logging
from typing import NamedTuple

from s3gcl_plugin.errors import format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import is_name_in, is_unnamed
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.parsing.label_leakage import LeakDetector
from s3gcl_plugin.tables.parsing.labels import Labels, parse_label_column
from s3gcl_plugin.tables.parsing.multilabel import reject_multiple_labels
from s3gcl_plugin.tables.parsing.task_inference import has_high_cardinality, is_regression_target
from s3gcl_plugin.tables.table import Table

logger = logging.getLogger(__name__)


class TableLabels(NamedTuple):
    """The labels of a node table, and the names of the columns that hold them, primary first."""

    labels: Labels
    column_names: list[str]


def find_label_name(table: Table, has_y: bool) -> str:
    """Return the name of the label column, or '' if there is none.

    Args:
        table: The node table.
        has_y: Whether the labels are a Python argument, which makes the column optional.
    """
    options = table.origin.options
    if options.label and (not has_y or options.label in table):
        return table[options.label].name
    reserved_names = [options.id, *options.ignore, *options.categorical, *options.text]
    if "label" in table and not is_name_in("label", reserved_names):
        return table["label"].name
    return ""


def read_table_labels(
    table: Table, label_name: str, y: Column | None, ids: Ids, id_name: str
) -> TableLabels:
    """Parse the labels, and find every column that duplicates them.

    Args:
        table: The node table.
        label_name: The result of :func:`find_label_name`.
        y: Aligned labels from Python, which take precedence over the column `label_name`.
        ids: The node ids.
        id_name: The name of the id column.
    """
    options = table.origin.options
    names = [label_name] if label_name else []
    if y is not None:
        column = y
        if y.name not in ("", "label"):
            names.insert(0, y.name)
    elif not label_name:
        return TableLabels((None, None), [])
    else:
        column = table[label_name]
        if not options.label and options.task == "auto" and _has_display_names(column, ids):
            reject_multiple_labels(column)
            logger.warning(
                f"{column} holds names rather than classes, and is ignored. To predict it, give "
                f"{format_table_option('label', label_name)}; to use it as a feature, "
                f"{column.format_option('text')}."
            )
            return TableLabels((None, None), names)

    labels = parse_label_column(column, options)
    label_values, classes = labels
    if label_values is not None:
        others = table.iter_columns([id_name, *names, *options.ignore])
        named_others = (other for other in others if not is_unnamed(other.name))
        leaks = LeakDetector(label_values, classes, column.name).find_leaks(named_others)
        for name, reason in leaks.items():
            logger.warning(f"{table[name]} {reason}")
        names += leaks
    return TableLabels(labels, names or [options.label or "label"])


def _has_display_names(column: Column, ids: Ids) -> bool:
    """Return whether `column` has each node's name or id, as Gephi's `Label` column does."""
    if not has_high_cardinality(column):
        return False
    return column.to_text().equals(ids.text) or not is_regression_target(column)
