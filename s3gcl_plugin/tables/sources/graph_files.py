"""Reading the standard graph formats with networkx and SciPy."""

import io
import json
import re
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.encoding import STRUCTURAL_WIDTH
from s3gcl_plugin.tables.limits import check_memory
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.reading.delimited import COMMENT, open_binary_file
from s3gcl_plugin.tables.sources.declared_graph import DeclaredGraph
from s3gcl_plugin.tables.sources.networkx_graphs import build_edge_frame, build_node_frame

# What the parsers raise for malformed content.
_PARSE_ERRORS = (
    nx.NetworkXError,
    SyntaxError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    StopIteration,
    OverflowError,
)
_PAJEK_DRAWING_ATTRIBUTES = ("id", "x", "y", "shape", "ic", "bc", "x_fact", "y_fact")
_GML_STRING_OR_MANTISSA = re.compile(r'"[^"]*"|(?<=\s)[+-]?\d+(?=[eE][+-]?\d)')


def read_graph_file(
    path: Path, file_format: str, options: TableOptions, node_types: tuple[str, ...]
) -> DeclaredGraph:
    """Read the graph in `path`, which may be compressed.

    Args:
        path: The file.
        file_format: A value of `GRAPH_FORMAT_BY_SUFFIX`.
        options: The character encoding, the name of the weights, and an adjacency list's first row.
        node_types: The id prefixes of a matrix's rows and columns, or empty for one id space.
    """
    if node_types and file_format != "mtx":
        raise InputError(
            f"{path} gives each node an id of its own, so "
            f"{format_table_option('bipartite', True)} does not apply to it."
        )
    try:
        with open_binary_file(path) as file:
            content = file.read()
        if file_format == "mtx":
            return _parse_matrix_market(str(path), content, node_types)
        if file_format in _XML_READERS:
            graph = _XML_READERS[file_format](io.BytesIO(content))
        else:
            text = content.decode(options.encoding).removeprefix("\ufeff")
            lines = re.split(r"\r\n?|\n", text)
            if file_format == "adjlist":
                first_row_number = options.first_edge_row or (options.edge_header or 0) + 1
                lines = lines[first_row_number - 1 :]
            graph = _TEXT_PARSERS[file_format]("\n".join(lines))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from None
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {options.encoding}. Name its character encoding, such as "
            f"{format_table_option('encoding', 'cp1252')}."
        ) from None
    except _PARSE_ERRORS as error:
        raise InputError(
            f"{path} is truncated, or is not in the {file_format} format ({error}). If it has "
            f"another format, name that with {format_table_option('edge_format')}."
        ) from None
    if not len(graph):
        raise InputError(f"{path} has no nodes.")
    return DeclaredGraph(build_node_frame(graph), build_edge_frame(graph, options))


def _parse_matrix_market(name: str, content: bytes, node_types: tuple[str, ...]) -> DeclaredGraph:
    """Return the graph of a matrix, whose nodes are numbered from 1 as in the file."""
    content += b"\n"  # SciPy reads past the end of a last line that has no line break
    row_count, column_count, _, _, field, symmetry = scipy.io.mminfo(io.BytesIO(content))
    if field == "complex":
        raise InputError(f"{name} has complex entries, which can't be edge weights.")
    if field == "integer":  # SciPy would truncate any fractions
        content = re.sub(rb"(?i)integer", b"real", content, count=1)
    node_count = max(row_count, column_count)
    check_memory(4 * node_count * STRUCTURAL_WIDTH, f"The {node_count:,} nodes of {name}")
    matrix = scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(content), spmatrix=False))
    entries = pd.DataFrame({"source": matrix.row, "target": matrix.col})
    if field != "pattern":
        entries["weight"] = matrix.data
    if symmetry == "symmetric" and not node_types:  # SciPy mirrors the stored triangle
        entries = entries[matrix.row >= matrix.col].reset_index(drop=True)
    axis_ids = np.arange(1, row_count + 1), np.arange(1, column_count + 1)
    return DeclaredGraph.from_entries(name, axis_ids, entries, node_types)


def _parse_gml(text: str) -> Any:
    """Return a graph whose ids are the labels if each node has its own, or else GML's `id`."""
    # networkx reads `1e-05` as 1 and a key `e`, and rejects undeclared parallel edges.
    text = _GML_STRING_OR_MANTISSA.sub(_append_decimal_point, text)
    text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", text, count=1)
    graph = nx.parse_gml(text, label="id")
    labels = nx.get_node_attributes(graph, "label")
    if len(set(map(str, labels.values()))) < len(graph):
        return graph
    return nx.relabel_nodes(graph, labels)


def _append_decimal_point(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else f"{match[0]}.0"


def _parse_pajek(text: str) -> Any:
    text = re.sub(r"(?m)^%.*\n?", "", text)
    header = re.search(r"(?im)^\*vertices\s+(\d+)", text)
    if header is None:
        raise ValueError("it has no line '*Vertices'")
    if re.search(r"(?im)^\*(arcs|edges)list", text):
        raise ValueError("networkx can't read '*Arcslist' or '*Edgeslist'")
    node_count = int(header[1])
    if re.match(r"\s*\*", text[header.end() :]):  # igraph omits the lines of unlabelled nodes
        check_memory(4 * node_count * STRUCTURAL_WIDTH, f"{node_count:,} nodes")
        node_lines = "".join(f"\n{number} {number}" for number in range(1, node_count + 1))
        text = text[: header.end()] + node_lines + text[header.end() :]
    graph = nx.parse_pajek(text)
    _check_node_count(graph, node_count)
    for _, attributes in graph.nodes(data=True):
        for name in _PAJEK_DRAWING_ATTRIBUTES:
            attributes.pop(name, None)
    return graph


def _parse_node_link_json(text: str) -> Any:
    content = json.loads(text)
    edges_key = "links" if "links" in content else "edges"  # D3 and networkx before 3.6 use `links`
    if "nodes" not in content or edges_key not in content:
        raise ValueError("node-link JSON has the keys 'nodes', and 'edges' or 'links'")
    graph = nx.node_link_graph(content | {"multigraph": True}, edges=edges_key)
    _check_node_count(graph, len(content["nodes"]))
    return graph


def _parse_adjacency_list(text: str) -> Any:
    """Parse rows of a node and its neighbours. They may be written as `a: b c` or `a,[b, c]`."""
    text = re.sub(r"\A(#.*\n)+", "", text)  # networkx's comments have no space after the mark
    text = COMMENT.sub("", text)
    text = re.sub(r"(?m)^([^\s,;:]+):(?=\s|$)", r"\1 ", text)
    text = re.sub(r"""[\[\]"]|\B'|'\B""", "", text)
    has_tab_separators = re.search(r"\t.*\t", text) is not None  # then ids may contain spaces
    separator = r"\s*\t\s*" if has_tab_separators else r"[\s,;|]+"
    rows = [filter(None, re.split(separator, line.strip())) for line in text.split("\n")]
    lines = list(filter(None, map("\t".join, rows)))
    return nx.parse_adjlist(lines, comments="\0", delimiter="\t")


def _check_node_count(graph: Any, declared_count: int) -> None:
    """Raise `ValueError` if networkx merged nodes with one id, or added undeclared endpoints."""
    if len(graph) < declared_count:
        raise ValueError(f"its {declared_count:,} nodes have only {len(graph):,} different ids")
    if len(graph) > declared_count:
        raise ValueError(f"the endpoint {list(graph)[declared_count]!r} is not among its nodes")


_XML_READERS = {"graphml": nx.read_graphml, "gexf": nx.read_gexf}
_TEXT_PARSERS = {
    "gml": _parse_gml,
    "pajek": _parse_pajek,
    "json": _parse_node_link_json,
    "adjlist": _parse_adjacency_list,
}
