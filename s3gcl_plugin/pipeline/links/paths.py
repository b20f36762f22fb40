"""Weighted counts of the short paths from some nodes to all others, as sparse rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from s3gcl_plugin.pipeline.links.sparse_rows import (
    build_symmetric_matrix,
    keep_top_k,
    scale_columns,
)

MAX_FAN_OUT = 400
"""A path continues only to this many neighbours of a node: those of highest degree."""
_MAX_TWO_HOP_NODES = 200  # only the two-hop neighbours with the highest scores take a third hop
_ENTRY_CHUNK_SIZE = 2**23
_ROW_CHUNK_SIZE = 2**12


class PathScores(NamedTuple):
    """Link heuristics for some source nodes, as matrices [sources, N].

    Attributes:
        common_neighbors: The number of common neighbours.
        resource_allocation: The sum of their inverse degrees (Zhou et al. 2009).
        clustering: The sum of their clustering coefficients (Wu et al. 2016).
        three_hop: The paths of length 3, each weighted by 1 / √ of its inner nodes' degrees.
    """

    common_neighbors: csr_array
    resource_allocation: csr_array
    clustering: csr_array
    three_hop: csr_array


class PathCounter:
    """Counts paths in an undirected graph, at a cost that is bounded even for a hub.

    Args:
        edges: [2, E], each undirected edge once.
        num_nodes: The number of nodes.
    """

    def __init__(self, edges: np.ndarray, num_nodes: int) -> None:
        self.adjacency = build_symmetric_matrix(edges, num_nodes)
        self.degree = np.diff(self.adjacency.indptr).astype(np.float32)
        neighbor_degrees = scale_columns(self.adjacency, self.degree)
        pruned = keep_top_k(neighbor_degrees, MAX_FAN_OUT)
        pruned.data[:] = 1
        self._pruned_adjacency = pruned
        num_three_hop_walks = pruned @ (pruned @ self.degree.clip(max=MAX_FAN_OUT))
        max_entries = min(MAX_FAN_OUT**2, num_nodes)
        row_sizes = num_three_hop_walks.clip(max=max_entries) + self.degree
        self._row_sizes = row_sizes.astype(np.int64)

    def compute_scores(self, sources: np.ndarray) -> PathScores:
        """Return the scores of the paths of length 2 and 3 from `sources`."""
        adjacency = self._pruned_adjacency
        one_hop = adjacency[sources]
        inverse_degree = 1 / self.degree.clip(min=1)
        inverse_sqrt_degree = inverse_degree**0.5
        two_hop = scale_columns(one_hop, inverse_sqrt_degree) @ adjacency
        two_hop = keep_top_k(scale_columns(two_hop, inverse_sqrt_degree), _MAX_TWO_HOP_NODES)
        return PathScores(
            common_neighbors=one_hop @ adjacency,
            resource_allocation=scale_columns(one_hop, inverse_degree) @ adjacency,
            clustering=scale_columns(one_hop, self.clustering_coefficient) @ adjacency,
            three_hop=two_hop @ adjacency,
        )

    @cached_property
    def clustering_coefficient(self) -> np.ndarray:
        """The fraction [N] of the pairs of each node's neighbours that are adjacent."""
        adjacency = self._pruned_adjacency
        closed_pair_counts = []
        for batch in self.split_batches(np.arange(len(self.degree))):
            one_hop = adjacency[batch]
            two_hop = one_hop @ adjacency
            closed_pair_counts.append(two_hop.multiply(one_hop).sum(1))
        pruned_degree = self.degree.clip(max=MAX_FAN_OUT)
        pair_counts = pruned_degree * (pruned_degree - 1)
        return np.concatenate(closed_pair_counts) / pair_counts.clip(min=1)

    def compute_adamic_adar(self, sources: np.ndarray) -> csr_array:
        """Return the index of Adamic and Adar (2003), with no limit on the fan-out."""
        weights = 1 / np.log(self.degree.clip(min=2))
        return scale_columns(self.adjacency[sources], weights) @ self.adjacency

    def split_batches(self, sources: np.ndarray, extra_row_size: int = 0) -> list[np.ndarray]:
        """Split `sources` so that a batch's scores, and `extra_row_size` a row, fit in memory."""
        row_sizes = self._row_sizes[sources] + extra_row_size
        row_sizes = row_sizes.clip(min=_ENTRY_CHUNK_SIZE // _ROW_CHUNK_SIZE)
        batch_index = row_sizes.cumsum() // _ENTRY_CHUNK_SIZE
        batch_starts = np.flatnonzero(np.diff(batch_index)) + 1
        return np.split(sources, batch_starts)
