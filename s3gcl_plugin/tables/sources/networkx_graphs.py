"""Converting a networkx graph to a node table and an edge table."""

from dataclasses import replace
from typing import Any

import pandas as pd

from s3gcl_plugin.tables.column_names import is_name_in
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.sources.table_source import TableSource

_DRAWING_ATTRIBUTES = ["viz", "graphics", "LabelGraphics"]  # of GEXF and GML
_EDGE_KEY_ATTRIBUTES = ["id", "networkx_key", "source", "target"]


def is_networkx(value: Any) -> bool:
    """Return whether `value` is a networkx graph, without importing networkx."""
    return hasattr(value, "is_multigraph")


def build_networkx_source(graph: Any, options: TableOptions) -> TableSource:
    """Return `graph` as tables, with a column for each attribute."""
    nodes = build_node_frame(graph)
    edges = build_edge_frame(graph, options)
    return TableSource(nodes, edges, replace(options, id=nodes.columns[-1], source="", target=""))


def build_node_frame(graph: Any) -> pd.DataFrame:
    """Return the node attributes of `graph`, followed by a column of ids."""
    defaults = graph.graph.get("node_default", {})  # set by the GraphML and GEXF readers
    nodes = pd.DataFrame([defaults | attributes for _, attributes in graph.nodes(data=True)])
    nodes = nodes.drop(columns=_DRAWING_ATTRIBUTES, errors="ignore")
    if "label" in nodes and nodes["label"].tolist() == list(graph):  # as in GEXF and GML
        nodes = nodes.drop(columns="label")
    id_name = "id"
    while is_name_in(id_name, map(str, nodes.columns)):
        id_name = f"node_{id_name}"
    nodes[id_name] = list(map(_to_node_id, graph))
    return nodes


def build_edge_frame(graph: Any, options: TableOptions) -> pd.DataFrame:
    """Return the columns `source` and `target`, and each edge attribute that holds numbers.

    If some edges have a weight, the others have the graph's default weight, or else 1.
    """
    edge_list = list(graph.edges(data=True))
    attributes = pd.DataFrame([attributes for _, _, attributes in edge_list])
    attributes = attributes.drop(columns=_EDGE_KEY_ATTRIBUTES, errors="ignore")
    attributes = attributes.dropna(axis="columns", how="all")
    weight_name = options.weight or "weight"
    columns = {
        "source": [_to_node_id(source) for source, _, _ in edge_list],
        "target": [_to_node_id(target) for _, target, _ in edge_list],
    }
    defaults = graph.graph.get("edge_default", {})
    for name, values in attributes.items():
        if is_name_in(str(name), [weight_name]):
            columns[name] = values.fillna(defaults.get(name, 1))
        elif pd.api.types.is_numeric_dtype(values):
            columns[name] = values
    return pd.DataFrame(columns)


def _to_node_id(node: Any) -> Any:
    return str(node) if isinstance(node, tuple | frozenset) else node
