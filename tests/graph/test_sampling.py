from collections import Counter

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.nn import GraphSAGE
from torch_geometric.utils import coalesce, subgraph

from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric
from s3gcl_plugin.graph.sampling import SubgraphSampler, restrict_operator


def make_directed_graph(seed, num_nodes=40, num_edges=200):
    """Return a graph whose last five nodes are isolated, and whose edges are shuffled."""
    torch.manual_seed(seed)
    edge_index = coalesce(torch.randint(num_nodes - 5, (2, num_edges)))
    edge_index = edge_index[:, torch.randperm(edge_index.size(1))]
    return Data(torch.randn(num_nodes, 3), edge_index, edge_attr=edge_index.T.clone())


@pytest.mark.parametrize("seed", range(10))
def test_each_hop_samples_the_requested_number_of_existing_edges(seed):
    graph = make_directed_graph(seed)
    sizes = [3, 2]
    seeds = torch.randperm(40)[:4]
    batch = SubgraphSampler(graph).sample_neighborhood(seeds, sizes)

    nodes = batch.n_id.tolist()
    edges = batch.n_id[batch.edge_index].T.tolist()
    assert nodes[:4] == seeds.tolist()
    assert len(set(nodes)) == len(nodes)
    assert len(set(map(tuple, edges))) == len(edges)
    assert batch.edge_attr.tolist() == edges
    assert torch.equal(batch.x, graph.x[nodes])

    degree = Counter(graph.edge_index[1].tolist())
    expected = Counter()
    frontier = set(nodes[:4])
    visited = frontier
    for size in sizes:
        expected += {node: min(degree[node], size) for node in frontier}
        frontier = {source for source, target in edges if target in frontier} - visited
        visited = visited | frontier
    assert Counter(target for _, target in edges) == expected
    assert visited == set(nodes)


def test_full_neighborhood_gives_the_full_batch_output_at_the_seeds():
    graph = make_directed_graph(0)
    seeds = torch.tensor([7, 39, 2])
    model = GraphSAGE(3, 4, num_layers=2, out_channels=2, act=None)
    batch = SubgraphSampler(graph).sample_neighborhood(seeds, [-1, -1])
    expected = model(graph.x, graph.edge_index)[seeds]
    torch.testing.assert_close(model(batch.x, batch.edge_index)[:3], expected)


def test_every_neighbor_is_equally_likely():
    leaves = torch.arange(1, 8)
    sampler = SubgraphSampler(Data(torch.zeros(8, 1), torch.stack([leaves, leaves * 0])))
    generator = torch.Generator().manual_seed(0)
    samples = [
        sampler.sample_neighborhood(torch.tensor([0]), [3], generator).n_id[1:] for _ in range(1000)
    ]
    frequencies = torch.cat(samples).bincount()[1:] / 1000
    torch.testing.assert_close(frequencies, torch.full((7,), 3 / 7), atol=0.05, rtol=0)


def test_graph_without_edges_gives_only_the_seeds():
    graph = Data(torch.randn(3, 2), torch.empty(2, 0, dtype=torch.long))
    batch = SubgraphSampler(graph).sample_neighborhood(torch.tensor([2, 0]), [5, 5])
    assert batch.n_id.tolist() == [2, 0]
    assert batch.num_edges == 0


@pytest.mark.parametrize("seed", range(5))
def test_induced_subgraph_matches_pyg(seed):
    graph = make_directed_graph(seed)
    nodes = torch.randperm(40)[:20]
    batch = SubgraphSampler(graph).induce_subgraph(nodes)
    edges = nodes[batch.edge_index].T.tolist()
    expected, _ = subgraph(nodes, graph.edge_index, num_nodes=40)
    assert sorted(edges) == sorted(expected.T.tolist())
    assert batch.edge_attr.tolist() == edges


@pytest.mark.parametrize("count", [1, 15, 40])
def test_restricted_operator_matches_the_rescaled_dense_submatrix(count):
    operator = normalize_symmetric(
        build_adjacency(make_directed_graph(0).edge_index, None, 40, self_loops=True)
    )
    nodes = torch.randperm(40)[:count]
    rows = operator.to_dense()[nodes]
    submatrix = rows[:, nodes]
    row_scale = rows.sum(1) / submatrix.sum(1)
    expected = submatrix * row_scale[:, None]
    torch.testing.assert_close(restrict_operator(operator, nodes) @ torch.eye(count), expected)
