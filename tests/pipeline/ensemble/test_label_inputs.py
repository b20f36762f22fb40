"""The inputs that are computed from labels, against dense references."""

from types import SimpleNamespace

import pytest
import torch

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.ensemble import adjacency_ridge, label_propagation
from s3gcl_plugin.pipeline.ensemble.label_inputs import compute_out_of_group
from tests.graphs import (
    SEEDS,
    build_dense_adjacency,
    build_dense_adjacency_rows,
    build_dense_laplacian,
    make_irregular_graph,
)

NODE_COUNT = 14


def build_dense_diffusion(transition, damping):
    powers = [torch.matrix_power(damping * transition, length) for length in range(21)]
    return (1 - damping) * sum(powers[:-1]) + powers[-1]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("chunk_size", [1, 2**23])
def test_nodes_receive_the_weighted_mean_label_of_the_other_groups(seed, chunk_size, monkeypatch):
    monkeypatch.setattr(label_propagation, "_ELEMENT_CHUNK_SIZE", chunk_size)
    data = make_irregular_graph(seed)
    group = torch.arange(NODE_COUNT) % 4 - 1
    labels = torch.rand(NODE_COUNT, 2)
    prior = torch.tensor([0.3, 0.7])
    label_rate = 0.5

    adjacency = build_dense_adjacency(data)
    transition = torch.eye(NODE_COUNT) - build_dense_laplacian(data)
    degree = adjacency.sum(1)
    mean_degree = degree[degree > 0].mean().nan_to_num(1)
    node_weights = (mean_degree / degree.clamp(min=1)).sqrt()
    operators = [
        adjacency,
        transition @ transition,
        build_dense_diffusion(transition, 0.8),
        node_weights[:, None] * build_dense_diffusion(transition, 0.97) * node_weights,
    ]
    is_source = (group >= 0) & (group != group[:, None])
    expected = []
    masses = []
    for operator, prior_weight in zip(operators, (1, 0.05, 0.01, 0.005), strict=True):
        weights = operator * is_source
        masses.append(weights.sum(1, keepdim=True))
        expected.append(weights @ (labels - prior) / (masses[-1] + prior_weight))
    expected.append(masses[0] / label_rate / mean_degree)
    expected.append(masses[-1] / label_rate)

    graph = Graph(data.x, data.edge_index)
    statistics = SimpleNamespace(prior=prior, label_rate=label_rate)
    actual = compute_out_of_group("propagated_labels", graph, labels, group, statistics)
    torch.testing.assert_close(actual, torch.cat(expected, 1))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("chunk_size", [1, 2**23])
def test_adjacency_ridge_is_solved_on_the_other_groups(seed, chunk_size, monkeypatch):
    monkeypatch.setattr(adjacency_ridge, "_ELEMENT_CHUNK_SIZE", chunk_size)
    data = make_irregular_graph(seed)
    group = torch.arange(NODE_COUNT) % 4 - 1
    labels = torch.rand(NODE_COUNT, 2)
    prior = torch.tensor([0.3, 0.7])

    rows = build_dense_adjacency_rows(data)
    expected = []
    for node in range(NODE_COUNT):
        is_source = (group >= 0) & (group != group[node])
        x = rows[is_source]
        gram = x.T @ x + torch.eye(NODE_COUNT)
        expected.append(rows[node] @ torch.linalg.solve(gram, x.T @ (labels[is_source] - prior)))

    graph = Graph(data.x, data.edge_index)
    statistics = SimpleNamespace(prior=prior)
    actual = compute_out_of_group("adjacency_ridge", graph, labels, group, statistics)
    torch.testing.assert_close(actual, torch.stack(expected), atol=1e-4, rtol=0)
