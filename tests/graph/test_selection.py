from itertools import combinations

import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.graph import knn, selection


def make_embeddings_and_edges(seed, num_nodes):
    torch.manual_seed(seed)
    pairs = torch.combinations(torch.arange(num_nodes)).T
    z = F.normalize(torch.randn(num_nodes, 5, dtype=torch.double))
    similarity = (z[pairs[0]] * z[pairs[1]]).sum(1)
    is_edge = torch.rand(pairs.size(1)) < 0.2 * similarity + 0.02
    return z, pairs[:, is_edge]


def convert_to_set(pairs):
    return set(map(tuple, pairs.T.tolist()))


def list_non_edges(z, edges):
    return set(combinations(range(len(z)), 2)) - convert_to_set(edges)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(knn, "_SCORE_CHUNK_SIZE", 1)
    monkeypatch.setattr(selection, "_PAIR_CHUNK_SIZE", 7)


@pytest.mark.parametrize(("num_nodes", "count"), [(12, 0), (12, 1), (30, 300), (530, 900)])
def test_blocked_selection_equals_the_dense_one(num_nodes, count):
    z, edges = make_embeddings_and_edges(num_nodes, num_nodes)
    score = (z @ z.T).tolist()
    expected = sorted(list_non_edges(z, edges), key=lambda pair: -score[pair[0]][pair[1]])[:count]
    assert convert_to_set(selection.select_best_non_edges(z, edges, count)) == set(expected)


@pytest.mark.parametrize(("num_nodes", "count"), [(12, 1), (30, 47), (30, 350), (270, 200)])
def test_rank_ordered_selection_equals_the_dense_one(num_nodes, count):
    z, edges = make_embeddings_and_edges(num_nodes, num_nodes)
    score = (z @ z.T).fill_diagonal_(-torch.inf)
    rank = score.argsort(descending=True).argsort().tolist()
    score = score.tolist()

    def get_sort_key(pair):
        u, v = pair
        return min(rank[u][v], rank[v][u]), -score[u][v]

    expected = sorted(list_non_edges(z, edges), key=get_sort_key)[:count]
    assert convert_to_set(selection.select_nearest_non_edges(z, edges, count)) == set(expected)


@pytest.mark.parametrize(
    "select", [selection.select_best_non_edges, selection.select_nearest_non_edges]
)
def test_every_non_edge_can_be_selected(select):
    z, edges = make_embeddings_and_edges(0, 15)
    assert convert_to_set(select(z, edges, 105 - edges.size(1))) == list_non_edges(z, edges)


@pytest.mark.parametrize(
    "select", [selection.select_best_non_edges, selection.select_nearest_non_edges]
)
def test_approximate_selection_overlaps_the_exact_one(monkeypatch, select):
    z, edges = make_embeddings_and_edges(0, 400)
    exact = convert_to_set(select(z, edges, 300))
    monkeypatch.setattr(knn, "MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(knn, "_MAX_EXACT_QUERIES", 0)
    approximate = convert_to_set(select(z, edges, 300))
    assert len(approximate) == 300
    assert approximate <= list_non_edges(z, edges)
    assert len(approximate & exact) > 240


def test_zero_embeddings_get_no_edges():
    z, edges = make_embeddings_and_edges(0, 60)
    z[:10] = 0
    assert selection.select_nearest_non_edges(z, edges, 60).min() >= 10


def test_lowest_scoring_edges_and_score_range_match_the_dense_scores():
    z, edges = make_embeddings_and_edges(1, 300)
    score = z @ z.T
    expected = edges[:, score[edges[0], edges[1]].argsort()[:20]]
    assert convert_to_set(selection.select_worst_edges(z, edges, 20)) == convert_to_set(expected)
    assert selection.compute_score_range(z) == pytest.approx(
        (score.min().item(), score.max().item())
    )
