"""The custom autograd functions give the same values and gradients on a GPU as on the CPU."""

import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.losses.contrastive import info_nce
from s3gcl_plugin.tensors.sparse import SparseMatrix

pytestmark = pytest.mark.gpu


def sample_sparse_values(row_count, column_count):
    """Return a dense matrix that is 90% zeros, and whose first and last rows are empty."""
    values = torch.randn(row_count, column_count)
    values[torch.rand_like(values) < 0.9] = 0
    values[[0, -1]] = 0
    return values


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.15)])
def test_sparse_product_and_gradient_match_the_dense_product(gpu_device, dtype, tolerance):
    values = sample_sparse_values(70, 50)
    weight = torch.randn(50, 9)
    output_gradient = torch.randn(70, 9)

    matrix = SparseMatrix.from_dense(values).to(gpu_device)
    gpu_weight = weight.to(gpu_device, copy=True).requires_grad_()
    with torch.autocast(gpu_device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
        product = matrix @ gpu_weight
    product.backward(output_gradient.to(gpu_device, dtype))

    assert product.dtype == dtype
    actual = [product.float().cpu(), gpu_weight.grad.cpu()]
    expected = [values @ weight, values.T @ output_gradient]
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=tolerance)


def test_sparse_rows_transpose_and_row_sums_match_the_dense_ones(gpu_device):
    values = sample_sparse_values(70, 50)
    row_index = torch.tensor([69, 3, 0, 3, 41])
    matrix = SparseMatrix.from_dense(values.to(gpu_device))

    rows = matrix[row_index.to(gpu_device)]
    torch.testing.assert_close(rows.to_dense().cpu(), values[row_index])
    torch.testing.assert_close(matrix.T.to_dense().cpu(), values.T)
    torch.testing.assert_close(matrix.sum_rows().cpu(), values.sum(1))


@pytest.mark.parametrize("has_exclusions", [False, True])
@pytest.mark.parametrize("positive_in_denominator", [False, True])
def test_info_nce_and_gradients_match_the_cpu(gpu_device, has_exclusions, positive_in_denominator):
    # The CPU splits these similarities into two blocks, and the GPU computes them in one.
    embeddings = [F.normalize(torch.randn(row_count, 16)) for row_count in (1500, 1500, 2000)]
    excluded = SparseMatrix.from_dense(sample_sparse_values(1500, 2000))

    def compute_loss_and_gradients(device):
        inputs = [tensor.to(device, copy=True).requires_grad_() for tensor in embeddings]
        loss = info_nce(
            *inputs,
            temperature=0.5,
            excluded=excluded.to(device) if has_exclusions else None,
            positive_in_denominator=positive_in_denominator,
        )
        return [loss, *torch.autograd.grad(loss, inputs)]

    actual = compute_loss_and_gradients(gpu_device)
    expected = compute_loss_and_gradients("cpu")
    torch.testing.assert_close(actual, expected, atol=1e-7, rtol=1e-3, check_device=False)
