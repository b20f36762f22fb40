"""Small graphs with edge cases, and dense reference operators for them."""

import torch
from torch_geometric.data import Data

SEEDS = range(8)


def make_irregular_graph(seed, nodes=14, features=6):
    """Return a graph with isolated nodes, self-loops, duplicate and directed edges, and zero rows.

    The graph of `seed` 0 has no edges.
    """
    generator = torch.Generator().manual_seed(seed)
    random_edges = torch.randint(nodes - 2, (2, 3 * seed), generator=generator)
    duplicates = random_edges[:, :2]
    self_loops = random_edges[:1, :2].expand(2, -1)
    edge_index = torch.cat([random_edges, duplicates, self_loops], 1)
    x = torch.randn(nodes, features, generator=generator)
    zero_rows = torch.randint(nodes, (2,), generator=generator)
    x[zero_rows] = 0
    return Data(x=x, edge_index=edge_index)


def build_dense_adjacency(data):
    matrix = torch.zeros(data.num_nodes, data.num_nodes)
    for source, target in data.edge_index.T.tolist():
        if source != target:
            matrix[source, target] = 1
            matrix[target, source] = 1
    return matrix


def build_dense_laplacian(data):
    adjacency = build_dense_adjacency(data)
    scale = adjacency.sum(1).clamp(min=1).rsqrt()
    return torch.eye(len(adjacency)) - scale[:, None] * adjacency * scale


def build_dense_adjacency_rows(data):
    adjacency = build_dense_adjacency(data)
    return torch.nn.functional.normalize(adjacency * adjacency.sum(0).clamp(min=1) ** -0.25)
