"""A graph as plain tensors, with no labels and no dependency on PyG."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from s3gcl_plugin.graph.operators import (
    build_adjacency,
    build_mean_operator,
    compute_median_weight,
    normalize_symmetric,
    simplify_edges,
)
from s3gcl_plugin.graph.structure import compute_edge_sketch, hash_ids
from s3gcl_plugin.graph.validation import (
    validate_edge_index,
    validate_edge_weight,
    validate_features,
)
from s3gcl_plugin.tensors.blocks import Block
from s3gcl_plugin.tensors.memory import move_to_device
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix, slice_columns

_ID_CODE_BITS = 16
_MAX_WEIGHT_RATIO = 1e12  # above it, products of weights overflow a float32


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph's features and edges, with no labels. Each operator is built on first use.

    The constructor does not validate its arguments, and :meth:`from_arrays` does. The operators
    treat the graph as undirected, and ignore self-loops.

    Args:
        x: The features [N, F], dense or sparse. F is 0 if the nodes have none.
        edge_index: The edges [2, E], in either direction. Duplicates are allowed.
        edge_weight: The edge weights [E], or `None` for equal weights.
        blocks: The kind and width of each block of columns in `x`. Empty means plain columns.
        homophily: The adjusted homophily of the edges between training nodes, if it is known.
        get_node_ids: Returns the nodes' ids. By default they are numbered from 0.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.data import Graph
        >>> graph = Graph.from_arrays(torch.eye(3), torch.tensor([[1, 1, 2], [0, 2, 1]]))
        >>> graph.edges
        tensor([[0, 1],
                [1, 2]])
        >>> graph.degree
        tensor([1., 2., 1.])
    """

    x: Features
    edge_index: Tensor
    edge_weight: Tensor | None = None
    blocks: tuple[Block, ...] = ()
    homophily: float | None = None
    get_node_ids: Callable[[], list[str]] | None = None

    @classmethod
    def from_features(cls, x: Features) -> Graph:
        """Return the graph with the features `x` [N, F] and no edges."""
        return cls(x, torch.empty(2, 0, dtype=torch.long, device=x.device))

    @classmethod
    def from_arrays(
        cls, x: Any, edge_index: Any = None, edge_weight: Any = None, blocks: Sequence[Block] = ()
    ) -> Graph:
        """Return the graph of :meth:`from_raw_arrays`, after :meth:`simplify`."""
        return cls.from_raw_arrays(x, edge_index, edge_weight, blocks).simplify()

    @classmethod
    def from_raw_arrays(
        cls, x: Any, edge_index: Any = None, edge_weight: Any = None, blocks: Sequence[Block] = ()
    ) -> Graph:
        """Return a graph with fp32 features, int64 edges and fp32 weights, from arrays or tensors.

        `x` stays sparse if it is a SciPy matrix or a :class:`SparseMatrix`.

        Raises:
            InputError: A feature or weight is not finite, or a node index is out of range.
        """
        x = validate_features(x)
        if edge_index is None:
            edge_index = torch.empty(2, 0, device=x.device)
        edge_index = validate_edge_index(edge_index, len(x))
        if edge_weight is not None:
            edge_weight = validate_edge_weight(edge_weight, edge_index.size(1))
        return cls(x, edge_index, edge_weight, tuple(blocks))

    @property
    def num_nodes(self) -> int:
        """The number of nodes."""
        return len(self.x)

    @property
    def num_edges(self) -> int:
        """The number of columns of `edge_index`, in which an undirected edge may have two."""
        return self.edge_index.size(1)

    @property
    def has_features(self) -> bool:
        """Whether `x` has any column."""
        return self.x.shape[1] > 0

    @property
    def edges(self) -> Tensor:
        """Each undirected edge once [2, E], sorted, with the smaller node first."""
        return self._undirected_edges[0]

    @property
    def weights(self) -> Tensor:
        """The weights [E] of :attr:`edges`. They are 1 if the graph has none."""
        return self._undirected_edges[1]

    @cached_property
    def _undirected_edges(self) -> tuple[Tensor, Tensor]:
        matrix = build_adjacency(self.edge_index, self.edge_weight, self.num_nodes)
        edge_index = torch.stack([matrix.pattern.row, matrix.pattern.col])
        is_upper = edge_index[0] < edge_index[1]
        return edge_index[:, is_upper], matrix.values[is_upper]

    @cached_property
    def adjacency(self) -> SparseMatrix:
        """The symmetric matrix A, with the weights scaled to a median of 1."""
        matrix = build_adjacency(self.edge_index, self.edge_weight, self.num_nodes)
        if self.edge_weight is None:
            return matrix
        weights = matrix.values / compute_median_weight(matrix.values)
        clamped = weights.clamp(1 / _MAX_WEIGHT_RATIO, _MAX_WEIGHT_RATIO)
        return matrix.with_values(clamped * (weights > 0))

    @cached_property
    def symmetric_edge_index(self) -> Tensor:
        """Each edge once in each direction, sorted, and without self-loops."""
        return torch.stack([self.adjacency.pattern.row, self.adjacency.pattern.col])

    @cached_property
    def degree(self) -> Tensor:
        """The row sums [N] of :attr:`adjacency`."""
        return self.adjacency.sum_rows()

    @cached_property
    def mean_degree(self) -> float:
        """The mean of the degrees that are not 0, or 1 if there is none."""
        connected_count = self.degree.count_nonzero()
        if connected_count == 0:
            return 1.0
        return float(self.degree.sum() / connected_count)

    @cached_property
    def mean_operator(self) -> SparseMatrix:
        """D^-1 A, with a self-loop on each isolated node."""
        weights = None if self.edge_weight is None else self.adjacency.values
        return build_mean_operator(self.symmetric_edge_index, weights, self.num_nodes)

    @cached_property
    def normalized_adjacency(self) -> SparseMatrix:
        """D^-1/2 A D^-1/2."""
        return normalize_symmetric(self.adjacency)

    @cached_property
    def id_hashes(self) -> Tensor:
        """The hash of each node's id, as bits [N, 128]."""
        node_ids = self.get_node_ids() if self.get_node_ids else range(self.num_nodes)
        return hash_ids(node_ids)

    @cached_property
    def id_codes(self) -> Tensor:
        """The last 16 bits of each of :attr:`id_hashes`, as an integer [N]."""
        bits = self.id_hashes[:, -_ID_CODE_BITS:].long()
        return (bits << torch.arange(_ID_CODE_BITS)).sum(1)

    @cached_property
    def edge_sketch(self) -> Tensor:
        """A random projection of the edges, by which two graphs can be compared."""
        return compute_edge_sketch(self.id_hashes, self.symmetric_edge_index.cpu())

    def with_features(self, x: Features, blocks: Sequence[Block] = ()) -> Graph:
        """Return the graph with other features `x`. It shares the operators built so far."""
        graph = copy(self)
        object.__setattr__(graph, "x", x)
        object.__setattr__(graph, "blocks", tuple(blocks))
        return graph

    def drop_features(self) -> Graph:
        """Return the graph with no feature columns."""
        return self.with_features(torch.empty(self.num_nodes, 0, device=self.edge_index.device))

    def simplify(self) -> Graph:
        """Return the graph with each edge once in each direction, and without self-loops.

        Weights are scaled to a median of 1. Methods add self-loops of that weight, so otherwise
        the weights' unit would decide the relative weight of the neighbours.
        """
        edge_index, edge_weight = simplify_edges(self.edge_index, self.edge_weight, self.num_nodes)
        if edge_weight is not None:
            edge_weight = edge_weight / compute_median_weight(edge_weight)
        return replace(self, edge_index=edge_index, edge_weight=edge_weight)

    def to(self, device: torch.device | str) -> Graph:
        """Return the graph on `device`."""
        x = move_to_device(self.x, device)
        edge_index = move_to_device(self.edge_index, device)
        edge_weight = None if self.edge_weight is None else self.edge_weight.to(device)
        return replace(self, x=x, edge_index=edge_index, edge_weight=edge_weight)

    def drop_rare_terms(self) -> Graph:
        """Return the graph without the last block of `x`, if that is the `rare` one."""
        blocks = tuple(block for block in self.blocks if block.kind != "rare")
        if blocks == self.blocks:
            return self
        width = sum(block.width for block in blocks)
        return replace(self, x=slice_columns(self.x, 0, width), blocks=blocks)

    def subgraph(self, mask: Tensor) -> Graph:
        """Return the nodes in `mask` [N], in their order, and the edges between them."""
        nodes = mask.nonzero().flatten()
        new_node_index = mask.cumsum(0) - 1
        edge_mask = mask[self.edge_index].all(0)
        edge_index = new_node_index[self.edge_index[:, edge_mask]]
        edge_weight = None if self.edge_weight is None else self.edge_weight[edge_mask]
        return Graph(self.x[nodes], edge_index, edge_weight, self.blocks)
