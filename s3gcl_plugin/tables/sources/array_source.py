"""A graph as named arrays: in memory, or in an `.npz` or `.pt` file."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Origin
from s3gcl_plugin.tables.column_names import is_name_in
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.features.bounds import estimate_bounds
from s3gcl_plugin.tables.features.kinds import Plain
from s3gcl_plugin.tables.matrix import Matrix
from s3gcl_plugin.tables.messages import quote_value, quote_values
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.edges import Edges, build_empty_edges, log_edge_summary
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.parsing.label_leakage import LeakDetector, format_exclusion
from s3gcl_plugin.tables.parsing.labels import Labels, parse_label_column
from s3gcl_plugin.tables.parsing.row_numbers import find_row_number_columns
from s3gcl_plugin.tables.reading.batches import read_batches
from s3gcl_plugin.tables.sources.base import (
    NodeBatch,
    UserGraph,
    build_structural_features,
    get_held_out_mask,
)
from s3gcl_plugin.tables.sources.graph_arrays import GraphArrays
from s3gcl_plugin.tables.sources.positional_columns import warn_positional_match
from s3gcl_plugin.tables.table import choose_batch_row_count

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ArraySource:
    """The :class:`~.base.GraphSource` of named arrays. A node's id is its row index.

    Attributes:
        name: The graph's name in messages.
        arrays: The arrays, which are never modified.
        options: Only the options for labels and `categorical` apply.
        edges_optional: Whether :meth:`read` accepts a graph without edges.
    """

    name: str
    arrays: Mapping[str, Any]
    options: TableOptions = field(default_factory=TableOptions)
    edges_optional: bool = False

    @cached_property
    def _graph(self) -> GraphArrays:
        return GraphArrays(Origin(self.name, self.options, is_array=True), self.arrays)

    @property
    def has_edges(self) -> bool:
        return self._graph.has_edges

    def read(self) -> UserGraph:
        graph = self._graph
        num_nodes = len(graph.features) if graph.has_features else graph.count_nodes()
        ids = Ids.from_range(0, num_nodes)
        edges = build_empty_edges()
        if self.has_edges or not self.edges_optional:
            edges = self.read_edges(ids)
        log_edge_summary(self.name, edges, num_nodes)

        label_column = graph.load_labels(num_nodes)
        labels: Labels = (None, None)
        if label_column is not None:
            labels = parse_label_column(label_column, self.options)
        encoding: Encoding | None = Encoding("id", ())
        if graph.has_features:
            x, encoding = self._select_features(labels)
        if encoding is not None and encoding.is_structural:
            x = build_structural_features(ids, edges)
        y, classes = labels
        label = "" if y is None else "label"
        return UserGraph(ids, x, edges, encoding, y, classes, graph.load_masks(num_nodes), label)

    def stream_nodes(
        self, encoding: Encoding | None, width: int, label: str = ""
    ) -> Iterator[NodeBatch]:
        num_nodes = self._graph.count_nodes()
        labels = self._graph.load_labels(num_nodes)
        if labels is not None:
            is_held_out = get_held_out_mask(self._graph.load_masks(num_nodes), num_nodes)
            labels = labels.mask_cells(is_held_out)
        start = 0
        for x in self._iter_features(encoding, width, num_nodes):
            stop = start + x.shape[0]
            batch_labels = None if labels is None else labels[start:stop]
            yield NodeBatch(Ids.from_range(start, stop), x, batch_labels)
            start = stop

    def read_edges(self, ids: Ids) -> Edges:
        edge_index = self._graph.load_edge_index()
        is_unknown = (edge_index < 0) | (edge_index >= len(ids))
        if is_unknown.any():
            edge = is_unknown.any(0).argmax()
            raise InputError(
                f"{self.name}: edge {edge}, {edge_index[:, edge].tolist()}, has an endpoint that "
                f"is not among the nodes 0 to {len(ids) - 1}. Selecting rows of a matrix renumbers "
                "them, so to fit on a subset, give a data frame with the ids as its index."
            )
        return edge_index, self._graph.load_weights(edge_index.shape[1])

    def _select_features(self, labels: Labels) -> tuple[np.ndarray, Encoding | None]:
        """Drop the columns that leak the labels or number the rows.

        Returns:
            The remaining columns as float32, and an encoding of their names. It is None if the
            columns have no names and none was dropped, and structural if all are constant.
        """
        original_x = self._graph.features
        x = self._copy_as_float32(original_x)
        frame = self._graph.named_features
        names = list(map(str, range(x.shape[1]) if frame is None else frame.columns))
        reasons = {}
        for index in find_row_number_columns(original_x, names):
            if not is_name_in(names[index], self.options.categorical):
                reasons[names[index]] = format_exclusion(names[index], "only numbers the rows")
        y, classes = labels
        if y is not None:
            detector = LeakDetector(y, classes)
            reasons |= detector.find_matrix_leaks(original_x, names, self._graph.origin)
        for name, reason in reasons.items():
            logger.warning(f"{self.name}: column {quote_value(name)} {reason}")
        if reasons:
            x = x.compress([name not in reasons for name in names], axis=1)
            names = [name for name in names if name not in reasons]

        # Beside other columns a constant one is harmless, and the model keeps the matrix's width.
        if (x[-1] == x[0]).all() and (x == x[0]).all():
            logger.warning(f"{self.name}: no feature differs between nodes, so none is used.")
            return x[:, :0], Encoding("id", ())
        if frame is None and not reasons:
            return x, None
        bounds = map(estimate_bounds, x.T)
        features = [Plain(name, bounds=pair) for name, pair in zip(names, bounds, strict=True)]
        return x, Encoding("id", tuple(features))

    def _iter_features(
        self, encoding: Encoding | None, width: int, num_nodes: int
    ) -> Iterator[Matrix]:
        """Yield batches of features, matched by name if the model and the input both have names."""
        if encoding is not None and encoding.is_structural:
            yield np.empty((num_nodes, 0), np.float32)
            return
        frame = self._graph.named_features
        if encoding is None:
            if frame is not None:
                warn_positional_match(self.name)
            yield from self._iter_matrix_batches(width)
            return
        if frame is None and all(map(str.isdecimal, encoding.names)):
            frame = pd.DataFrame(self._graph.features)  # the model's names are column indices
        if frame is not None:
            for _, x in encoding.encode_batches(read_batches(frame, "node", self.options)):
                yield x
        elif isinstance(encoding.columns[0], Plain):
            warn_positional_match(self.name)
            yield from self._iter_matrix_batches(width)
        else:
            names = quote_values(encoding.names)
            raise InputError(f"The model was fitted on a table, and needs one with {names}.")

    def _iter_matrix_batches(self, width: int) -> Iterator[np.ndarray]:
        x = self._graph.features
        if x.shape[1] != width:
            raise InputError(f"{self.name} has {x.shape[1]:,} features, but the model {width:,}.")
        batch_size = choose_batch_row_count(width)
        for start in range(0, len(x), batch_size):
            yield self._copy_as_float32(x[start : start + batch_size], start)

    def _copy_as_float32(self, x: np.ndarray, first_row: int = 0) -> np.ndarray:
        """Return a float32 copy of `x`, rejecting NaN and infinity."""
        with np.errstate(over="ignore"):
            x = np.array(x, np.float32, order="C")
        if not np.isfinite(x).all():
            row, feature = np.argwhere(~np.isfinite(x))[0]
            raise InputError(
                f"{self.name}: feature {feature} of node {first_row + row} is {x[row, feature]}. "
                "Arrays are not preprocessed. To impute missing values, give a table."
            )
        return x
