"""The inputs of a head."""

from dataclasses import dataclass

from torch import Tensor

from s3gcl_plugin.graph.data import Graph


@dataclass(frozen=True, eq=False)
class NodeInputs:
    """A graph, with its nodes' embeddings and known labels.

    Attributes:
        graph: The features and the edges. Either may be empty.
        z: The embeddings [N, D].
        y: The known labels [N], in the form of the head's target.
        is_fitted_graph: Whether `graph` has most of the edges that the head was fitted with.
    """

    graph: Graph
    z: Tensor | None = None
    y: Tensor | None = None
    is_fitted_graph: bool = True
