import copy
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch_geometric.data import Batch
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.explain.algorithm.utils import clear_masks, set_masks
from torch_geometric.nn import Sequential
from torch_geometric.utils import to_undirected

from s3gcl_plugin.nn import CosineChebConv
from tests.graphs import SEEDS, build_dense_laplacian, make_irregular_graph


def fit_polynomial(order, high_pass):
    """Return the initial response of Eq. 6 and 7, as a polynomial in λ - 1."""
    points = np.polynomial.chebyshev.chebpts1(order + 1)
    ramp = (1 - np.cos(np.arange(order + 1) * math.pi / order)) / 2
    gamma = 2 * ramp if high_pass else 2 - 2 * ramp
    return np.polynomial.Chebyshev.fit(points, gamma, order, domain=[-1, 1])


def build_sequential_model():
    layers = [
        (CosineChebConv(6, 8, K=2), "x, edge_index -> x"),
        torch.nn.Tanh(),
        (CosineChebConv(8, 3, K=3, high_pass=True), "x, edge_index -> x"),
    ]
    return Sequential("x, edge_index", layers)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("high_pass", [False, True])
def test_output_matches_an_eigendecomposition(seed, high_pass):
    data = make_irregular_graph(seed)
    order = seed + 1
    conv = CosineChebConv(6, 4, order, high_pass)
    torch.nn.init.normal_(conv.bias)

    eigenvalues, eigenvectors = torch.linalg.eigh(build_dense_laplacian(data))
    response = fit_polynomial(order, high_pass)(eigenvalues.numpy() - 1)
    filter_matrix = eigenvectors @ torch.from_numpy(response).float().diag() @ eigenvectors.T
    expected = filter_matrix @ data.x @ conv.lin.weight.T + conv.bias

    edge_index = to_undirected(data.edge_index, num_nodes=data.num_nodes)  # keeps the self-loops
    torch.testing.assert_close(conv(data.x, edge_index), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_messages_follow_directed_edges_for_k_hops(order):
    path = torch.stack([torch.arange(7), torch.arange(1, 8)])
    impulse = torch.eye(8)[:, 2:3]
    conv = CosineChebConv(1, 1, order, bias=False)
    is_reached = conv(impulse, path).flatten().abs() > 1e-6
    assert not is_reached[:2].any()
    assert is_reached[3]
    assert not is_reached[3 + order :].any()


def test_repeated_edges_add_their_weights():
    conv = CosineChebConv(2, 2, K=3)
    x = torch.randn(3, 2)
    edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    repeated = torch.cat([edge_index, edge_index[:, :2]], 1)
    expected = conv(x, edge_index, torch.tensor([2.0, 2.0, 1.0, 1.0]))
    torch.testing.assert_close(conv(x, repeated), expected)


def test_gradients_of_features_and_edge_weights_match_finite_differences():
    data = make_irregular_graph(5)
    conv = CosineChebConv(6, 2, K=3).double()
    x = data.x.double().requires_grad_()
    edge_weight = (torch.rand(data.num_edges, dtype=torch.double) + 0.5).requires_grad_()
    assert torch.autograd.gradcheck(conv, (x, data.edge_index, edge_weight), fast_mode=True)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
@pytest.mark.parametrize("seed", [0, 6])
def test_sparse_adjacency_gives_the_output_and_gradient_of_its_edge_list(layout, seed):
    data = make_irregular_graph(seed)
    conv = CosineChebConv(6, 4, K=3)
    edge_weight = torch.rand(data.num_edges)
    dense = torch.zeros(14, 14).index_put(tuple(data.edge_index), edge_weight, accumulate=True)
    adj_t = dense.T.to_sparse(layout=layout)

    expected = conv(data.x, data.edge_index, edge_weight)
    actual = conv(data.x, adj_t)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual.sin().sum(), conv.lin.weight),
        torch.autograd.grad(expected.sin().sum(), conv.lin.weight),
    )
    with pytest.raises(ValueError, match="edge_weight must be None"):
        conv(data.x, adj_t, edge_weight)


def test_sequential_model_on_a_batch_equals_each_graph_alone():
    graphs = [make_irregular_graph(seed) for seed in (0, 3, 7)]
    batch = Batch.from_data_list(graphs)
    model = build_sequential_model()
    expected = torch.cat([model(graph.x, graph.edge_index) for graph in graphs])
    torch.testing.assert_close(model(batch.x, batch.edge_index), expected)


def test_static_graph_accepts_a_batch_dimension():
    edge_index = make_irregular_graph(5).edge_index
    conv = CosineChebConv(6, 4, K=3)
    x = torch.randn(2, 14, 6)
    expected = torch.stack([conv(features, edge_index) for features in x])
    torch.testing.assert_close(conv(x, edge_index), expected)


def test_edge_mask_has_a_gradient_at_every_edge_but_the_self_loops():
    data = make_irregular_graph(6)
    model = build_sequential_model()
    mask = torch.zeros(data.num_edges, requires_grad=True)
    set_masks(model, mask, data.edge_index)
    model(data.x, data.edge_index).square().sum().backward()
    clear_masks(model)
    source, target = data.edge_index
    assert (mask.grad != 0).equal(source != target)


def test_gnn_explainer_attributes_a_prediction_to_the_connected_edges():
    edge_index = to_undirected(torch.tensor([[0, 1, 3], [1, 2, 4]]))
    config = {"mode": "multiclass_classification", "task_level": "node", "return_type": "raw"}
    explainer = Explainer(
        build_sequential_model(), GNNExplainer(epochs=3), "model", config, edge_mask_type="object"
    )
    explanation = explainer(torch.randn(5, 6), edge_index, index=0)
    assert (explanation.edge_mask > 0).equal(edge_index[0] < 3)


def test_lazy_input_size_and_deep_copy():
    data = make_irregular_graph(3)
    conv = CosineChebConv(-1, 4, K=2)
    output = conv(data.x, data.edge_index)
    assert conv.lin.weight.shape == (4, 6)
    assert copy.deepcopy(conv)(data.x, data.edge_index).equal(output)


def test_order_below_one_is_rejected():
    with pytest.raises(ValueError, match="K must be at least 1, but is 0"):
        CosineChebConv(2, 2, K=0)


def test_other_exports_do_not_import_pyg():
    program = (
        "import sys\n"
        "from s3gcl_plugin.losses import cross_pass_loss\n"
        "from s3gcl_plugin.nn import ChebyshevFilter, MLPEncoder\n"
        "assert 'torch_geometric' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_edge_weights_may_be_a_column():
    conv = CosineChebConv(2, 2, K=2)
    x = torch.randn(3, 2)
    edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    edge_weight = torch.rand(4)
    assert conv(x, edge_index, edge_weight[:, None]).equal(conv(x, edge_index, edge_weight))
