"""A model's outputs as tables, with the nodes' ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from s3gcl_plugin.tables.parsing.ids import Ids

_TRANSPOSE_CHUNK_SIZE = 128


def build_embedding_table(ids: Ids, z: np.ndarray) -> pa.Table:
    """Return the ids, followed by the columns `z_0`, `z_1` and so on."""
    return build_numbered_column_table(ids, "z", z)


def build_prediction_table(ids: Ids, classes: Sequence[Any] | None, values: np.ndarray) -> pa.Table:
    """Return the ids, the most probable class as `prediction`, and `p_<class>` for each class.

    Args:
        ids: The nodes.
        classes: The classes' names, or None for regression.
        values: Probabilities [rows, classes], or one number per row, which is then `prediction`.
    """
    if classes is None:
        return pa.table([ids.values, values.reshape(len(ids))], [ids.name, "prediction"])
    predictions = pa.array(classes).take(values.argmax(1))
    probability_names = [f"p_{name}" for name in classes]
    columns = [ids.values, predictions, *_transpose_in_chunks(values)]
    return pa.table(columns, [ids.name, "prediction", *probability_names])


def build_numbered_column_table(ids: Ids, prefix: str, values: np.ndarray) -> pa.Table:
    """Return the ids and the columns of `values`, named `<prefix>_0`, `<prefix>_1` and so on."""
    names = [f"{prefix}_{index}" for index in range(values.shape[1])]
    return pa.table([ids.values, *_transpose_in_chunks(values)], [ids.name, *names])


def _transpose_in_chunks(values: np.ndarray) -> np.ndarray:
    """Return a contiguous transpose, in chunks that fit the CPU cache, for speed."""
    columns = np.empty(values.shape[::-1], values.dtype)
    for start in range(0, len(values), _TRANSPOSE_CHUNK_SIZE):
        rows = slice(start, start + _TRANSPOSE_CHUNK_SIZE)
        columns[:, rows] = values[rows].T
    return columns
