"""Conversion of a PyG graph to the simple, undirected form that both methods assume."""

from copy import copy
from typing import TYPE_CHECKING

from s3gcl_plugin.graph.data import Graph

if TYPE_CHECKING:
    from torch_geometric.data import Data


def clean_graph(data: Data) -> Data:
    """Return a copy of `data` with the features, edges and weights of :meth:`Graph.from_arrays`."""
    graph = Graph.from_arrays(data.x, data.edge_index, data.edge_weight)
    data = copy(data)
    data.x = graph.x
    data.edge_index = graph.edge_index
    data.edge_weight = graph.edge_weight
    data.edge_attr = None  # its rows are not aligned with the new `edge_index`
    return data
