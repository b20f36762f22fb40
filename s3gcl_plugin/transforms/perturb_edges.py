"""A transform that adds and removes random edges."""

import math

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.transforms import BaseTransform

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import compute_median_weight
from s3gcl_plugin.methods.gsr.data_editing import edit_data
from s3gcl_plugin.methods.gsr.editing import EdgeEdits
from s3gcl_plugin.options import check_range, validate_integer


class PerturbEdges(BaseTransform):
    """Adds and removes undirected edges uniformly at random, to measure robustness to noise.

    Added edges join different nodes that are not adjacent in the input. They follow the kept
    edges in both directions, with the median `edge_weight` and zeros for other edge attributes. A
    removed edge loses both directions and all duplicates. Self-loops are kept and not counted.
    Each graph of a `Batch` gets the result that it gets on its own.

    Args:
        add_ratio: The number of edges to add, as a ratio of the input's undirected edges. A graph
            with too few non-adjacent pairs becomes complete.
        remove_ratio: The number of edges to remove, as such a ratio.
        seed: The seed of every call. `None` draws a new one from torch's global generator.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from s3gcl_plugin.transforms import PerturbEdges
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> data = Data(edge_index=edge_index, num_nodes=5)
        >>> PerturbEdges(add_ratio=1.0, remove_ratio=0.5)(data).num_edges
        6
    """

    def __init__(
        self, add_ratio: float = 0.0, remove_ratio: float = 0.0, seed: int | None = 0
    ) -> None:
        check_range("add_ratio", add_ratio, at_least=0)
        check_range("remove_ratio", remove_ratio, at_least=0, at_most=1)
        if seed is not None:
            seed = validate_integer("seed", seed, at_least=0)
        self.add_ratio = add_ratio
        self.remove_ratio = remove_ratio
        self.seed = seed

    def forward(self, data: Data) -> Data:
        """Return `data` with its edges perturbed."""
        if data.edge_index is None:
            raise InputError("PerturbEdges needs data.edge_index, but it is None.")
        if not data.num_edges:
            return data
        return edit_data(data, self._sample_edits)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(add_ratio={self.add_ratio}, "
            f"remove_ratio={self.remove_ratio}, seed={self.seed})"
        )

    def _sample_edits(self, data: Data) -> EdgeEdits:
        constant_features = torch.zeros(data.num_nodes, 1, device="cpu")
        graph = Graph.from_raw_arrays(constant_features, data.edge_index, data.edge_weight)
        edges = graph.edges.cpu()
        edge_count = edges.size(1)
        seed = int(torch.randint(2**62, (), device="cpu")) if self.seed is None else self.seed
        # With a generator for each, changing one ratio does not change the other's edges.
        add_generator, remove_generator = np.random.default_rng(seed).spawn(2)

        add_count = round(self.add_ratio * edge_count)
        added = _sample_non_edges(edges, graph.num_nodes, add_count, add_generator)
        remove_count = round(self.remove_ratio * edge_count)
        removed_index = remove_generator.choice(edge_count, remove_count, replace=False)
        removed = edges[:, torch.from_numpy(removed_index)]
        return EdgeEdits(added, removed, compute_median_weight(graph.weights), graph.num_nodes)


def _sample_non_edges(
    edges: Tensor, num_nodes: int, count: int, generator: np.random.Generator
) -> Tensor:
    """Return up to `count` distinct pairs that are not in `edges` [2, E], where u < v.

    The pair (u, v) has the index v (v - 1) / 2 + u. Ranks among the non-edges are sampled and
    mapped to such indices, so no sample is rejected, however dense the graph is.
    """
    nodes = torch.arange(num_nodes, device=edges.device)
    row_start = nodes * (nodes - 1) // 2
    edge_indices = (row_start[edges[1]] + edges[0]).sort().values
    non_edges_before = edge_indices - torch.arange(len(edge_indices), device=edges.device)

    non_edge_count = math.comb(num_nodes, 2) - len(edge_indices)
    sampled_ranks = generator.choice(non_edge_count, min(count, non_edge_count), replace=False)
    ranks = torch.from_numpy(sampled_ranks)
    pair_indices = ranks + torch.searchsorted(non_edges_before, ranks, right=True)
    larger_nodes = torch.searchsorted(row_start, pair_indices, right=True) - 1
    smaller_nodes = pair_indices - row_start[larger_nodes]
    return torch.stack([smaller_nodes, larger_nodes])
