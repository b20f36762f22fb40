import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.tensors import linear
from s3gcl_plugin.tensors.dropout import dropout
from s3gcl_plugin.tensors.linear import FrozenLinear, Linear
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import use_seed
from s3gcl_plugin.tensors.sparse import SparseMatrix


def test_use_seed_reproduces_the_global_draws_without_advancing_the_global_generator():
    torch.manual_seed(3)
    expected_weights = torch.nn.Linear(7, 5).state_dict()
    expected_dropout = dropout(torch.ones(64), 0.5)
    state = torch.get_rng_state()
    with use_seed(3):
        weights = Linear(7, 5).state_dict()
        with use_seed(4):
            Linear(7, 5)
        dropped = dropout(torch.ones(64), 0.5)
    torch.testing.assert_close(weights, expected_weights, rtol=0, atol=0)
    assert dropped.equal(expected_dropout)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_has_rate_p_in_every_column_and_preserves_the_mean(p):
    dropped = dropout(torch.ones(20_001, 8), p)
    column_rates = (dropped == 0).float().mean(0)
    assert (column_rates - p).abs().max() < 0.015
    assert dropped.mean() == pytest.approx(1, abs=0.03)
    assert dropout(torch.ones(5), p, training=False).equal(torch.ones(5))


def test_normalize_rows_matches_torch_on_non_zero_rows():
    x = torch.randn(6, 4, requires_grad=True)
    output_gradient = torch.randn(6, 4)
    actual = normalize_rows(x)
    expected = F.normalize(x)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(actual, x, output_gradient),
        torch.autograd.grad(expected, x, output_gradient),
    )


def test_normalize_rows_gives_a_zero_row_a_zero_output_and_gradient():
    x = torch.zeros(1, 4, requires_grad=True)
    output = normalize_rows(x)
    output.sum().backward()
    assert not output.any()
    assert not x.grad.any()


@pytest.mark.parametrize("use_onednn", [False, True])
@pytest.mark.parametrize("convert_input", [torch.clone, SparseMatrix.from_dense])
@pytest.mark.parametrize("row_count", [0, 9])
def test_frozen_linear_matches_the_affine_map(monkeypatch, use_onednn, convert_input, row_count):
    if use_onednn and not linear._HAS_ONEDNN:
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(linear, "_PREFERS_ONEDNN", use_onednn)
    x = torch.randn(row_count, 7)
    weight = torch.randn(7, 5)
    bias = torch.randn(5)
    torch.testing.assert_close(FrozenLinear(weight, bias)(convert_input(x)), x @ weight + bias)
    torch.testing.assert_close(FrozenLinear(weight)(convert_input(x)), x @ weight)


def test_dropout_with_p_1_zeroes_every_entry():
    assert not dropout(torch.ones(2000), 1).any()
