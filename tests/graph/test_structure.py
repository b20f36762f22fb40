import numpy as np
import pytest
import torch

from s3gcl_plugin.graph import structure
from s3gcl_plugin.tables.encoding import STRUCTURAL_WIDTH


def hash_node_ids(numbers):
    return structure.hash_ids(f"n{number}" for number in numbers)


def compute_features(numbers, edges):
    id_hashes = hash_node_ids(numbers)
    return structure.compute_structural_features(id_hashes, torch.from_numpy(edges)).numpy()


def make_two_community_edges():
    community_edges = np.random.default_rng(0).integers(20, size=(2, 120))
    bridge = [[0], [20]]
    return np.concatenate([community_edges, community_edges + 20, bridge], axis=1)


def test_features_are_invariant_to_node_order_edge_direction_and_duplicates():
    edges = make_two_community_edges()
    x = compute_features(range(41), edges)  # node 40 is isolated
    assert x.shape == (41, STRUCTURAL_WIDTH)
    assert np.isfinite(x).all()

    permutation = np.random.default_rng(1).permutation(41)
    reversed_duplicates = np.tile(edges[::-1], 2)
    permuted_edges = permutation.argsort()[reversed_duplicates]
    permuted_x = compute_features(permutation, permuted_edges)
    np.testing.assert_allclose(permuted_x, x[permutation], atol=1e-5)


def test_inductive_node_is_most_similar_to_the_community_of_its_neighbors():
    edges = make_two_community_edges()
    training_x = compute_features(range(40), edges)
    extended_edges = np.concatenate([edges, [[40, 40], [25, 31]]], axis=1)
    similarity = training_x @ compute_features(range(41), extended_edges)[40]
    assert similarity[20:].min() > similarity[:20].max()


@pytest.mark.parametrize(
    ("shared_count", "added_count"), [(2000, 0), (2000, 2000), (1000, 0), (100, 0), (0, 2000)]
)
def test_sketches_estimate_the_fraction_of_shared_edges(shared_count, added_count):
    id_hashes = hash_node_ids(range(500))
    edges, unrelated_edges = torch.randint(500, (2, 2, 2000))
    other_edges = torch.cat([edges[:, :shared_count], unrelated_edges[:, :added_count]], 1)
    sketch = structure.compute_edge_sketch(id_hashes, edges)
    other_sketch = structure.compute_edge_sketch(id_hashes, other_edges)
    overlap, standard_error = structure.estimate_edge_overlap(sketch, other_sketch)
    assert standard_error < 0.06
    assert overlap == pytest.approx(shared_count / 2000, abs=3 * standard_error + 0.02)
