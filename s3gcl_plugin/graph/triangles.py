"""Local clustering coefficients, in a time that is linear in the size of any graph."""

import math
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.graph.data import Graph

_MIN_WEDGE_BUDGET = 20_000_000
_WEDGE_BUDGET_PER_EDGE = 4
_EDGE_CHUNK_SIZE = 500_000
_HASH_MODULUS = 65_521  # a prime


def compute_clustering_coefficients(graph: Graph) -> Tensor:
    """Return the fraction [N] of each node's pairs of neighbours that are adjacent.

    Edge weights are ignored, except that 0 is no edge. In a dense graph, the triangles are counted
    in a sample of the edges (Tsourakakis et al. 2009), which the node ids determine.
    """
    edges = graph.edges[:, graph.weights > 0].cpu()
    degree = edges.flatten().bincount(minlength=graph.num_nodes)

    # An edge points to its endpoint of higher degree, so that no node has many successors. The
    # ids break ties, so the sample does not depend on the order of the nodes.
    node_hashes = graph.id_codes.cpu()
    order_keys = degree * 2**16 + node_hashes
    is_reversed = order_keys[edges[0]] > order_keys[edges[1]]
    edges = edges.where(~is_reversed, edges.flip(0))

    wedge_count = int(edges[0].bincount().square().sum())
    wedge_budget = max(_MIN_WEDGE_BUDGET, _WEDGE_BUDGET_PER_EDGE * edges.size(1))
    sample_rate = math.sqrt(wedge_budget / max(wedge_count, wedge_budget))
    if sample_rate < 1:
        edge_hashes = (node_hashes[edges] + 1).prod(0) % _HASH_MODULUS
        edges = edges[:, edge_hashes < sample_rate * _HASH_MODULUS]

    triangle_counts = _count_triangles(edges.numpy(), graph.num_nodes) / sample_rate**3
    pair_counts = degree * (degree - 1) / 2
    coefficients = torch.from_numpy(triangle_counts) / pair_counts.clamp(min=1)
    return coefficients.float().to(graph.edge_index.device)


def _count_triangles(edges: np.ndarray, num_nodes: int) -> np.ndarray:
    """Return the number of triangles [N] at each node of a directed acyclic graph."""
    from scipy.sparse import csr_array  # slow to import, and serving may not need it

    ones = np.ones(edges.shape[1], np.float32)
    successors = csr_array((ones, tuple(edges)), shape=(num_nodes, num_nodes))
    predecessors = successors.T.tocsr()
    chunk_count = math.ceil(edges.shape[1] / _EDGE_CHUNK_SIZE)
    boundaries = np.linspace(0, num_nodes, chunk_count + 1, dtype=int)
    counts = np.zeros(num_nodes)
    for start, stop in pairwise(boundaries):
        rows = successors[start:stop]
        # A triangle is u → v → w with u → w. The first product finds u and w, and the second v.
        outer_edges = (rows @ successors).multiply(rows)
        upper_edges = (predecessors[start:stop] @ successors).multiply(rows)
        counts[start:stop] += outer_edges.sum(1) + upper_edges.sum(1)
        counts += outer_edges.sum(0)
    return counts
