"""The scaling of features before an encoder."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn

from s3gcl_plugin.tensors.blocks import Block
from s3gcl_plugin.tensors.columns import compute_idf, fit_z_scores, is_bag_of_words
from s3gcl_plugin.tensors.sparse import MAX_SPARSE_DENSITY, Features, SparseMatrix, slice_columns

SCALINGS = ("none", "unit", "tfidf", "standard")
"""The scalings of a whole matrix that S3GCL offers."""
MAX_Z_SCORE = 10.0
"""The magnitude at which a z-score is clipped."""

_IDF_OFFSET = 1.0  # the weight of a term that occurs in every row, as in scikit-learn's tf-idf
_MIN_BLOCK_WIDTH = 16  # the columns of a narrower block are scaled as if it had this width


class FeatureScaler(nn.Module):
    """Shifts, scales and clips each column of features [N, F], then optionally normalises rows.

    It is the identity until it is fitted. Fit it once, on the training graph.

    Args:
        channels: The number of features F.
    """

    shift: Tensor
    scale: Tensor
    lowest: Tensor
    highest: Tensor
    unit_length: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("shift", torch.empty(channels, dtype=torch.float32))
        self.register_buffer("scale", torch.empty(channels, dtype=torch.float32))
        self.register_buffer("lowest", torch.empty((), dtype=torch.float32))
        self.register_buffer("highest", torch.empty((), dtype=torch.float32))
        # 1 or 0. As a tensor it is saved with the weights, and needs no GPU synchronisation.
        self.register_buffer("unit_length", torch.empty((), dtype=torch.float32))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Restore the identity transformation."""
        self.shift.zero_()
        self.scale.fill_(1)
        self.unit_length.zero_()
        self._set_clip_limit(torch.finfo(self.highest.dtype).max)

    def fit(self, x: Features, scaling: str, idf_offset: float = _IDF_OFFSET) -> Self:
        """Fit one scaling to all columns.

        Args:
            x: The features [N, F].
            scaling: One of `SCALINGS`, or `z_scores`. `unit` normalises rows to unit length, and
                `tfidf` first weights each column by its inverse document frequency. Both preserve
                sparsity. `z_scores` gives columns zero mean and unit variance, and clips
                outliers. `standard` also multiplies them by one factor, which gives rows of
                about unit length.
            idf_offset: The offset that `tfidf` adds to each inverse document frequency.
        """
        self.unit_length.fill_(scaling in ("unit", "tfidf"))
        if scaling == "tfidf":
            self.scale.copy_(compute_idf(x) + idf_offset)
        elif scaling in ("standard", "z_scores"):
            limit = self._fit_columns(x, slice(None), to_unit_norm=scaling == "standard")
            self._set_clip_limit(limit)
        return self

    def fit_blocks(self, x: Features, blocks: Sequence[Block]) -> Self:
        """Scale each of the `blocks` of `x` independently, to rows of about unit length.

        A `terms` block is already normalised, and word counts get inverse document frequency
        weights, so both stay sparse. Other blocks are standardised. A narrow block gets a smaller
        norm, or each of its few columns would outweigh any column of a wide block.
        """
        limit = 1.0  # does not clip any value of a row of unit length
        start = 0
        for block in blocks:
            columns = slice(start, start + block.width)
            start = columns.stop
            if block.kind == "terms":
                continue
            values = slice_columns(x, columns.start, columns.stop)
            if is_bag_of_words(values):
                self.scale[columns] = _compute_normalized_idf(values)
            else:
                block_limit = self._fit_columns(values, columns, min_width=_MIN_BLOCK_WIDTH)
                limit = max(limit, block_limit)
        self._set_clip_limit(limit)
        return self

    def forward(self, x: Features) -> Features:
        """Return `x` scaled. Sparse input stays sparse, unless too many columns are shifted."""
        if isinstance(x, SparseMatrix):
            return self._scale_sparse(x)
        return self.normalize_rows_(self._scale_values(x, slice(None)))

    def normalize_rows_(self, x: Tensor) -> Tensor:
        """Return `x` with normalised rows if `unit_length` is set. It may overwrite `x`."""
        if x.is_cpu and not torch.compiler.is_exporting() and not self.unit_length:
            return x
        norms = torch.linalg.vector_norm(x, dim=1, keepdim=True)
        divisors = self._compute_divisors(norms)
        if x.requires_grad:  # the backward pass of the norm reads `x`
            return x / divisors
        return x.div_(divisors)

    def extra_repr(self) -> str:
        return f"channels={len(self.shift)}"

    def _fit_columns(
        self, x: Features, columns: slice, to_unit_norm: bool = True, min_width: int = 1
    ) -> float:
        """Standardise `columns`, whose values are `x`, and return `MAX_Z_SCORE` after scaling."""
        mean, inverse_std = fit_z_scores(x)
        width = inverse_std.count_nonzero().clamp(min=min_width)
        factor = width.float().rsqrt() if to_unit_norm else 1
        self.shift[columns] = mean
        self.scale[columns] = inverse_std * factor
        return float(MAX_Z_SCORE * factor)

    def _set_clip_limit(self, limit: float) -> None:
        self.lowest.fill_(-limit)
        self.highest.fill_(limit)

    def _scale_values(self, values: Tensor, columns: Tensor | slice) -> Tensor:
        scaled = (values - self.shift[columns]).mul_(self.scale[columns])
        return scaled.clamp_(self.lowest, self.highest)

    def _scale_sparse(self, x: SparseMatrix) -> Features:
        is_shifted = self.shift != 0  # the zeros of these columns become non-zero
        if is_shifted.sum() >= MAX_SPARSE_DENSITY * len(is_shifted):
            return self(x.to_dense())
        x = x.with_full_columns(is_shifted)
        values = self._scale_values(x.values, x.pattern.col)
        norms = x.with_values(values.square()).sum_rows().sqrt()
        divisors = self._compute_divisors(norms)
        return x.with_values(values / divisors[x.pattern.row])

    def _compute_divisors(self, norms: Tensor) -> Tensor:
        return torch.where(norms * self.unit_length > 0, norms, 1)


def _compute_normalized_idf(x: Features) -> Tensor:
    """Return inverse document frequency weights [F] that give `x` a mean squared row norm of 1."""
    matrix = x if isinstance(x, SparseMatrix) else SparseMatrix.from_dense(x)
    weights = compute_idf(matrix) + _IDF_OFFSET
    weighted_values = matrix.values * weights[matrix.pattern.col]
    mean_squared_norm = weighted_values.square().sum() / len(matrix)
    return weights * mean_squared_norm.rsqrt().nan_to_num(posinf=1)
