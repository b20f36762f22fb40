"""Role features and adjacency embeddings against networkx, SciPy and dense references."""

import networkx as nx
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.stats import norm, rankdata

from s3gcl_plugin.graph import triangles
from s3gcl_plugin.graph.adjacency_rows import compute_adjacency_embedding
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.roles import ROLE_COUNT, compute_roles
from s3gcl_plugin.tensors.sparse import SparseMatrix
from tests.graphs import (
    SEEDS,
    build_dense_adjacency,
    build_dense_adjacency_rows,
    make_irregular_graph,
)


def convert_graph(reference, x=None):
    x = torch.empty(len(reference), 0) if x is None else x
    return Graph(x, torch.tensor(list(reference.edges)).T)


@pytest.mark.parametrize("seed", SEEDS)
def test_clustering_coefficients_match_networkx(seed, monkeypatch):
    monkeypatch.setattr(triangles, "_EDGE_CHUNK_SIZE", 4)
    data = make_irregular_graph(seed, nodes=9)
    expected = nx.clustering(nx.from_numpy_array(build_dense_adjacency(data).numpy()))
    actual = triangles.compute_clustering_coefficients(Graph(data.x, data.edge_index))
    torch.testing.assert_close(actual, torch.tensor(list(expected.values())).float())


def test_sampled_clustering_coefficients_are_unbiased(monkeypatch):
    monkeypatch.setattr(triangles, "_MIN_WEDGE_BUDGET", 500_000)
    graph = convert_graph(nx.gnp_random_graph(300, 0.5, seed=0))
    coefficients = triangles.compute_clustering_coefficients(graph)
    assert coefficients.mean() == pytest.approx(0.5, abs=0.03)
    assert coefficients.std() > 0.02  # the exact ones vary by 0.005


@pytest.mark.parametrize("convert", [torch.clone, SparseMatrix.from_dense])
def test_roles_are_normal_scores_of_reference_statistics(convert):
    reference = nx.powerlaw_cluster_graph(60, 3, 0.5, seed=0)
    x = torch.randn(60, 8).relu()
    z = torch.randn(60, 70)
    adjacency = torch.from_numpy(nx.to_numpy_array(reference)).float()
    transition = F.normalize(adjacency, p=1)
    centered = z - z.mean(0)
    statistics = [
        adjacency.sum(1).log1p(),
        (60 * torch.tensor(list(nx.pagerank(reference, tol=1e-10).values()))).log(),
        torch.tensor(list(nx.clustering(reference).values())),
        x.count_nonzero(1).log1p(),
        x.norm(dim=1).log1p(),
        F.cosine_similarity(centered, transition @ centered),
    ]
    own = torch.stack(statistics, 1)
    neighbor_values = [own[row > 0] for row in adjacency]
    columns = [
        own,
        transition @ own,
        own - transition @ own,
        transition @ transition @ own,
        torch.stack([values.amax(0) for values in neighbor_values]),
        torch.stack([values.amin(0) for values in neighbor_values]),
        (adjacency @ adjacency.sum(1, keepdim=True)).log1p(),
    ]
    expected = norm.ppf(rankdata(torch.cat(columns, 1).round(decimals=3), axis=0) / 61)

    actual = compute_roles(convert_graph(reference, convert(x)), z)
    assert actual.shape == (60, ROLE_COUNT)
    assert np.abs(actual.numpy() - expected).mean() < 1e-3  # rounding may break a few ties


def test_isolated_nodes_do_not_change_the_roles_of_others():
    reference = nx.powerlaw_cluster_graph(40, 2, 0.5, seed=0)
    expected = compute_roles(convert_graph(reference))
    reference.add_nodes_from(range(40, 100))
    roles = compute_roles(convert_graph(reference))
    torch.testing.assert_close(roles[:40], expected)
    assert roles.isfinite().all()


@pytest.mark.parametrize("seed", SEEDS)
def test_adjacency_embedding_of_full_rank_preserves_inner_products(seed):
    data = make_irregular_graph(seed)
    rows = build_dense_adjacency_rows(data)
    embedding = compute_adjacency_embedding(Graph(data.x, data.edge_index), rank=256)
    torch.testing.assert_close(embedding @ embedding.T, rows @ rows.T, atol=1e-2, rtol=0)


def test_adjacency_embedding_has_the_leading_singular_values_and_is_stable():
    reference = nx.planted_partition_graph(4, 100, 0.3, 0.01, seed=0)
    graph = convert_graph(reference)
    embedding = compute_adjacency_embedding(graph, rank=8)
    expected = torch.linalg.svdvals(build_dense_adjacency_rows(graph))[:4]
    torch.testing.assert_close(torch.linalg.svdvals(embedding)[:4], expected, atol=0, rtol=0.01)

    reference.remove_edges_from(list(reference.edges)[::20])
    changed = compute_adjacency_embedding(convert_graph(reference), rank=8)
    assert F.cosine_similarity(embedding, changed).mean() > 0.9
