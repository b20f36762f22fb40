import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.graph.analysis import adjusted_homophily, edge_homophily, signal_frequency
from s3gcl_plugin.graph.operators import build_adjacency, build_mean_operator, normalize_symmetric
from s3gcl_plugin.graph.positives import structural_positives
from s3gcl_plugin.graph.svd import compute_singular_vectors
from tests.graphs import SEEDS, build_dense_adjacency, build_dense_laplacian, make_irregular_graph

FOUR_CYCLE = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])


@pytest.mark.parametrize("seed", SEEDS)
def test_operators_match_dense_ones(seed):
    data = make_irregular_graph(seed)
    graph = (data.edge_index, None, data.num_nodes)
    adjacency = build_dense_adjacency(data)
    identity = torch.eye(data.num_nodes)

    laplacian = identity - normalize_symmetric(build_adjacency(*graph)).to_dense()
    torch.testing.assert_close(laplacian, build_dense_laplacian(data))

    isolated_loops = torch.diag(adjacency.sum(1) == 0)
    mean_operator = F.normalize(adjacency + isolated_loops, p=1)
    torch.testing.assert_close(build_mean_operator(*graph).to_dense(), mean_operator)

    transition = F.normalize(adjacency + identity, p=1)
    positives = structural_positives(*graph, hops=2)
    torch.testing.assert_close(positives.mean(identity), transition @ transition)


def test_duplicate_edge_keeps_its_largest_weight():
    matrix = build_adjacency(torch.tensor([[0, 1, 0], [1, 0, 1]]), torch.tensor([1.0, 3, 2]), 2)
    assert matrix.to_dense().tolist() == [[0, 3], [3, 0]]


def test_sampled_positives_follow_the_walk_distribution():
    data = make_irregular_graph(6)
    weights = torch.rand(data.num_edges)
    positives = structural_positives(data.edge_index, weights, 14, hops=2)
    samples = positives.sample(torch.arange(14).repeat(4000)).view(4000, 14)
    frequencies = F.one_hot(samples, 14).float().mean(0)
    torch.testing.assert_close(frequencies, positives.mean(torch.eye(14)), atol=0.03, rtol=0)


def test_homophily_counts_only_edges_with_labeled_endpoints():
    y = torch.tensor([0, 0, 1, 1])
    assert edge_homophily(FOUR_CYCLE, y) == 0.5
    assert adjusted_homophily(FOUR_CYCLE, y) == 0
    assert adjusted_homophily(FOUR_CYCLE, torch.tensor([0, 1, 0, 1])) == -1
    assert edge_homophily(FOUR_CYCLE, torch.tensor([0, 0, -1, -1])) == 1
    assert edge_homophily(FOUR_CYCLE, y, torch.tensor([False, True, True, False])) == 0


def test_signal_frequency_is_0_if_constant_and_1_if_alternating():
    signals = torch.tensor([[5.0, 1], [5, -1], [5, 1], [5, -1]])
    torch.testing.assert_close(signal_frequency(signals, FOUR_CYCLE), torch.tensor([0.0, 1]))


@pytest.mark.parametrize("smoothed", [False, True])
def test_randomized_svd_matches_the_exact_svd(smoothed):
    data = make_irregular_graph(7, nodes=80, features=40)
    x = data.x * 0.7 ** torch.arange(40)
    operator = normalize_symmetric(build_adjacency(data.edge_index, None, 80)) if smoothed else None
    matrix = x + operator @ x if smoothed else x
    expected = torch.linalg.svd(matrix).Vh[:3]
    overlap = expected @ compute_singular_vectors(x, 3, operator)
    torch.testing.assert_close(overlap.abs(), torch.eye(3), atol=1e-3, rtol=0)
