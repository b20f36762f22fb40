"""Matching a table's columns by position, for a model that was fitted on an unnamed matrix."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.parsing.numbers import parse_float32
from s3gcl_plugin.tables.table import Table

logger = logging.getLogger(__name__)


def has_positional_names(names: list[str]) -> bool:
    """Return whether `names` are 0 to F - 1 in any order, as pandas names a matrix's columns."""
    return set(names) == set(map(str, range(len(names))))


def warn_positional_match(input_name: str) -> None:
    """Warn that only one of the model and the input has feature names."""
    logger.warning(
        f"Only one of the model and {input_name} has names for the features, so they are taken in "
        "order. That must be the order that the model was fitted on."
    )


def encode_by_position(
    batches: Iterable[Table], names: list[str], width: int
) -> Iterator[tuple[Table, np.ndarray]]:
    """Yield each batch with its columns `names` as a matrix [rows, `width`]."""
    is_positional = has_positional_names(names)
    if is_positional:
        names = sorted(names, key=int)
    for batch_index, batch in enumerate(batches):
        if len(names) != width:
            raise InputError(
                f"{batch.name} has {len(names):,} columns of features, but the model was fitted on "
                f"a matrix of {width:,}. Exclude other columns with "
                f"{format_table_option('ignore')}."
            )
        if batch_index == 0 and batch.has_header and not is_positional:
            warn_positional_match(batch.name)
        columns = [parse_float32(batch[name]) for name in names]
        yield batch, np.stack(columns).T
