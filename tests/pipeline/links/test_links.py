import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from s3gcl_plugin.pipeline.links.candidates import LinkGraph
from s3gcl_plugin.pipeline.links.paths import MAX_FAN_OUT, PathCounter
from s3gcl_plugin.pipeline.links.predictor import LinkPredictor
from s3gcl_plugin.pipeline.links.ranker import Ranker
from s3gcl_plugin.pipeline.links.ranking import (
    HeldOutEdges,
    fit_ranker,
    generate_edge_folds,
    rank_candidates,
)
from s3gcl_plugin.pipeline.links.scorers import EmbeddingScorer
from s3gcl_plugin.pipeline.links.sparse_rows import gather_entries, keep_top_k
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import sample_permutation, use_seed


def sample_edges(seed, num_nodes=30, density=0.15):
    generator = torch.Generator().manual_seed(seed)
    edge_mask = torch.rand(num_nodes, num_nodes, generator=generator) < density
    return edge_mask.triu(1).nonzero().T


def sample_view(num_nodes, num_channels=4):
    return normalize_rows(torch.randn(num_nodes, num_channels))


def to_dense_adjacency(edges, num_nodes):
    matrix = torch.zeros(num_nodes, num_nodes)
    matrix[edges[0], edges[1]] = 1
    return matrix + matrix.T


def make_full_mask(num_nodes):
    return torch.ones(num_nodes, dtype=torch.bool)


@pytest.mark.parametrize("seed", range(4))
def test_path_scores_equal_dense_products(seed):
    edges = sample_edges(seed)
    a = to_dense_adjacency(edges, 30)
    degree = a.sum(1).clamp(min=1)
    clustering = (a @ a @ a).diagonal() / (degree * (degree - 1)).clamp(min=1)
    scaled_a = a / degree.sqrt()
    expected_scores = {
        "common_neighbors": a @ a,
        "resource_allocation": a / degree @ a,
        "clustering": a * clustering @ a,
        "three_hop": scaled_a @ scaled_a @ a,
        "adamic_adar": a / degree.clamp(min=2).log() @ a,
    }

    sources = np.array([3, 0, 29, 7])
    paths = PathCounter(edges.numpy(), 30)
    scores = paths.compute_scores(sources)._asdict()
    scores["adamic_adar"] = paths.compute_adamic_adar(sources)
    for name, expected in expected_scores.items():
        np.testing.assert_allclose(scores[name].toarray(), expected[sources], rtol=1e-5)


@pytest.mark.parametrize("num_columns", [2, 40])
def test_sparse_row_operations_equal_dense_ones(num_columns):
    rng = np.random.default_rng(num_columns)
    row_densities = np.linspace(0, 1, 9)[:, None]
    dense = rng.random((9, 50), np.float32) * (rng.random((9, 50)) < row_densities)
    seventh_largest = np.sort(dense)[:, [-7]]
    expected = np.where(dense >= seventh_largest, dense, 0)
    np.testing.assert_array_equal(keep_top_k(csr_array(dense), 7).toarray(), expected)

    rows = rng.integers(9, size=12)
    columns = rng.integers(50, size=(12, num_columns))
    entries = gather_entries(csr_array(dense), rows, columns)
    np.testing.assert_array_equal(entries, dense[rows[:, None], columns])


def test_a_hub_adds_a_bounded_number_of_paths_and_candidates():
    star = torch.stack([torch.zeros(20_000).long(), torch.arange(1, 20_001)])
    graph = LinkGraph(star, [], make_full_mask(20_001))
    leaf_scores = graph.paths.compute_scores(np.array([5]))
    assert max(matrix.nnz for matrix in leaf_scores) <= MAX_FAN_OUT

    (candidates,) = graph.generate_candidates(torch.tensor([0, 5]), 10)
    hub_targets, leaf_targets = candidates.targets
    assert (hub_targets == -1).all()
    assert 10 <= (leaf_targets >= 0).sum() <= 250


@pytest.mark.parametrize("top", [1, 25, 500])
@pytest.mark.parametrize("density", [0.02, 0.5, 0.97])
def test_rankings_are_sorted_complete_and_exclude_known_edges(top, density):
    edges = sample_edges(top, 120, density)
    target_mask = torch.arange(120) < 110
    graph = LinkGraph(edges, [sample_view(120, 5)], target_mask)
    valid_mask = (to_dense_adjacency(edges, 120) + torch.eye(120) == 0) & target_mask
    batches = rank_candidates(graph, Ranker(graph.num_pair_features), torch.arange(120), top)
    for sources, padded_targets, scores in batches:
        assert (scores.diff() <= 0).all()
        for source, row in zip(sources, padded_targets, strict=True):
            targets = row[row >= 0]
            assert len(targets.unique()) == len(targets) == min(top, valid_mask[source].sum())
            assert valid_mask[source, targets].all()


def test_pair_features_equal_candidate_features():
    graph = LinkGraph(sample_edges(0), [sample_view(30)], make_full_mask(30))
    ((sources, targets, features),) = graph.generate_candidates(torch.randperm(30), 5)
    padded_pairs = torch.stack([sources[:, None].expand_as(targets), targets])
    pair_mask = targets >= 0
    pair_features = graph.compute_pair_features(padded_pairs[:, pair_mask])
    torch.testing.assert_close(pair_features, features[pair_mask])


def test_recall_is_a_mean_over_nodes():
    held_out = HeldOutEdges(torch.tensor([[0, 0, 0], [1, 2, 3]]), 5)
    targets = torch.tensor([[1, 4], [0, -1], [-1, -1], [4, 2]])
    assert sorted(held_out.sources.tolist()) == [0, 1, 2, 3]
    assert held_out.compute_recall([(torch.arange(4), targets)]) == pytest.approx((1 / 3 + 1) / 4)


@pytest.mark.parametrize("decode", [None, lambda u, v: (u * v).sum(1)], ids=["dot", "decoder"])
def test_embedding_scorer_ranks_non_adjacent_nodes_by_dot_product(decode):
    z = torch.randn(30, 4)
    edges = sample_edges(1)
    excluded_mask = to_dense_adjacency(edges, 30) + torch.eye(30) > 0
    scores = (z @ z.T).masked_fill(excluded_mask, -torch.inf)
    ((_, targets),) = EmbeddingScorer(z, edges, decode).rank_targets(torch.arange(30))
    assert targets[:, :10].equal(scores.topk(10).indices)


def test_ranker_learns_a_negative_weight_and_is_calibrated():
    positives = torch.randn(2000, 3) - torch.tensor([3, 0, 0])
    negatives = torch.randn(20_000, 3)
    ranker = Ranker(3).fit(positives, torch.ones(2000), negatives)
    assert (ranker(positives) > ranker(negatives).median()).float().mean() > 0.98
    probabilities = ranker(torch.cat([positives, negatives])).sigmoid()
    assert probabilities.sum() == pytest.approx(2000, rel=0.15)


def test_test_edges_do_not_affect_the_rankers_weights():
    edges = sample_edges(0, 150, 0.1)
    views = [sample_view(150)]
    with use_seed(0):
        order = sample_permutation(edges.size(1), edges.device)
    test_index = order[: edges.size(1) // 10]
    non_edges = (to_dense_adjacency(edges, 150) == 0).triu(1).nonzero().T
    rewired_edges = edges.clone()
    rewired_edges[:, test_index] = non_edges[:, -len(test_index) :]

    original = LinkPredictor(edges, views, make_full_mask(150))
    rewired = LinkPredictor(rewired_edges, views, make_full_mask(150))
    assert original.ranker.output.weight.any()
    assert original.recalls != rewired.recalls
    torch.testing.assert_close(
        original.ranker.state_dict(), rewired.ranker.state_dict(), rtol=0, atol=0
    )


def test_a_fold_holds_out_only_eligible_edges():
    edges = sample_edges(0, 60)
    eligible_index = torch.arange(0, edges.size(1), 4)
    folds = list(generate_edge_folds(edges, [], make_full_mask(60), eligible_index))
    assert len(folds) == 3
    for graph, held_out in folds:
        removed = to_dense_adjacency(edges, 60) - torch.tensor(graph.paths.adjacency.toarray())
        assert removed.sum(1).equal(held_out.degree.float())
        assert (removed <= to_dense_adjacency(edges[:, eligible_index], 60)).all()
    assert fit_ranker(folds).output.weight.any()
