"""Converting the Python argument `y` to a column, and aligning it with the nodes."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Column, Origin
from s3gcl_plugin.tables.column_names import is_name_in
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.reading.arrow_objects import (
    is_arrow_column,
    load_argument,
    load_arrow_column,
)
from s3gcl_plugin.tables.reading.frames import to_arrow_array


def load_labels(y: Any) -> Any:
    """Return `y` in a form that can be read repeatedly.

    A series or a frame of a library other than pandas has no index, so it becomes a column, which
    is aligned by position.
    """
    loaded = load_argument(y, "y")
    is_positional = loaded is not y or is_arrow_column(y)
    return to_label_column(loaded) if is_positional else y


def to_label_column(y: Any) -> Column:
    """Convert a list, an array, a tensor or a series to a column, in its own order."""
    if isinstance(y, Column):
        return y
    series = load_arrow_column(y) if is_arrow_column(y) else _to_series(y)
    if series is None:
        values = y.detach().cpu().numpy() if hasattr(y, "detach") else y
        values = np.array(values, dtype=object if isinstance(y, list | tuple) else None)
        if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
            raise InputError(f"y must hold one label per node, but has the shape {values.shape}.")
        series = pd.Series(values.reshape(-1))
    name = "label" if series.name is None else str(series.name)
    return Column(Origin("y", is_array=True), name, to_arrow_array(series), np.arange(len(series)))


def align_labels(y: Any, ids: Ids, nodes: Any = None) -> Column:
    """Return `y` as a column with one cell for each of `ids`, in their order.

    A series is aligned by its index, if that holds ids or is the index of the data frame `nodes`.
    Any other `y` is aligned by position.

    Raises:
        InputError: The index has two interpretations that give different labels.
    """
    column = to_label_column(y)
    series = _to_series(y)
    indexers = {} if series is None else _find_indexers(series.index, ids, nodes)
    if not indexers:
        if len(column) != len(ids):
            raise InputError(f"y has {len(column):,} labels, but there are {len(ids):,} nodes.")
        return column
    nullable_indexers = [pa.array(indexer, mask=indexer < 0) for indexer in indexers.values()]
    cells, *alternatives = map(column.cells.take, nullable_indexers)
    if not all(map(cells.equals, alternatives)):
        raise InputError(
            f"The index of y could be {' or '.join(indexers)}, which give different labels. Give "
            f"y.to_numpy() to align by position, or y.rename_axis({ids.name!r}) to align by id."
        )
    return replace(column, cells=cells, row_numbers=np.arange(len(ids)))


def _to_series(y: Any) -> pd.Series | None:
    """Return `y` as a series if it has an index, or else None."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        return y.iloc[:, 0]
    if isinstance(y, dict):
        return pd.Series(list(y.values()), list(y), dtype=object)
    return y if isinstance(y, pd.Series) else None


def _find_indexers(index: pd.Index, ids: Ids, nodes: Any) -> dict[str, np.ndarray]:
    """Return each node's position in `index`, or -1, under each valid interpretation of `index`."""
    index_cells = to_arrow_array(index.to_flat_index().to_series())
    index_text = Column(Origin("y"), "index", index_cells, np.arange(len(index))).to_text()
    id_indexer = pc.index_in(ids.text, index_text).fill_null(-1).to_numpy()
    match_count = (id_indexer >= 0).sum()
    has_id_name = index.name is not None and is_name_in(str(index.name), [ids.name])
    is_frame = isinstance(nodes, pd.DataFrame)
    is_frame_index = is_frame and index.equals(nodes.index)
    if is_frame_index and (index.name == nodes.index.name or not has_id_name):
        return {}

    indexers = {}
    if index.is_unique and match_count == min(len(index), len(ids)):
        indexers["ids"] = id_indexer
        if has_id_name:
            return indexers
    if is_frame and index.is_unique and nodes.index.isin(index).all():
        indexers["the frame's index"] = index.get_indexer(nodes.index)
    # A matrix has no index, so that of `y` may belong to a frame that both were taken from.
    is_matrix = not is_frame and hasattr(nodes, "shape")
    is_default_index = index.equals(pd.RangeIndex(len(index)))
    if not has_id_name and (is_matrix or is_default_index) and len(index) == len(ids):
        indexers["positions"] = np.arange(len(ids))
    if not indexers and (match_count or has_id_name):
        raise InputError(
            f"The index of y has {match_count:,} of the {len(ids):,} node ids, but also duplicates "
            "or other ids. Correct it, or give y.to_numpy() to align by position."
        )
    return indexers
