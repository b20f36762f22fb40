"""The interface of a graph in any input format. It doesn't import PyG, which serving avoids."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from s3gcl_plugin.tables.column import Column
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.matrix import Matrix
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.class_names import Classes
from s3gcl_plugin.tables.parsing.edges import Edges
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tensors.blocks import Block


@dataclass(frozen=True)
class UserGraph:
    """A fully loaded and encoded graph.

    Attributes:
        ids: The node ids, in the input's order.
        x: The features [N, F].
        edges: The edges in the input's order. They may be directed or duplicated.
        encoding: The encoding that produced `x`, or None if the input was a matrix.
        y: Each node's index in `classes`, or -1 for no label. For regression, its value or NaN.
        classes: The user's label for each class, or None for regression.
        masks: Any of `train_mask`, `val_mask` and `test_mask`, as [N] or [N, splits].
        label: The name of the label column, or '' without labels.
        edge_schema: The columns and id spaces that `edges` were read with.
    """

    ids: Ids
    x: Matrix
    edges: Edges
    encoding: Encoding | None = None
    y: np.ndarray | None = None
    classes: Classes | None = None
    masks: dict[str, np.ndarray] = field(default_factory=dict)
    label: str = ""
    edge_schema: EdgeSchema = field(default_factory=EdgeSchema)

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The groups of features in `x`. A matrix without an encoding is a single group."""
        return self.encoding.blocks if self.encoding else (Block("columns", self.x.shape[1]),)


class NodeBatch(NamedTuple):
    """A batch of nodes, with their features [rows, width], and their labels if there are any."""

    ids: Ids
    x: Matrix
    labels: Column | None


class GraphSource(Protocol):
    """A graph that is read on demand."""

    @property
    def options(self) -> TableOptions: ...

    @property
    def has_edges(self) -> bool: ...

    def read(self) -> UserGraph:
        """Read the whole graph, and fit an encoding if it needs one."""

    def stream_nodes(
        self, encoding: Encoding | None, width: int, label: str = ""
    ) -> Iterator[NodeBatch]:
        """Yield batches of nodes, with the features that a fitted model reads.

        Args:
            encoding: The model's encoding, or None if it was fitted on a matrix. With a structural
                encoding the batches have no features, as those need the edges.
            width: The number of the model's input features.
            label: A table's label column, unless `options.label` names another. The labels of
                arrays are `y`, except those that the masks hold out.
        """

    def read_edges(self, ids: Ids) -> Edges:
        """Read the edges between `ids`, which are all the nodes from :meth:`stream_nodes`."""


def get_held_out_mask(masks: dict[str, np.ndarray], num_nodes: int) -> np.ndarray:
    """Return the mask of the nodes whose labels the first split holds out from training."""
    is_held_out = np.zeros(num_nodes, bool)
    for name, mask in masks.items():
        first_split = mask.reshape(num_nodes, -1)[:, 0]
        is_held_out |= ~first_split if name == "train_mask" else first_split
    return is_held_out


def build_structural_features(ids: Ids, edges: Edges) -> np.ndarray:
    """Return the structural features of a graph that has no node features."""
    import torch  # imported lazily, as reading a table doesn't need it

    from s3gcl_plugin.graph.structure import compute_structural_features, hash_ids

    id_hashes = hash_ids(ids.text.to_pylist())
    edge_index = torch.from_numpy(edges[0])
    return compute_structural_features(id_hashes, edge_index).numpy()
