"""A set of edge additions and removals, and its application to an edge list."""

from dataclasses import dataclass

import torch
from torch import Tensor

from s3gcl_plugin.graph.selection import encode_pairs

ENCODER_WEIGHT = "gsr_encoder_weight"
"""The attribute in which the transform stores the weight of the pre-trained first layer."""
ENCODER_BIAS = "gsr_encoder_bias"
"""The attribute in which it stores that layer's bias."""


@dataclass(frozen=True, eq=False)
class EdgeEdits:
    """The undirected edges that a graph gains and loses.

    Attributes:
        added: The pairs to add [2, A], each once.
        removed: The pairs to remove [2, R], each once.
        added_weight: The weight of an added edge.
        num_nodes: The number of nodes in the graph.
    """

    added: Tensor
    removed: Tensor
    added_weight: float
    num_nodes: int

    def compute_keep_mask(self, edge_index: Tensor) -> Tensor:
        """Return whether each edge of `edge_index` [2, E] is kept, whatever its direction."""
        edge_keys = encode_pairs(edge_index.long(), self.num_nodes)
        removed_keys = encode_pairs(self.removed.to(edge_index.device), self.num_nodes)
        return ~torch.isin(edge_keys, removed_keys)

    def append_edges(
        self, edge_index: Tensor, edge_weight: Tensor | None, both_directions: bool = False
    ) -> tuple[Tensor, Tensor | None]:
        """Return the edge list followed by the added edges, with nothing removed.

        An unweighted graph gains weights only if they would differ.
        """
        if not self.added.numel():
            return edge_index, edge_weight
        added = self.added.to(edge_index.device)
        if both_directions:
            added = torch.cat([added, added.flip(0)], 1)
        if edge_weight is None and self.added_weight != 1:
            edge_weight = edge_index.new_ones(edge_index.size(1), dtype=torch.float32)
        if edge_weight is not None:
            if not edge_weight.is_floating_point():
                edge_weight = edge_weight.float()
            added_weights = edge_weight.new_full((added.size(1),), self.added_weight)
            edge_weight = torch.cat([edge_weight, added_weights])
        return torch.cat([edge_index, added], 1), edge_weight

    def edit_edges(
        self, edge_index: Tensor, edge_weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the kept edges in their order, followed by the added ones in both directions."""
        keep_mask = self.compute_keep_mask(edge_index)
        kept_weights = None if edge_weight is None else edge_weight[keep_mask]
        return self.append_edges(edge_index[:, keep_mask], kept_weights, both_directions=True)
