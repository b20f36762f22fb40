"""A graph whose input lists its nodes too, so that isolated nodes are known."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.parsing.edge_matrices import LabelledMatrix
from s3gcl_plugin.tables.parsing.id_spaces import add_type_prefix
from s3gcl_plugin.tables.parsing.ids import Ids, find_ids
from s3gcl_plugin.tables.reading.delimited import COMPRESSED_SUFFIXES

GRAPH_FORMAT_BY_SUFFIX = {
    ".graphml": "graphml",
    ".gexf": "gexf",
    ".gml": "gml",
    ".json": "json",
    ".net": "pajek",
    ".paj": "pajek",
    ".pajek": "pajek",
    ".mtx": "mtx",
    ".adjlist": "adjlist",
}
"""The value of the option `edge_format` that each file suffix implies."""


@dataclass(frozen=True)
class DeclaredGraph:
    """The two tables of a graph file or an adjacency matrix.

    Attributes:
        nodes: The node attributes. The last column holds the ids.
        edges: The columns `source` and `target`, and the edge attributes.
        is_numbered: Whether the ids only number the rows of a matrix.
    """

    nodes: pd.DataFrame
    edges: pd.DataFrame
    is_numbered: bool = False

    @classmethod
    def from_entries(
        cls,
        name: str,
        axis_ids: tuple[np.ndarray, np.ndarray],
        entries: pd.DataFrame,
        node_types: tuple[str, ...],
    ) -> DeclaredGraph:
        """Return the graph of a matrix.

        Args:
            name: The matrix's name in messages.
            axis_ids: The ids of its rows and of its columns: strings, or integer positions.
            entries: The row index `source`, the column index `target`, and any `weight`.
            node_types: The id prefixes of the rows and the columns, or empty for one id space.
        """
        row_ids, column_ids = axis_ids
        edges = entries.assign(
            source=row_ids[entries["source"]], target=column_ids[entries["target"]]
        )
        if node_types:
            id_arrays = [pa.array(ids).cast(pa.string()) for ids in axis_ids]
            typed_arrays = map(add_type_prefix, id_arrays, node_types, strict=True)
            typed_ids = pa.concat_arrays(list(typed_arrays))
            return cls(pd.DataFrame({"id": typed_ids.to_pandas()}), edges)
        if not np.array_equal(np.sort(row_ids), np.sort(column_ids)):
            raise InputError(
                f"{name} has {len(row_ids):,} rows and {len(column_ids):,} columns that are not "
                "the same nodes, so it is not an adjacency matrix. If they are two node types, "
                f"give {format_table_option('bipartite', True)}."
            )
        return cls(pd.DataFrame({"id": row_ids}), edges, is_numbered=row_ids.dtype.kind == "i")

    @classmethod
    def from_matrix(
        cls, name: str, matrix: LabelledMatrix, node_types: tuple[str, ...]
    ) -> DeclaredGraph:
        """Return the graph of a dense matrix. Without names, its nodes are numbered from 0."""
        values = matrix.values
        row_names = matrix.row_names
        column_names = matrix.column_names
        if len(values) == values.shape[1] and not node_types:
            row_names = row_names or column_names
            column_names = column_names or row_names
        row_ids = np.array(row_names or range(len(values)))
        column_ids = np.array(column_names or range(values.shape[1]))
        has_same_axes = not node_types and np.array_equal(row_ids, column_ids)
        if has_same_axes and np.array_equal(values, values.T):
            values = np.triu(values)
        rows, columns = values.nonzero()
        entries = pd.DataFrame({"source": rows, "target": columns})
        if not np.isin(values, (0, 1)).all():
            entries["weight"] = values[rows, columns]
        return cls.from_entries(name, (row_ids, column_ids), entries, node_types)

    @property
    def id_name(self) -> str:
        """The name of the id column in `nodes`."""
        return self.nodes.columns[-1]

    def locate_rows(self, name: str, ids: Ids) -> np.ndarray:
        """Return the index in `ids` of each row of a matrix whose nodes are numbered.

        Raises:
            InputError: `ids` do not number the rows either from 0 or from 1.
        """
        row_count = len(self.nodes)
        indices = [
            find_ids(Ids.from_range(start, start + row_count).text, ids.text) for start in (0, 1)
        ]
        complete_indices = [index for index in indices if not index.null_count]
        if len(complete_indices) != 1:
            raise InputError(
                f"{name} is a matrix whose {row_count:,} rows have no ids, so the node table's "
                f"column {ids.name!r} must number them: either 1 to {row_count}, or 0 to "
                f"{row_count - 1}. It has {'both' if complete_indices else 'neither'}."
            )
        return complete_indices[0].to_numpy().astype(np.int64)


def split_file_name(path: Path) -> tuple[str, str]:
    """Return the stem and the suffix in lower case, ignoring any compression suffix."""
    name = Path(path.name.lower())
    if name.suffix in COMPRESSED_SUFFIXES:
        name = Path(name.stem)
    return name.stem, name.suffix
