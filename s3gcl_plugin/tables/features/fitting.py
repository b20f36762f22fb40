"""Fitting an :class:`~s3gcl_plugin.tables.encoding.Encoding` to a node table."""

import logging
from collections.abc import Iterable

import numpy as np

from s3gcl_plugin.errors import ErrorCollector, InputError, format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.column_names import get_natural_sort_key, normalize_name
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.features.column_fitting import skip_column
from s3gcl_plugin.tables.features.kinds import Feature
from s3gcl_plugin.tables.features.node_references import NodeReferences
from s3gcl_plugin.tables.features.sentences import Sentence
from s3gcl_plugin.tables.features.serialization import FEATURE_CLASSES
from s3gcl_plugin.tables.features.text import fit_text_columns
from s3gcl_plugin.tables.features.type_inference import choose_analyzer, fit_column
from s3gcl_plugin.tables.limits import MAX_FEATURES
from s3gcl_plugin.tables.matrix import Matrix
from s3gcl_plugin.tables.messages import quote_values
from s3gcl_plugin.tables.table import Table

logger = logging.getLogger(__name__)


def fit_encoding(
    table: Table, id_column: str, exclude: Iterable[str], edge_index: np.ndarray
) -> tuple[Encoding, Matrix]:
    """Fit an encoding to `table`, and return it with the table's features.

    Args:
        table: The node table.
        id_column: The name of the id column, which is not a feature.
        exclude: Other columns that are not features, in addition to the option `ignore`.
        edge_index: The edges [2, E], which help to distinguish codes and ids from measurements.
    """
    options = table.origin.options
    errors = ErrorCollector()
    for name in (*options.ignore, *options.categorical, *options.text):
        with errors.collect():
            table.require_column(name)

    # Sorting makes the encoding independent of the order of the table's columns.
    columns = list(table.iter_columns([id_column, *exclude, *options.ignore]))
    columns.sort(key=lambda column: get_natural_sort_key(normalize_name(column.name)))
    references = NodeReferences(table.get_column(id_column), edge_index)
    features: list[Feature] = []
    text_columns: list[Column] = []
    analyzers: list[str] = []
    for column in columns:
        with errors.collect():
            column_features = fit_column(column, references)
            if column_features is None:
                analyzers.append(choose_analyzer(column))
                text_columns.append(column)
            else:
                features += column_features
    errors.raise_if_any()

    if options.text_model:
        features += _fit_sentences(text_columns, options.text_model)
    _check_feature_count(table, features)
    text_features, term_counts = fit_text_columns(text_columns, analyzers, references)
    features.sort(key=lambda feature: feature.block == "vector")
    encoding = Encoding(id_column, (*features, *text_features))
    _log_column_types(encoding, text_columns)
    return encoding, encoding.encode_table(table, term_counts)


def _fit_sentences(text_columns: list[Column], text_model: str) -> list[Sentence]:
    if not text_columns:
        logger.warning(f"No column is text, so {format_table_option('text_model')} has no effect.")
    return [Sentence.fit(column.name, text_model) for column in text_columns]


def _check_feature_count(table: Table, features: list[Feature]) -> None:
    width = sum(feature.width for feature in features)
    if width > MAX_FEATURES:
        raise InputError(
            f"{table.name} would give {width:,} features, past the limit of {MAX_FEATURES:,}. "
            f"Exclude columns with many categories, with {format_table_option('ignore')}."
        )


def _log_column_types(encoding: Encoding, text_columns: list[Column]) -> None:
    for column in text_columns:
        if column.name not in encoding.names:
            skip_column(column, "has no term that occurs in two rows")
    for kind in FEATURE_CLASSES:
        names = [feature.name for feature in encoding.columns if feature.kind == kind]
        if names:
            logger.info(f"Read as {kind}: {quote_values(names)}.")
