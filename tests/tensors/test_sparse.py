import weakref

import pytest
import torch

from s3gcl_plugin.tensors.sorting import argsort_indices
from s3gcl_plugin.tensors.sparse import SparseMatrix, choose_layout


def make_dense_matrix(density):
    return torch.randn(9, 7) * (torch.rand(9, 7) < density)


@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_product_and_its_gradients_match_the_dense_ones(density):
    matrix = SparseMatrix.from_dense(make_dense_matrix(density))
    weight = torch.randn(7, 3, requires_grad=True)
    inputs = (matrix.values.requires_grad_(), weight)
    actual = matrix @ weight
    expected = matrix.to_dense() @ weight
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual.square().sum(), inputs),
        torch.autograd.grad(expected.square().sum(), inputs),
    )


def test_product_with_constant_values_does_not_retain_its_dense_input():
    dense = torch.randn(7, 3, requires_grad=True) + 1
    reference = weakref.ref(dense)
    product = SparseMatrix.from_dense(make_dense_matrix(0.5)) @ dense
    del dense
    assert product.requires_grad
    assert reference() is None


@pytest.mark.parametrize("density", [0, 0.1, 1])
def test_indexing_and_transposing_match_the_dense_matrix(density):
    dense = make_dense_matrix(density)
    matrix = SparseMatrix.from_dense(dense)
    rows = torch.tensor([8, 0, 8, 3])
    assert matrix[rows].to_dense().equal(dense[rows])
    assert matrix.T.to_dense().equal(dense.T)
    assert matrix[2:20].slice_columns(1, 5).to_dense().equal(dense[2:20, 1:5])


@pytest.mark.parametrize("count", [0, 1, 8, 1000])
def test_argsort_indices_matches_a_stable_argsort(count):
    indices = torch.randint(5, (count,)) * 2**30
    assert argsort_indices(indices).equal(indices.argsort(stable=True))


def test_layout_is_sparse_only_at_a_low_density():
    assert isinstance(choose_layout(torch.eye(50)), SparseMatrix)
    assert isinstance(choose_layout(torch.ones(50, 50)), torch.Tensor)
