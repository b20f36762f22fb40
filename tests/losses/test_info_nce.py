from importlib import import_module

import pytest
import torch

from s3gcl_plugin.losses import info_nce
from s3gcl_plugin.tensors.sparse import SparseMatrix


@pytest.mark.parametrize("positive_in_denominator", [False, True])
@pytest.mark.parametrize("convert_mask", [torch.clone, SparseMatrix.from_dense])
def test_blocked_loss_and_gradients_match_the_dense_ones(
    monkeypatch, positive_in_denominator, convert_mask
):
    monkeypatch.setattr(import_module("s3gcl_plugin.losses.contrastive"), "_CPU_BLOCK_SIZE", 1)
    anchors = torch.randn(600, 4, dtype=torch.double, requires_grad=True)
    positives = torch.randn(600, 4, dtype=torch.double, requires_grad=True)
    negatives = torch.randn(30, 4, dtype=torch.double, requires_grad=True)
    excluded = torch.rand(600, 30) < 0.2

    positive_logits = (anchors * positives).sum(1, keepdim=True) / 0.3
    logits = (anchors @ negatives.T / 0.3).masked_fill(excluded, -torch.inf)
    if positive_in_denominator:
        logits = torch.cat([positive_logits, logits], 1)
    expected = logits.logsumexp(1).mean() - positive_logits.mean()

    inputs = (anchors, positives, negatives)
    actual = info_nce(*inputs, 0.3, convert_mask(excluded), positive_in_denominator)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        torch.autograd.grad(2 * actual, inputs), torch.autograd.grad(2 * expected, inputs)
    )


def test_empty_denominator_is_a_constant():
    z = torch.randn(3, 4, requires_grad=True)
    info_nce(z, z.detach(), z, 1.0, excluded=torch.ones(3, 3, dtype=torch.bool)).backward()
    torch.testing.assert_close(z.grad, -z.detach() / 3)


def test_nan_propagates_to_the_loss():
    z = torch.randn(3, 4)
    assert info_nce(z, z, torch.full_like(z, torch.nan), 1.0).isnan()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("positives", torch.ones(2, 4)),
        ("negatives", torch.ones(5, 3)),
        ("negatives", torch.ones(0, 4)),
        ("excluded", torch.ones(5, 3, dtype=torch.bool)),
        ("temperature", -1.0),
    ],
)
def test_invalid_argument_is_named(name, value):
    z = torch.ones(3, 4)
    arguments = {"anchors": z, "positives": z, "negatives": torch.ones(5, 4), "temperature": 1.0}
    with pytest.raises(ValueError, match=f"{name} must"):
        info_nce(**arguments | {name: value})
