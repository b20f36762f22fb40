import math

import networkx as nx
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.data import Data

from s3gcl_plugin.evaluation import evaluate_linear_probe
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.nn import Readout
from tests.graphs import build_dense_adjacency, make_irregular_graph


def compute_reference_hop_means(z, transition, hops):
    degree_encoding = torch.zeros(len(z), 16)
    for node, row in enumerate(transition):
        log_degree = math.log2(row.count_nonzero())
        lower_bin = math.floor(log_degree)
        degree_encoding[node, lower_bin] = lower_bin + 1 - log_degree
        degree_encoding[node, lower_bin + 1] = log_degree - lower_bin
    blocks = []
    for block in (z, degree_encoding):
        blocks += [transition.matrix_power(hop) @ block for hop in range(hops + 1)]
    return torch.cat(blocks, 1)


@pytest.mark.parametrize("seed", range(4))
def test_first_blocks_match_dense_powers_of_the_transition_matrix(seed):
    data = make_irregular_graph(seed)
    transition = Graph(data.x, data.edge_index).mean_operator.to_dense()
    expected = compute_reference_hop_means(data.x, transition, hops=2)
    torch.testing.assert_close(Readout(rank=0)(data.x, data), expected)
    torch.testing.assert_close(Readout()(data.x, data)[:, : expected.size(1)], expected)


@pytest.mark.parametrize("neighbors", [0, 3])
@pytest.mark.parametrize("seed", range(4))
def test_diffusion_matches_dense_iteration(seed, neighbors):
    data = make_irregular_graph(seed)
    z = torch.randn(14, 6)
    weights = build_dense_adjacency(data) + torch.eye(14)
    if neighbors:
        directions = F.normalize(z - z.mean(0))
        nearest = (directions @ directions.T).fill_diagonal_(-2).topk(neighbors).indices
        knn_weights = torch.zeros(14, 14).scatter_(1, nearest, 0.75 / neighbors)
        weights += knn_weights + knn_weights.T
    expected = z
    for _ in range(10):
        expected = 0.85 * F.normalize(weights, p=1) @ expected + 0.15 * z

    readout = Readout(neighbors=neighbors)
    widths = [block.width for block in readout.list_blocks([6])]
    torch.testing.assert_close(readout(z, data).split(widths, 1)[-3], expected)


@pytest.mark.parametrize("arguments", [(0,), (1, 0), (2, 8), (3, 256, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_row_selection_and_linear_layer_agree_with_the_full_readout(seed, arguments):
    data = make_irregular_graph(seed)
    graph = Graph(data.x, data.edge_index)
    readout = Readout(*arguments)
    full = readout(data.x, graph)
    assert readout.get_out_channels(6) == full.size(1)
    nodes = torch.tensor([13, 2, 5])
    torch.testing.assert_close(readout(data.x, graph, nodes), full[nodes])
    layer = nn.Linear(full.size(1), 3)
    logits = readout.apply_linear(data.x, graph, layer.weight, layer.bias)
    torch.testing.assert_close(logits, layer(full))

    blocks = readout.list_blocks([6])
    is_portable = torch.tensor([block.kind != "adjacency" for block in blocks])
    column_mask = is_portable.repeat_interleave(torch.tensor([block.width for block in blocks]))
    logits = readout.apply_linear(data.x, graph, layer.weight, layer.bias, is_fitted_graph=False)
    torch.testing.assert_close(logits, layer(full * column_mask))


def test_readout_does_not_depend_on_the_order_of_the_nodes():
    edge_index = torch.tensor(list(nx.powerlaw_cluster_graph(200, 3, 0.5, seed=0).edges)).T
    x = torch.randn(200, 5)
    order = torch.randperm(200)
    shuffled = Graph(x[order], order.argsort()[edge_index], get_node_ids=order.tolist)
    readout = Readout(rank=32)
    errors = readout(shuffled.x, shuffled) - readout(x, Graph(x, edge_index))[order]
    assert errors.abs().max() < 0.02  # a rounding error may swap two adjacent ranks


def make_monophilic_graph(node_count=600):
    """Each node links to nodes of the type that its class prefers. The type is another variable."""
    y = torch.arange(node_count) % 2
    node_type = torch.arange(node_count) // 2 % 2
    probability = torch.where(y[:, None] == node_type, 0.06, 0.002)
    return (torch.rand_like(probability) < probability).nonzero().T, y


def make_role_graph(clique_count=60):
    """All nodes have degree 3. Class 0 is in cliques, and class 1 in ladders without triangles."""
    cliques = [nx.complete_graph(4)] * clique_count
    ladders = [nx.circular_ladder_graph(4)] * (clique_count // 2)
    edge_index = torch.tensor(list(nx.disjoint_union_all(cliques + ladders).edges)).T
    return edge_index, torch.arange(2).repeat_interleave(4 * clique_count)


@pytest.mark.parametrize("make_graph", [make_monophilic_graph, make_role_graph])
def test_probe_learns_classes_that_only_the_structure_shows(make_graph):
    edge_index, y = make_graph()
    split = torch.randint(10, (len(y),))
    masks = {"train_mask": split < 2, "val_mask": split == 2, "test_mask": split > 2}
    data = Data(torch.randn(len(y), 4), edge_index, y=y, **masks)
    assert evaluate_linear_probe(data.x, data)["accuracy"] < 0.6
    assert evaluate_linear_probe(data.x, data, hops=1)["accuracy"] > 0.9


def test_embeddings_replace_missing_features():
    data = make_irregular_graph(3)
    expected = Readout()(data.x, data)
    assert Readout()(data.x, Data(edge_index=data.edge_index)).equal(expected)
    assert Readout()(data.x, Graph(data.x[:, :0], data.edge_index)).equal(expected)


def test_readout_ignores_the_callers_autocast():
    data = make_irregular_graph(3)
    with torch.autocast("cpu"):
        actual = Readout()(data.x, data)
    assert actual.equal(Readout()(data.x, data))


def test_graph_readout_requires_a_graph_of_the_same_nodes():
    with pytest.raises(ValueError, match="requires graph"):
        Readout()(torch.ones(3, 2))
    with pytest.raises(ValueError, match="has 3 rows, but graph has 14 nodes"):
        Readout()(torch.ones(3, 2), make_irregular_graph(1))
