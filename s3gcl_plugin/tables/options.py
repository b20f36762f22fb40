"""The options for reading a node table and an edge table."""

import codecs
from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.options import Options, automatic_option, option

Role = Literal["node", "edge"]
"""Whether a table lists a graph's nodes or its edges."""
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")
"""The file suffixes of the table formats that can be written."""
EDGE_FORMATS = (
    *("auto", "list", "matrix", "index", "adjlist"),
    *("mtx", "pajek", "gml", "json", "graphml", "gexf"),
)
"""The values of `edge_format`."""
NO_HEADER = 0
"""The value of `node_header` or `edge_header` for a table without a header."""


@dataclass(frozen=True)
class TableOptions(Options):
    """How to read a node table and an edge table.

    Each option is also a flag of `s3gcl` and a config key: `TableOptions(edge_header=0)` is
    `--edge-header 0` and `files.edge_header 0`. Column names match regardless of case and spacing.
    An option that takes a tuple also accepts a single value.

    Example:
        >>> from s3gcl_plugin import TableOptions
        >>> options = TableOptions(label="churned", ignore="email", edge_header=0)
        >>> options.ignore
        ('email',)
        >>> options.node_header is None
        True
    """

    group: ClassVar[str] = "files"

    id: str = option("", "The column of node ids. By default it is inferred.")
    label: str = option("", "The column to predict. By default 'label', if there is one.")
    task: str = option(
        "auto",
        "Whether the label is a class (classification) or a number (regression).",
        choices=("auto", "classes", "number"),
    )
    unlabelled: tuple[str, ...] = option((), "A label that means 'no label', as a blank does.")
    keep_label: tuple[str, ...] = option((), "A label to keep as written, such as NA, -1 or Aa.")
    ignore: tuple[str, ...] = option((), "A column of the node table to exclude.")
    categorical: tuple[str, ...] = option((), "A column to read as categories, not as numbers.")
    text: tuple[str, ...] = option((), "A column to read as text.")
    text_model: str = option(
        "", "A sentence-transformers model (name or directory) that also embeds each text column."
    )
    source: str = option("", "The column with the first endpoint of each edge.")
    target: str = option("", "The column with the second endpoint of each edge.")
    weight: str = option("", "The column of edge weights. By default 'weight', if there is one.")
    bipartite: bool = option(
        False, "The two endpoint columns hold two node types, each with its own ids."
    )
    shared_ids: bool = option(False, "An id is the same node in either endpoint column.")
    edge_format: str = option(
        "auto",
        "The layout of the edges: one edge per row (list), an adjacency matrix, one edge per "
        "column (index), a node and its neighbours per row (adjlist), or a graph file format. "
        "By default a file's suffix decides, and a table is checked to be a list.",
        choices=EDGE_FORMATS,
    )
    drop_unknown: bool = option(False, "Drop the edges to nodes that the node table lacks.")
    decimal: str = option("auto", "The decimal mark.", choices=("auto", ".", ","))
    date_order: str = option(
        "auto",
        "Whether 01/02/2024 starts with the day or the month.",
        choices=("auto", "dmy", "mdy"),
    )
    encoding: str = option("utf-8", "The character encoding of text files.")
    node_header: int | None = automatic_option(
        int,
        "The number of the node table's header row, or 0 for none. By default it is detected.",
        at_least=NO_HEADER,
    )
    edge_header: int | None = automatic_option(
        int,
        "The number of the edge table's header row, or 0 for none. By default it is detected.",
        at_least=NO_HEADER,
    )
    first_edge_row: int | None = automatic_option(
        int,
        "The number of the first row that is an edge, in an edge list with no header.",
        at_least=1,
    )

    @classmethod
    def format_name(cls, name: str) -> str:
        return format_table_option(name)

    def __post_init__(self) -> None:
        super().__post_init__()
        # Python callers may pass a label or a column name as a number.
        for spec in fields(self):
            value = getattr(self, spec.name)
            if isinstance(spec.default, tuple):
                object.__setattr__(self, spec.name, tuple(map(str, value)))
            elif isinstance(spec.default, str):
                object.__setattr__(self, spec.name, "" if value is None else str(value))
        if self.bipartite and self.shared_ids:
            raise InputError(
                f"Give either {format_table_option('bipartite', True)} or "
                f"{format_table_option('shared_ids', True)}."
            )
        if self.edge_header and self.first_edge_row:
            raise InputError(
                f"Give either {format_table_option('edge_header')} or "
                f"{format_table_option('first_edge_row')}."
            )
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"Unknown character encoding '{self.encoding}'.") from None
