"""Subgraphs for mini-batches, in plain torch. PyG's own samplers need a compiled extension."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch_geometric.data import Data

from s3gcl_plugin.tensors.randomness import generator_for
from s3gcl_plugin.tensors.sparse import Pattern, SparseMatrix


class SubgraphSampler:
    """Extracts subgraphs of `graph`, each in a time that depends only on its own size.

    A subgraph has its rows of every node and edge attribute, and its node indices as `n_id`.
    """

    def __init__(self, graph: Data) -> None:
        source, target = graph.edge_index
        edge_ids = torch.arange(len(source), device=source.device)
        shape = (graph.num_nodes, graph.num_nodes)
        self.incoming_edges = SparseMatrix.from_entries(target, source, edge_ids, shape)
        tensors = {
            name: value
            for name, value in graph
            if isinstance(value, Tensor) and name != "edge_index"
        }
        self.node_attributes = {name: tensors[name] for name in tensors if graph.is_node_attr(name)}
        self.edge_attributes = {name: tensors[name] for name in tensors if graph.is_edge_attr(name)}

    def sample_neighborhood(
        self, seeds: Tensor, sizes: Sequence[int], generator: torch.Generator | None = None
    ) -> Data:
        """Sample the neighbourhood of `seeds` as GraphSAGE does (Hamilton et al. 2017).

        Args:
            seeds: Distinct node indices. They are the first nodes of the subgraph.
            sizes: For each hop, the maximum number of incoming edges of a node, or -1 for all.
            generator: The random generator. The default is that of `use_seed`.
        """
        pattern = self.incoming_edges.pattern
        nodes = seeds
        frontier_start = 0
        edge_index = seeds.new_empty(2, 0)
        edge_ids = seeds.new_empty(0)
        for size in sizes:
            frontier = nodes[frontier_start:]
            frontier_index, entries = _sample_row_entries(pattern, frontier, size, generator)
            neighbors = pattern.col[entries]
            source, is_visited = _find_indices(neighbors, nodes)
            new_nodes, new_node_index = neighbors[~is_visited].unique(return_inverse=True)
            source[~is_visited] = len(nodes) + new_node_index
            target = frontier_start + frontier_index
            edge_index = torch.cat([edge_index, torch.stack([source, target])], 1)
            edge_ids = torch.cat([edge_ids, self.incoming_edges.values[entries]])
            frontier_start = len(nodes)
            nodes = torch.cat([nodes, new_nodes])
        return self._build_subgraph(nodes, edge_index, edge_ids)

    def induce_subgraph(self, nodes: Tensor) -> Data:
        """Return the subgraph of the distinct `nodes`, with every edge between them."""
        submatrix = _extract_submatrix(self.incoming_edges, nodes)
        edge_index = torch.stack([submatrix.pattern.col, submatrix.pattern.row])
        return self._build_subgraph(nodes, edge_index, submatrix.values)

    def _build_subgraph(self, nodes: Tensor, edge_index: Tensor, edge_ids: Tensor) -> Data:
        attributes = {}
        for name, value in self.node_attributes.items():
            attributes[name] = value.index_select(0, nodes)
        for name, value in self.edge_attributes.items():
            attributes[name] = value.index_select(0, edge_ids)
        attributes["n_id"] = nodes
        return Data(**attributes, edge_index=edge_index, num_nodes=len(nodes))


def restrict_operator(operator: SparseMatrix, nodes: Tensor) -> SparseMatrix:
    """Return the submatrix of `operator` on `nodes`, with each row rescaled to its original sum.

    The sampled neighbours then estimate the sum over all neighbours.
    """
    submatrix = _extract_submatrix(operator, nodes).normalize_row_sums()
    row_sums = operator[nodes].sum_rows()
    return submatrix.with_values(submatrix.values * row_sums[submatrix.pattern.row])


def _extract_submatrix(matrix: SparseMatrix, nodes: Tensor) -> SparseMatrix:
    rows = matrix[nodes]
    col, is_present = _find_indices(rows.pattern.col, nodes)
    pattern = Pattern(rows.pattern.row[is_present], col[is_present], (len(nodes), len(nodes)))
    return SparseMatrix(pattern, rows.values[is_present])


def _find_indices(queries: Tensor, nodes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the index in `nodes` of each of `queries`, and a mask of those that are present."""
    sorted_nodes, order = nodes.sort()
    sorted_index = torch.searchsorted(sorted_nodes, queries).clamp_(max=len(nodes) - 1)
    return order[sorted_index], sorted_nodes[sorted_index] == queries


def _sample_row_entries(
    pattern: Pattern, rows: Tensor, size: int, generator: torch.Generator | None
) -> tuple[Tensor, Tensor]:
    """Sample up to `size` distinct entries of each of `rows`, or all if `size` is negative.

    This is systematic sampling: the entries are evenly spaced from a random offset. All are
    equally likely, and the cost does not depend on a row's length.

    Returns:
        For each sampled entry, the index of its row in `rows`, and its index in `pattern`.
    """
    row_start = pattern.row_start[rows]
    degree = pattern.row_start[rows + 1] - row_start
    sample_counts = degree if size < 0 else degree.clamp(max=size)
    sample_start = sample_counts.cumsum(0) - sample_counts
    row_index = torch.repeat_interleave(sample_counts)
    rank = torch.arange(len(row_index), device=rows.device) - sample_start[row_index]

    generator = generator or generator_for(rows.device)
    random_integers = torch.randint(2**62, rows.shape, generator=generator, device=rows.device)
    entry_degree = degree[row_index]
    shift = random_integers[row_index] % entry_degree
    offset = (rank * entry_degree + shift) // sample_counts[row_index]
    return row_index, row_start[row_index] + offset
