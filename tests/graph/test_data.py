import numpy as np
import pytest
import scipy.sparse
import torch
from torch_geometric.data import Data
from torch_geometric.utils import remove_self_loops, to_undirected

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import simplify_edges
from s3gcl_plugin.tensors.sparse import SparseMatrix
from tests.graphs import SEEDS, make_irregular_graph


@pytest.mark.parametrize("seed", SEEDS)
def test_simplify_edges_matches_pyg_and_does_not_copy_simple_edges(seed):
    edges = make_irregular_graph(seed).edge_index
    weights = torch.rand(edges.size(1))
    simple = simplify_edges(edges, weights, 14)
    expected = to_undirected(*remove_self_loops(edges, weights), 14, reduce="max")
    torch.testing.assert_close(simple, expected)
    assert simplify_edges(*simple, 14)[0] is simple[0]


def test_sorted_but_asymmetric_edges_are_symmetrized():
    cycle = torch.tensor([[0, 1, 2], [1, 2, 0]])
    pair = torch.tensor([[0, 1], [1, 0]])
    assert simplify_edges(cycle, None, 3)[0].size(1) == 6
    assert simplify_edges(pair, torch.tensor([1.0, 2]), 2)[1].tolist() == [2, 2]


@pytest.mark.parametrize("convert_features", [np.asarray, scipy.sparse.coo_array, torch.tensor])
def test_from_arrays_converts_and_simplifies(convert_features):
    x = np.eye(4)[::-1].copy()
    edges = np.array([[2, 0, 3, 1], [1, 1, 3, 3]], np.int32)
    edges.flags.writeable = False
    graph = Graph.from_arrays(convert_features(x), edges, np.array([10, 20, 5, 40]))
    assert isinstance(graph.x, SparseMatrix) == (convert_features is scipy.sparse.coo_array)
    torch.testing.assert_close(graph.x.to_dense(), torch.tensor(x).float())
    assert graph.edge_index.T.tolist() == [[0, 1], [1, 0], [1, 2], [1, 3], [2, 1], [3, 1]]
    assert graph.edge_weight.tolist() == [1, 1, 0.5, 2, 0.5, 2]


@pytest.mark.parametrize("convert_features", [np.array, scipy.sparse.csr_array])
def test_non_finite_feature_is_named(convert_features):
    with pytest.raises(InputError, match="Feature 0 of node 1 is inf"):
        Graph.from_arrays(convert_features([[0, 1], [np.inf, 0]]))


@pytest.mark.parametrize(
    ("edge_index", "edge_weight", "message"),
    [
        ([[0, 1, 2]], None, r"shape \[2, edges\], but has \[1, 3\]"),
        ([[0], [3]], None, "node 3, but there are 3 nodes"),
        ([[0], [1]], [1, 2], "one number for each of 1 edges"),
        ([[0], [1]], [-1], "not negative"),
        ([[0], [1]], [np.nan], "must be finite"),
    ],
)
def test_invalid_edges_are_rejected(edge_index, edge_weight, message):
    with pytest.raises(InputError, match=message):
        Graph.from_arrays(np.eye(3), edge_index, edge_weight)


@pytest.mark.parametrize("convert_features", [torch.clone, SparseMatrix.from_dense])
def test_subgraph_matches_pyg(convert_features):
    data = make_irregular_graph(7)
    mask = torch.rand(14) < 0.7
    weights = torch.rand(data.num_edges)
    expected = Data(data.x, data.edge_index, edge_weight=weights).subgraph(mask)
    graph = Graph(convert_features(data.x), data.edge_index, weights).subgraph(mask).to("cpu")
    assert graph.x.to_dense().equal(expected.x)
    assert graph.edge_index.equal(expected.edge_index)
    assert graph.edge_weight.equal(expected.edge_weight)


def test_weights_that_underflow_in_float32_are_rejected():
    weights = torch.full((2,), 1e-60, dtype=torch.float64)
    with pytest.raises(InputError, match="underflow"):
        Graph.from_arrays(torch.eye(3), torch.tensor([[0, 1], [1, 2]]), weights)
