import numpy as np
import pytest
import torch

from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric
from s3gcl_plugin.nn.chebyshev_filter import (
    ChebyshevFilter,
    build_cosine_filter,
    build_free_filter,
    build_linear_filter,
)
from tests.graphs import SEEDS, build_dense_laplacian, make_irregular_graph


def compute_chebyshev_points(order):
    return np.polynomial.chebyshev.chebpts1(order + 1)


def compute_cosine_ramp(order):
    return (1 + np.cos((1 + np.arange(order + 1) / order) * np.pi)) / 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("high_pass", [False, True])
def test_filter_matches_an_eigendecomposition(seed, high_pass):
    data = make_irregular_graph(seed)
    order = 1 + 2 * seed
    spectral_filter = build_cosine_filter(order, high_pass)
    spectral_filter.magnitudes.data = torch.tensor([1.3, 0.7])
    slope = 0.7 if high_pass else -0.7
    gamma = 1.3 + slope * compute_cosine_ramp(order)
    points = compute_chebyshev_points(order)
    polynomial = np.polynomial.Chebyshev.fit(points, gamma, order, domain=[-1, 1])

    eigenvalues, eigenvectors = torch.linalg.eigh(build_dense_laplacian(data))
    expected_response = torch.from_numpy(polynomial(eigenvalues.numpy() - 1)).float()
    expected_output = eigenvectors @ expected_response.diag() @ eigenvectors.T @ data.x
    output = spectral_filter(data.x, data.edge_index)
    response = spectral_filter.compute_response(eigenvalues)
    torch.testing.assert_close(output, expected_output, atol=1e-4, rtol=0)
    torch.testing.assert_close(response, expected_response, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("spectral_filter", "gamma"),
    [
        (build_cosine_filter(6, False), 2 - 2 * compute_cosine_ramp(6)),
        (build_cosine_filter(6, True), 2 * compute_cosine_ramp(6)),
        (build_free_filter(6, False), 2 - 2 * compute_cosine_ramp(6)),
        (build_linear_filter(6, True), np.linspace(0, 2, 7)),
    ],
)
def test_initial_response_at_the_chebyshev_points(spectral_filter, gamma):
    eigenvalues = torch.from_numpy(compute_chebyshev_points(6)) + 1
    response = spectral_filter.compute_response(eigenvalues)
    np.testing.assert_allclose(response.detach(), gamma, atol=1e-5)


@pytest.mark.parametrize(
    "build_filter", [build_cosine_filter, build_free_filter, build_linear_filter]
)
def test_precomputed_components_give_the_same_output_and_gradient(build_filter):
    data = make_irregular_graph(5)
    spectral_filter = build_filter(4, False)
    operator = normalize_symmetric(build_adjacency(data.edge_index, None, data.num_nodes))
    actual = spectral_filter.mix_components(spectral_filter.compute_components(data.x, operator))
    expected = spectral_filter(data.x, data.edge_index)
    torch.testing.assert_close(actual, expected)
    actual_gradient = torch.autograd.grad(actual.square().sum(), spectral_filter.magnitudes)
    expected_gradient = torch.autograd.grad(expected.square().sum(), spectral_filter.magnitudes)
    torch.testing.assert_close(actual_gradient, expected_gradient, rtol=1e-4, atol=1e-4)


def test_gradient_of_the_features_is_the_filtered_output_gradient():
    data = make_irregular_graph(4)
    spectral_filter = build_cosine_filter(5, True)
    x = data.x.clone().requires_grad_()
    spectral_filter(x, data.edge_index).backward(data.x)
    expected = spectral_filter(data.x, data.edge_index)  # g(L) is symmetric
    torch.testing.assert_close(x.grad, expected)


@pytest.mark.parametrize("seed", [2, 7])
def test_gradient_of_the_edge_weights_matches_finite_differences(seed):
    data = make_irregular_graph(seed)
    spectral_filter = build_cosine_filter(3, False).double()
    x = data.x[:, :2].double().requires_grad_()
    edge_weight = (torch.rand(data.num_edges, dtype=torch.double) + 0.5).requires_grad_()
    assert torch.autograd.gradcheck(spectral_filter, (x, data.edge_index, edge_weight))


def test_gradient_of_symmetric_edge_weights_matches_a_dense_reference():
    edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    edge_weight = torch.tensor([2.0, 2.0, 0.5, 0.5], requires_grad=True)
    x = torch.randn(3, 2)
    spectral_filter = build_cosine_filter(3, True)
    adjacency = torch.zeros(3, 3).index_put(tuple(edge_index), edge_weight)
    scale = adjacency.sum(1).rsqrt()
    operator = scale[:, None] * adjacency * scale

    expected = spectral_filter.apply_polynomial(x, operator.matmul)
    actual = spectral_filter(x, edge_index, edge_weight)
    torch.testing.assert_close(
        torch.autograd.grad(actual.square().sum(), edge_weight),
        torch.autograd.grad(expected.square().sum(), edge_weight),
    )


def test_node_of_zero_degree_has_a_finite_gradient():
    edge_index = torch.tensor([[0, 1, 2], [1, 2, 3]])
    edge_weight = torch.tensor([1.0, 2.0, 0.0], requires_grad=True)
    output = build_cosine_filter(3, False)(torch.randn(5, 2), edge_index, edge_weight)
    output.square().sum().backward()
    assert edge_weight.grad.isfinite().all()
    assert edge_weight.grad[0] != 0


def test_high_pass_offset_has_a_gradient_at_zero():
    data = make_irregular_graph(3)
    spectral_filter = build_cosine_filter(4, True)
    spectral_filter(data.x, data.edge_index).sum().backward()
    assert spectral_filter.magnitudes[0] == 0
    assert spectral_filter.magnitudes.grad[0] != 0


def test_mismatched_basis_and_gains_are_rejected():
    with pytest.raises(ValueError, match=r"have \[2, 4\] and \[3\]"):
        ChebyshevFilter(torch.ones(2, 4), torch.ones(3))
