"""S3GCL's positive pairs: a node's neighbours in the graph, and in feature space."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.graph.knn import find_nearest_neighbors
from s3gcl_plugin.graph.operators import build_adjacency, build_mean_operator
from s3gcl_plugin.tensors.randomness import sample_uniform
from s3gcl_plugin.tensors.sparse import SparseMatrix


@dataclass(frozen=True, eq=False)
class PositiveSet:
    """A distribution over each anchor's positives: the last node of a random walk from the anchor.

    Attributes:
        step: The transition probabilities of one step [anchors, nodes]. Each row sums to one.
        hops: The number of steps.
    """

    step: SparseMatrix
    hops: int = 1

    def mean(self, z: Tensor, anchors: Tensor | None = None) -> Tensor:
        """Average the rows of `z` [nodes, D] over the positives of `anchors`, or of all nodes."""
        for _ in range(self.hops - 1):
            z = self.step @ z
        last_step = self.step if anchors is None else self.step[anchors]
        return last_step @ z

    def sample(self, anchors: Tensor) -> Tensor:
        """Sample one positive for each of `anchors`."""
        pattern = self.step.pattern
        cumulative = self._cumulative_probabilities
        nodes = anchors
        for _ in range(self.hops):  # inverse transform sampling within each node's row
            row_start = pattern.row_start[nodes]
            row_stop = pattern.row_start[nodes + 1]
            uniform = sample_uniform(len(nodes), cumulative.device, cumulative.dtype)
            threshold = cumulative[row_start].lerp(cumulative[row_stop], uniform)
            entries = torch.searchsorted(cumulative, threshold, right=True) - 1
            nodes = pattern.col[entries.minimum(row_stop - 1)]
        return nodes

    @cached_property
    def _cumulative_probabilities(self) -> Tensor:
        """The sum of the entries of `step` before each entry, followed by their total."""
        return F.pad(self.step.values.double().cumsum(0), (1, 0))


def structural_positives(
    edge_index: Tensor,
    edge_weight: Tensor | None,
    num_nodes: int,
    hops: int = 1,
    include_self: bool = True,
) -> PositiveSet:
    """Return each node's graph neighbours as its positives.

    These are the positives of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_'s Eq. 10.

    Args:
        edge_index: The edges [2, E], which are treated as undirected.
        edge_weight: The weights [E] of the positives, or `None` for equal weights.
        num_nodes: The number of nodes N.
        hops: The length of the random walk that reaches a positive.
        include_self: Whether each node is also its own positive. An isolated node always is.

    Returns:
        The positives, for :class:`~s3gcl_plugin.losses.Positives`.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.positives import structural_positives
        >>> positives = structural_positives(torch.tensor([[0], [1]]), None, num_nodes=3)
        >>> positives.mean(torch.tensor([[0.0], [2.0], [5.0]])).flatten()
        tensor([1., 1., 5.])
    """
    if not include_self:
        return PositiveSet(build_mean_operator(edge_index, edge_weight, num_nodes), hops)
    adjacency = build_adjacency(edge_index, edge_weight, num_nodes, self_loops=True)
    return PositiveSet(adjacency.normalize_row_sums(), hops)


def semantic_positives(
    x: Tensor, k: int, include_self: bool = True, prefer_approximate: bool = False
) -> PositiveSet:
    """Return each node's `k` nearest neighbours by cosine similarity as its positives.

    These are the positives of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_'s Eq. 11.
    Only a neighbour with a positive similarity counts, so a zero row has none.

    Args:
        x: The node features [N, F].
        k: The number of neighbours. Above 30,000 nodes, a CPU's search is approximate.
        include_self: Whether each node is also its own positive. A node with no neighbour
            always is.
        prefer_approximate: Whether to search approximately wherever that is faster.

    Returns:
        The positives, for :class:`~s3gcl_plugin.losses.Positives`.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.positives import semantic_positives
        >>> x = torch.tensor([[1.0, 0.0], [0.0, 1.0], [1.0, 0.1]])
        >>> semantic_positives(x, k=1, include_self=False).sample(torch.arange(3))
        tensor([2, 2, 0])
    """
    similarity, knn_index = find_nearest_neighbors(F.normalize(x), k, prefer_approximate)
    return build_knn_positives(knn_index, similarity > 0, include_self)


def build_knn_positives(
    knn_index: Tensor, mask: Tensor | None = None, include_self: bool = True
) -> PositiveSet:
    """Return the neighbours in `knn_index` as equally weighted positives.

    Args:
        knn_index: Each node's neighbours [N, k]. A node's own index is ignored.
        mask: The entries [N, k] of `knn_index` to use, or `None` for all.
        include_self: Whether each node is also its own positive. A node with no neighbour
            always is.
    """
    num_nodes = len(knn_index)
    self_index = torch.arange(num_nodes, device=knn_index.device)[:, None]
    is_neighbor = knn_index != self_index
    if mask is not None:
        is_neighbor &= mask
    is_self_positive = ~is_neighbor.any(1, keepdim=True) | include_self

    candidates = torch.cat([knn_index, self_index], 1)
    is_positive = torch.cat([is_neighbor, is_self_positive], 1)
    row, position = is_positive.nonzero().T
    col = candidates[row, position]
    matrix = SparseMatrix.from_entries(row, col, None, (num_nodes, num_nodes))
    return PositiveSet(matrix.normalize_row_sums())
