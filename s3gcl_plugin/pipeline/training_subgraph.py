"""Predicting the held-out nodes of a cross-validation fold within the graph that they belong to.

scikit-learn gives `fit` the training rows with all edges, and gives `predict` the held-out rows
with nothing else. So a fold's estimator keeps its inputs, and joins the held-out rows to them.
"""

from collections.abc import Sized
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.column import Column, Origin
from s3gcl_plugin.tables.column_names import is_unnamed
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.parsing.ids import Ids, find_ids
from s3gcl_plugin.tables.parsing.label_arguments import align_labels
from s3gcl_plugin.tables.reading.batches import TableLike
from s3gcl_plugin.tables.sources.base import GraphSource, UserGraph
from s3gcl_plugin.tables.sources.edge_table import EdgeTableReader
from s3gcl_plugin.tables.sources.python_objects import find_frame_id_column
from s3gcl_plugin.tables.sources.table_source import TableSource

_SLICED_EDGES_MESSAGE = (
    "edges has as many rows as nodes, and names nodes that are not among them. scikit-learn's "
    "cross-validation slices such an argument, which loses edges. Give the edge table's path, or "
    "repeat one edge, as in pd.concat([edges, edges[:1]]), which leaves the graph as it is."
)


@dataclass(frozen=True)
class TrainingSubgraph:
    """The inputs of a fit whose edges also name other nodes. It is never part of a saved model.

    Attributes:
        nodes: The training rows.
        ids: Their ids.
        y: Their labels, with null for none.
        edges: All edges, including those of the other nodes.
        held_out_ids: The endpoints that are not among `ids`, as strings.
        encoding: The fitted encoding of `nodes`.
        label: The name of the label column.
        may_be_sliced: Whether `edges` has one row for each of `nodes`, as after slicing both.
    """

    nodes: pd.DataFrame
    ids: Ids
    y: pa.Array
    edges: TableLike
    held_out_ids: pa.Array
    encoding: Encoding
    label: str
    may_be_sliced: bool

    @classmethod
    def from_fit(
        cls, source: GraphSource, graph: UserGraph, nodes: Any, edges: Any
    ) -> TrainingSubgraph | None:
        """Return the inputs of a fit, or None unless they are a frame that lacks some endpoints.

        Args:
            source: The graph's source.
            graph: The result of reading `source`.
            nodes: The argument of `fit`, before any conversion.
            edges: The argument of `fit`, before any conversion.
        """
        if not source.options.drop_unknown or not isinstance(source, TableSource):
            return None
        frame = source.node_table
        edge_table = source.edge_table
        if not isinstance(frame, pd.DataFrame) or edge_table is None:
            return None
        edge_list = EdgeTableReader(edge_table, source.options).parse_edge_list(graph.ids.text)
        if edge_list is None:
            return None
        is_held_out = find_ids(edge_list.endpoint_ids, graph.ids.text).is_null()
        held_out_ids = edge_list.endpoint_ids.filter(is_held_out)
        if not len(held_out_ids):
            return None

        assert graph.encoding is not None
        has_row_numbers = is_unnamed(graph.encoding.id_column) and _has_default_index(frame)
        if has_row_numbers and not isinstance(nodes, pd.DataFrame):
            raise InputError(
                "The edges name nodes that the frame lacks, and the frame has no ids. Selecting "
                "its rows renumbers them, so first add an id column, and name it with "
                f"{format_table_option('id')}."
            )
        may_be_sliced = _count_rows(edges) == len(frame)
        if may_be_sliced and not _has_default_index(edges):
            raise InputError(_SLICED_EDGES_MESSAGE)

        return cls(
            nodes=frame.copy(deep=False),
            ids=graph.ids,
            y=_decode_labels(graph),
            edges=edge_table.copy(deep=False)
            if isinstance(edge_table, pd.DataFrame)
            else edge_table,
            held_out_ids=held_out_ids,
            encoding=graph.encoding,
            label=graph.label,
            may_be_sliced=may_be_sliced,
        )

    def join_held_out_nodes(self, source: GraphSource) -> TableSource | None:
        """Return the nodes of `source` followed by the training nodes, with the edges of both.

        The label column of `source` is not read, though its argument `y` is.

        Returns:
            The joined graph. It is None unless `source` is a frame with some of `held_out_ids` and
            no training node.
        """
        if not isinstance(source, TableSource) or not isinstance(source.node_table, pd.DataFrame):
            return None
        id_column = find_frame_id_column(source, self.encoding, self.label)
        if id_column is None:
            return None
        ids = Ids.from_column(id_column)
        if _has_any_id(ids, self.ids.text) or not _has_any_id(ids, self.held_out_ids):
            return None
        if self.may_be_sliced:
            raise InputError(_SLICED_EDGES_MESSAGE)

        known_y = pa.nulls(len(ids), pa.string())
        if source.y is not None:
            known_y = align_labels(source.y, ids, source.node_table).to_text()
        y = pa.concat_arrays([known_y, self.y])
        return replace(
            source,
            node_table=pd.concat([source.node_table, self.nodes], join="inner"),
            edge_table=self.edges if source.edge_table is None else source.edge_table,
            y=Column(Origin("y", is_array=True), "label", y, np.arange(len(y))),
        )


def _decode_labels(graph: UserGraph) -> pa.Array:
    """Return the labels of `graph` as strings, with null for none."""
    if graph.y is None:
        return pa.nulls(len(graph.ids), pa.string())
    if graph.classes is None:
        return pa.array(graph.y, from_pandas=True).cast(pa.string())
    class_names = pa.array(map(str, graph.classes))
    return class_names.take(pa.array(graph.y, mask=graph.y < 0))


def _has_any_id(ids: Ids, candidates: pa.Array) -> bool:
    return find_ids(candidates, ids.text).null_count < len(candidates)


def _has_default_index(frame: Any) -> bool:
    return isinstance(frame, pd.DataFrame) and frame.index.equals(pd.RangeIndex(len(frame)))


def _count_rows(edges: Any) -> int | None:
    """Return the length of `edges`, or None for a path or a stream, which can't be sliced."""
    is_sliceable = isinstance(edges, Sized) and not isinstance(edges, str | PathLike)
    return len(edges) if is_sliceable else None
