import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse

from s3gcl_plugin import InputError, TableOptions
from s3gcl_plugin.tables.sources.adjacency import has_adjacency_pattern
from s3gcl_plugin.tables.sources.python_objects import to_graph_source
from tests.synthetic_tables import make_fast_estimator

# Entry (2, 3) is an explicit zero, and (0, 1) is stored in two parts. Nodes 3 to 5 are isolated.
ADJACENCY = sparse.coo_array(([1.0, 2.0, 5.0, 0.0], ([0, 0, 1, 2], [1, 1, 2, 3])), (6, 6))
X = np.random.default_rng(0).normal(size=(6, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"])


def read_graph(nodes, edges):
    return to_graph_source(nodes, edges, None, TableOptions()).read()


@pytest.mark.parametrize("nodes", [None, X, FRAME, FRAME.assign(id=list("uvwxyz"))])
@pytest.mark.parametrize(
    "convert",
    [
        lambda matrix: matrix,
        sparse.csr_matrix,
        sparse.dok_array,
        lambda matrix: matrix.toarray(),
        lambda matrix: torch.tensor(matrix.toarray()),
        lambda matrix: torch.tensor(matrix.toarray()).to_sparse(),
    ],
)
def test_an_adjacency_gives_its_non_zero_entries_and_all_its_nodes(nodes, convert):
    graph = read_graph(nodes, convert(ADJACENCY.copy()))
    edge_index, weights = graph.edges
    assert len(graph.ids) == 6
    assert edge_index.tolist() == [[0, 1], [1, 2]]
    assert weights[0] / weights[1] == pytest.approx(3 / 5)


def test_an_adjacency_is_not_modified():
    adjacency = ADJACENCY.copy()
    read_graph(None, adjacency)
    assert adjacency.data.tolist() == [1, 2, 5, 0]


def test_a_boolean_adjacency_has_no_weights():
    assert read_graph(None, ADJACENCY.toarray() > 0).edges[1] is None


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (X[:5], ADJACENCY, "6 rows, but there are 5 nodes"),
        (np.vstack([X, X]), ADJACENCY, "6 rows, but there are 12 nodes"),
        (FRAME[:5], ADJACENCY, "6 rows, but there are 5 nodes"),
        (None, ADJACENCY.tocsr()[:4], r"square, but edges has the shape \[4, 6\]"),
        (None, -ADJACENCY, "negative"),
        (FRAME.assign(id=[5, 4, 3, 2, 1, 0]), ADJACENCY, "Sort the frame"),
        (FRAME[::-1], ADJACENCY, "Sort the frame"),
        (None, 1 - np.eye(3, dtype=int), "3 x 3 adjacency or three weighted edges"),
    ],
)
def test_an_invalid_or_ambiguous_adjacency_is_rejected(nodes, edges, message):
    with pytest.raises(InputError, match=message):
        read_graph(nodes, edges)


def test_a_small_square_edge_list_is_not_an_adjacency():
    weighted_edges = np.array([[0, 1, 5], [1, 2, 7], [2, 3, 9]])
    assert read_graph(None, weighted_edges).edges[0].tolist() == [[0, 1, 2], [1, 2, 3]]
    assert read_graph(None, np.array([[0, 1], [1, 2]])).edges[0].tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    "matrix", [ADJACENCY, ADJACENCY + ADJACENCY.T + sparse.eye_array(6), ADJACENCY.toarray()]
)
def test_fit_rejects_an_adjacency_as_features(matrix):
    with pytest.raises(InputError, match=r"fit\(None, y, edges=adjacency\)"):
        make_fast_estimator().fit(matrix)


def test_square_features_have_no_adjacency_pattern():
    assert not has_adjacency_pattern(sparse.random_array((40, 40), density=0.3, rng=0))
    assert not has_adjacency_pattern(np.random.default_rng(0).random((6, 6)))
    assert not has_adjacency_pattern(np.eye(6))


def test_the_estimator_embeds_every_node_of_an_adjacency():
    assert len(make_fast_estimator().fit_transform(None, edges=ADJACENCY)) == 6
    assert make_fast_estimator().fit(ADJACENCY, edges=[]).n_features_in_ == 6
