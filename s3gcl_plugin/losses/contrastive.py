"""InfoNCE in blocks of rows, so that the full similarity matrix is never in memory."""

from typing import Any

import torch
from torch import Tensor

from s3gcl_plugin.tensors.precision import get_compute_dtype
from s3gcl_plugin.tensors.sparse import SparseMatrix

_CPU_BLOCK_SIZE = 2**21  # similarities in one block, which fits a CPU's cache
_GPU_BLOCK_SIZE = 2**27  # 512 MiB
_MIN_BLOCK_ROWS = 256


def info_nce(
    anchors: Tensor,
    positives: Tensor,
    negatives: Tensor,
    temperature: float,
    excluded: Tensor | SparseMatrix | None = None,
    positive_in_denominator: bool = False,
) -> Tensor:
    r"""The InfoNCE loss of `van den Oord et al. <https://arxiv.org/abs/1807.03748>`_

    .. math::
        -\operatorname*{mean}_i \log
        \frac{\exp(a_i \cdot p_i / \tau)}{\sum_j \exp(a_i \cdot n_j / \tau)}

    The similarity is the dot product, so pass rows of unit length for the cosine. The loss and
    its gradient are computed together in blocks, in memory linear in N + M. Second derivatives
    are not supported.

    Args:
        anchors: The anchors :math:`a_i` [N, D].
        positives: Each anchor's positive :math:`p_i` [N, D]. For the mean loss over several
            positives, pass their mean.
        negatives: The negatives :math:`n_j` [M, D], which all anchors share.
        temperature: The softmax temperature :math:`\tau`.
        excluded: A boolean mask or a sparse matrix [N, M], whose entries mark the negatives that
            each anchor's denominator omits. An empty denominator counts as a constant.
        positive_in_denominator: Whether to add the numerator to the denominator, as MoCo does.

    Returns:
        The loss, as a scalar tensor.

    Raises:
        ValueError: `temperature` is not positive, or the shapes do not match.

    Example:
        With the positives among the negatives, it is a cross entropy:

        >>> import torch
        >>> from s3gcl_plugin.losses import info_nce
        >>> z = torch.eye(3)
        >>> info_nce(z, z, z, temperature=0.5)
        tensor(0.2395)
        >>> torch.nn.functional.cross_entropy(z @ z.T / 0.5, torch.arange(3))
        tensor(0.2395)
    """
    check_temperature(temperature)
    _check_shapes(anchors, positives, negatives, excluded)
    if isinstance(excluded, Tensor):
        excluded = SparseMatrix.from_dense(excluded.to_dense())

    dtype = get_compute_dtype(anchors)
    scaled_anchors = anchors.to(dtype) / temperature
    positive_logits = (scaled_anchors * positives.to(dtype)).sum(1)
    positive_logits = positive_logits.to(_get_accumulation_dtype(dtype))
    extra_logits = positive_logits if positive_in_denominator else None
    log_denominator = _MeanLogSumExp.apply(
        scaled_anchors, negatives.to(dtype), extra_logits, excluded
    )
    return log_denominator - positive_logits.mean()


def check_temperature(temperature: float) -> None:
    """Raise `ValueError` unless `temperature` is positive."""
    if not temperature > 0:
        raise ValueError(f"temperature must be positive, but is {temperature}.")


def _check_shapes(
    anchors: Tensor, positives: Tensor, negatives: Tensor, excluded: Tensor | SparseMatrix | None
) -> None:
    if anchors.dim() != 2 or positives.shape != anchors.shape:
        raise ValueError(
            "anchors and positives must have the same shape [N, D], but have "
            f"{list(anchors.shape)} and {list(positives.shape)}."
        )
    if negatives.shape[1:] != anchors.shape[1:] or len(negatives) == 0:
        raise ValueError(
            f"negatives must have the shape [M, {anchors.size(1)}] with M > 0, "
            f"but has {list(negatives.shape)}."
        )
    expected_shape = [len(anchors), len(negatives)]
    if excluded is not None and list(excluded.shape) != expected_shape:
        raise ValueError(
            f"excluded must have the shape {expected_shape}, but has {list(excluded.shape)}."
        )


def _get_accumulation_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


class _MeanLogSumExp(torch.autograd.Function):
    """Computes each block's gradient in the forward pass, so no block is stored or recomputed."""

    @staticmethod
    def forward(
        ctx: Any,
        anchors: Tensor,
        negatives: Tensor,
        extra_logits: Tensor | None,
        excluded: SparseMatrix | None,
    ) -> Tensor:
        accumulation_dtype = _get_accumulation_dtype(anchors.dtype)
        log_sums = anchors.new_empty(len(anchors), dtype=accumulation_dtype)
        anchor_grad = torch.empty_like(anchors)
        negative_grad = torch.zeros_like(negatives, dtype=accumulation_dtype)
        block_size = _CPU_BLOCK_SIZE if anchors.is_cpu else _GPU_BLOCK_SIZE
        block_rows = max(_MIN_BLOCK_ROWS, block_size // len(negatives))

        for start in range(0, len(anchors), block_rows):
            rows = slice(start, start + block_rows)
            logits = anchors[rows] @ negatives.T
            if excluded is not None:
                _mask_excluded_logits(logits, excluded, start)
            max_logit = logits.amax(1, keepdim=True).nan_to_num_(nan=torch.nan, neginf=0)
            weights = logits.sub_(max_logit).exp_()
            max_logit = max_logit.squeeze(1).to(accumulation_dtype)
            # The sum includes exp(0) for the maximum. It is below 1 only if all are excluded.
            weight_sum = weights.sum(1).to(accumulation_dtype).clamp_(min=1)
            log_sum = weight_sum.log_() + max_logit
            if extra_logits is not None:
                log_sum = log_sum.logaddexp(extra_logits[rows])
            log_sums[rows] = log_sum

            softmax_scale = (max_logit - log_sum).exp_().to(anchors.dtype)[:, None]
            torch.mul(weights @ negatives, softmax_scale, out=anchor_grad[rows])
            if ctx.needs_input_grad[1]:
                negative_grad += weights.T @ (anchors[rows] * softmax_scale)

        extra_grad = None if extra_logits is None else (extra_logits - log_sums).exp()
        ctx.save_for_backward(anchor_grad, negative_grad, extra_grad)
        return log_sums.mean()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        anchor_grad, negative_grad, extra_grad = ctx.saved_tensors
        scale = grad / len(anchor_grad)
        if extra_grad is not None:
            extra_grad = extra_grad * scale
        return anchor_grad * scale, negative_grad * scale, extra_grad, None


def _mask_excluded_logits(logits: Tensor, excluded: SparseMatrix, first_row: int) -> None:
    """Write -inf at the `excluded` entries of the block `logits`, which starts at `first_row`."""
    row = excluded.pattern.row
    col = excluded.pattern.col
    if len(logits) < len(excluded):  # locating a block's entries synchronises with the GPU
        row_bounds = [first_row, first_row + len(logits)]
        start, stop = excluded.pattern.row_start[row_bounds].tolist()
        row = row[start:stop] - first_row
        col = col[start:stop]
    logits.index_put_((row, col), logits.new_full((), -torch.inf))
