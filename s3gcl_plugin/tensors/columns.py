"""Column statistics of a dense or sparse feature matrix."""

import math

import torch
from torch import Tensor

from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

_MIN_VOCABULARY_SIZE = 100
_MAX_QUANTILE_ROWS = 4096
_TAIL_FRACTION = 0.005
_CLIP_MARGIN = 3  # in multiples of the range between the two tail quantiles


def is_mostly_zero(x: Features) -> bool:
    """Return whether fewer than half of the entries of `x` [N, F] are non-zero."""
    nonzero_count = _get_stored_values(x).count_nonzero()
    return bool(nonzero_count < x.shape[0] * x.shape[1] / 2)


def is_bag_of_words(x: Features) -> bool:
    """Return whether `x` [N, F] has many columns, is mostly zero and has no negative entry."""
    if x.shape[1] < _MIN_VOCABULARY_SIZE or not is_mostly_zero(x):
        return False
    return not (_get_stored_values(x) < 0).any()


def compute_idf(x: Features) -> Tensor:
    """Return each column's inverse document frequency, which is 0 if no row is zero in it."""
    if isinstance(x, SparseMatrix):
        document_counts = x.pattern.col[x.values != 0].bincount(minlength=x.shape[1])
    else:
        document_counts = x.count_nonzero(0)
    return ((1 + len(x)) / (1 + document_counts.float())).log()


def fit_z_scores(x: Features) -> tuple[Tensor, Tensor]:
    """Return the mean and the inverse standard deviation of each column of `x` [N, F].

    Outliers are clipped first, so that one extreme row cannot dominate the statistics. The
    inverse standard deviation of a constant column is 0.
    """
    clipped = _clip_outliers(x.to_dense())
    std, mean = torch.std_mean(clipped, 0, correction=0)
    is_varying = clipped.amax(0) > clipped.amin(0)
    return mean, std.reciprocal().where(is_varying, 0)


def _clip_outliers(x: Tensor) -> Tensor:
    """Clip the values that lie far outside the central 99% of their column."""
    stride = math.ceil(len(x) / _MAX_QUANTILE_ROWS)
    sample = x[::stride].T.contiguous()
    sample_size = sample.size(1)
    tail_size = min(int(_TAIL_FRACTION * sample_size) + 2, math.ceil(sample_size / 4))
    low = sample.topk(tail_size, largest=False).values[:, -1]
    high = sample.topk(tail_size, largest=True).values[:, -1]
    # A rare indicator is constant in its central 99%. Clipping would erase it.
    margin = (_CLIP_MARGIN * (high - low)).where(high > low, torch.inf)
    return x.clamp(low - margin, high + margin)


def _get_stored_values(x: Features) -> Tensor:
    return x.values if isinstance(x, SparseMatrix) else x
