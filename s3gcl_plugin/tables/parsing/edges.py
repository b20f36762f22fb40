"""An edge list, and its conversion to an edge index."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from s3gcl_plugin.errors import format_table_option
from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.messages import quote_value
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.edge_checks import check_edge_rows, check_endpoint_values
from s3gcl_plugin.tables.parsing.edge_columns import find_edge_columns, log_unused_columns
from s3gcl_plugin.tables.parsing.edge_header import has_endpoint_names, promote_edge_header
from s3gcl_plugin.tables.parsing.edge_matrices import check_list_layout
from s3gcl_plugin.tables.parsing.edge_weights import expand_weight_attribute, parse_weights
from s3gcl_plugin.tables.parsing.id_spaces import check_shared_ids, separate_id_space
from s3gcl_plugin.tables.parsing.ids import Ids, find_ids, normalize_integers
from s3gcl_plugin.tables.table import Table

Edges = tuple[np.ndarray, np.ndarray | None]
"""The edge index [2, E], and any weights [E] in float64, in the input's unit."""
STATUSES = ("kept", "removed", "added")
"""The values of the `status` column that `s3gcl refine` writes."""

_DEFAULT_NODE_TYPES = ("source", "target")
_CANONICAL_INTEGER = r"^(0|-?[1-9]\d{0,17})$"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EdgeList:
    """The columns of an edge table that hold the graph.

    Attributes:
        endpoints: The sources and the targets. With two node types, each id has a type prefix.
        weight: The weights, or None.
        schema: The names of these columns, for a model to store.
    """

    endpoints: tuple[Column, Column]
    weight: Column | None
    schema: EdgeSchema

    @classmethod
    def from_table(
        cls, table: Table, node_ids: pa.Array | None, fitted: EdgeSchema | None = None
    ) -> EdgeList:
        """Find the header and the columns of an edge table, and check that it is an edge list.

        Args:
            table: All rows of the edge table.
            node_ids: Every string that may be a node's id, or None without a node table.
            fitted: How a model's training edges were read, or None if these are training edges.
        """
        options = table.origin.options
        defaults = fitted or EdgeSchema()
        is_checked = options.edge_format == "auto"
        if is_checked and not options.source and not has_endpoint_names(table, defaults):
            check_list_layout(table)
        if not table.has_header and options.edge_header is None and not options.first_edge_row:
            is_bipartite = bool(choose_node_types(options, fitted))
            table = promote_edge_header(table, None if is_bipartite else node_ids, defaults)
        table = _drop_removed_edges(table)
        table = expand_weight_attribute(table, options.weight or defaults.weight or "weight")

        columns = find_edge_columns(table, node_ids, defaults)
        source = table[columns.source]
        target = table[columns.target]
        weight = table[columns.weight] if columns.weight else None
        schema = EdgeSchema(weight="" if weight is None else weight.name)
        if not columns.is_positional:
            schema = replace(schema, source=source.name, target=target.name)
        edge_list = cls((source, target), weight, schema)
        if is_checked:
            check_edge_rows(table, edge_list.endpoints, edge_list.endpoint_ids)
            if node_ids is None:
                check_endpoint_values(edge_list.endpoints, edge_list.endpoint_ids)

        has_type_names = table.has_header and not columns.is_positional
        type_names = (source.name, target.name) if has_type_names else _DEFAULT_NODE_TYPES
        node_types = choose_node_types(options, fitted, type_names)
        if node_types:
            edge_list = edge_list._separate_id_spaces(node_types)
        elif fitted is None and not options.shared_ids:
            check_shared_ids(edge_list.endpoints, has_node_table=node_ids is not None)
        log_unused_columns(table, columns, defaults)
        return edge_list

    def __len__(self) -> int:
        return len(self.endpoints[0])

    @cached_property
    def endpoint_ids(self) -> pa.Array:
        """The distinct endpoints, as strings."""
        dictionaries = [encoded.dictionary for encoded in self._encoded_endpoints]
        return pa.concat_arrays(dictionaries).unique()

    def build_node_table(self) -> Table:
        """Return a node table of the distinct endpoints. Integer ids are sorted."""
        ids = self.endpoint_ids.filter(pc.not_equal(self.endpoint_ids, ""))
        normalized_ids = normalize_integers(ids).unique()
        if pc.all(pc.match_substring_regex(normalized_ids, _CANONICAL_INTEGER)).as_py():
            ids = normalized_ids.cast(pa.int64()).sort()
            if self.endpoints[0].is_text:
                ids = ids.cast(pa.string())
        origin = replace(self.endpoints[0].origin, separator="")
        return Table(origin, pa.table({"id": ids}), np.arange(1, len(ids) + 1))

    def to_edges(self, ids: Ids) -> Edges:
        """Return the edges in the table's order, with each endpoint as its index in `ids`."""
        weights = None
        if self.weight is not None:
            weights = parse_weights(self.weight)
        edge_index = np.empty((2, len(self)), np.int64)
        for row, encoded in enumerate(self._encoded_endpoints):
            is_blank = pc.equal(encoded.dictionary, "").take(encoded.indices)
            self.endpoints[row].reject_cells(is_blank, "is blank, but an edge needs two endpoints.")
            node_index = find_ids(encoded.dictionary, ids.text).fill_null(-1)
            edge_index[row] = node_index.take(encoded.indices)
        is_known = (edge_index >= 0).all(0)
        if is_known.all():
            return edge_index, weights
        self._report_unknown_endpoints(edge_index, is_known, ids)
        return edge_index[:, is_known], None if weights is None else weights[is_known]

    def _separate_id_spaces(self, node_types: tuple[str, ...]) -> EdgeList:
        source, target = map(separate_id_space, self.endpoints, node_types, strict=True)
        return EdgeList((source, target), self.weight, replace(self.schema, node_types=node_types))

    def _report_unknown_endpoints(
        self, edge_index: np.ndarray, is_known: np.ndarray, ids: Ids
    ) -> None:
        """Raise :class:`InputError`, or only warn if the option `drop_unknown` is set."""
        first_edge = int(is_known.argmin())
        source, target = self.endpoints
        column = source if edge_index[0, first_edge] < 0 else target
        summary = f"{(~is_known).sum():,} of {len(self):,} edges"
        if not column.origin.options.drop_unknown:
            raise column.build_cell_error(
                first_edge,
                f"is not in the node table's column {quote_value(ids.name)}. {summary} have such "
                f"an endpoint. To drop them, give {format_table_option('drop_unknown', True)}. "
                f"If the ids are in another column, give {format_table_option('id')}.",
            )
        first_cell = column.format_cell(first_edge)
        logger.warning(f"Dropped {summary} for an unknown endpoint. The first is {first_cell}.")

    @cached_property
    def _encoded_endpoints(self) -> list[pa.DictionaryArray]:
        return [column.to_dictionary() for column in self.endpoints]


def choose_node_types(
    options: TableOptions, fitted: EdgeSchema | None, names: tuple[str, str] = _DEFAULT_NODE_TYPES
) -> tuple[str, ...]:
    """Return the id prefixes of the two endpoint columns, or nothing if they share their ids.

    Those of a fitted model take precedence over `names`, so that its nodes keep their ids.
    """
    if options.shared_ids:
        return ()
    if fitted is not None and fitted.node_types:
        return fitted.node_types
    return names if options.bipartite else ()


def build_empty_edges() -> Edges:
    """Return the edges of a graph that has none."""
    return np.empty((2, 0), np.int64), None


def log_edge_summary(input_name: str, edges: Edges, num_nodes: int) -> None:
    """Log the numbers of edges, undirected edges, duplicates, self-loops and zero weights."""
    (sources, targets), weights = edges
    is_self_loop = sources == targets
    is_zero = np.zeros_like(is_self_loop) if weights is None else (weights == 0) & ~is_self_loop
    pair_keys = np.minimum(sources, targets) * num_nodes + np.maximum(sources, targets)
    pair_keys = np.sort(pair_keys[~is_self_loop & ~is_zero])
    duplicate_count = int((pair_keys[1:] == pair_keys[:-1]).sum())
    undirected_count = len(pair_keys) - duplicate_count

    noun = "edges" if weights is None else "weighted edges"
    message = f"{len(sources):,} {noun}, taken as {undirected_count:,} undirected ones."
    if duplicate_count:
        action = "merged" if weights is None else "merged at their largest weight"
        message += f" Duplicates, in either direction, are {action}: {duplicate_count:,}."
    if is_self_loop.any():
        message += f" Self-loops are not used: {is_self_loop.sum():,}."
    if is_zero.any():
        message += f" Edges of weight 0 are counted apart: {is_zero.sum():,}."
    logger.info(f"{input_name}: {message}")


def _drop_removed_edges(table: Table) -> Table:
    """Drop the edges that a table from `s3gcl refine` marks as removed."""
    if "status" not in table or "score" not in table:
        return table
    status = table["status"].to_text()
    if not pc.all(pc.is_in(status, pa.array(STATUSES))).as_py():
        return table
    is_kept = pc.not_equal(status, "removed").to_numpy(zero_copy_only=False)
    logger.info(f"{table.name}: edges marked as removed are dropped: {(~is_kept).sum():,}.")
    other_names = [column.name for column in table.iter_columns(["status", "score"])]
    table = replace(table, cells=table.cells.select(other_names))
    return table.take_rows(np.flatnonzero(is_kept))
