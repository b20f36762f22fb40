"""A sparse matrix whose product with a dense one is fast in the forward and the backward pass."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.tensors.dropout import dropout
from s3gcl_plugin.tensors.precision import get_compute_dtype
from s3gcl_plugin.tensors.sorting import argsort_indices

MAX_SPARSE_DENSITY = 0.1
"""The fraction of non-zero entries below which a sparse product is faster than a dense one."""


@dataclass(frozen=True, eq=False)
class Pattern:
    """The sparsity pattern of a matrix: the indices of its entries, sorted by row."""

    row: Tensor
    col: Tensor
    shape: tuple[int, int]

    @cached_property
    def row_start(self) -> Tensor:
        """The CSR row pointers [rows + 1]."""
        rows = torch.arange(self.shape[0] + 1, device=self.row.device)
        return torch.searchsorted(self.row, rows)

    @cached_property
    def transposed(self) -> tuple[Pattern, Tensor]:
        """The pattern of the transpose, and the permutation that sorts the entries for it."""
        order = argsort_indices(self.col)
        row = self.col.index_select(0, order)
        col = self.row.index_select(0, order)
        return Pattern(row, col, (self.shape[1], self.shape[0])), order


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A CSR matrix. `matrix @ dense` is differentiable in `values` and `dense`, and autocasts.

    Unlike torch's sparse tensors, it sorts its transpose once and not in every backward pass.
    """

    pattern: Pattern
    values: Tensor

    @classmethod
    def from_entries(
        cls, row: Tensor, col: Tensor, values: Tensor | None, shape: tuple[int, int]
    ) -> SparseMatrix:
        """Build a matrix from unsorted entries. Duplicates add up, and `values=None` means ones."""
        order = argsort_indices(row)
        values = torch.ones_like(row, dtype=torch.float32) if values is None else values[order]
        return cls(Pattern(row[order], col[order], shape), values)

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseMatrix:
        """Copy a SciPy `matrix` in fp32, summing duplicates and dropping stored zeros."""
        matrix = matrix.tocsr().astype(np.float32, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        row_lengths = torch.from_numpy(matrix.indptr).long().diff()
        row = torch.repeat_interleave(row_lengths)
        col = torch.from_numpy(matrix.indices).long()
        return cls(Pattern(row, col, matrix.shape), torch.from_numpy(matrix.data))

    @classmethod
    def from_dense(cls, x: Tensor) -> SparseMatrix:
        """Build a matrix from the non-zero entries of `x`."""
        row, col = x.nonzero().T.contiguous()
        return cls(Pattern(row, col, (x.size(0), x.size(1))), x[row, col])

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def device(self) -> torch.device:
        return self.values.device

    @property
    def T(self) -> SparseMatrix:  # noqa: N802
        pattern, order = self.pattern.transposed
        return SparseMatrix(pattern, self.values.index_select(0, order))

    def __len__(self) -> int:
        return self.shape[0]

    def __matmul__(self, dense: Tensor) -> Tensor:
        dense = dense.to(get_compute_dtype(dense))
        return _SparseDenseProduct.apply(self.pattern, self.values, dense)

    def __getitem__(self, rows: Tensor | slice) -> SparseMatrix:
        """Gather `rows`, which are indices or a slice."""
        if isinstance(rows, slice):
            rows = torch.arange(*rows.indices(len(self)), device=self.device)
        source_start = self.pattern.row_start[rows]
        row_lengths = self.pattern.row_start[rows + 1] - source_start
        target_start = row_lengths.cumsum(0) - row_lengths
        row = torch.repeat_interleave(row_lengths)
        offsets = (source_start - target_start)[row]
        entries = torch.arange(len(row), device=row.device) + offsets
        col = self.pattern.col.index_select(0, entries)
        values = self.values.index_select(0, entries)
        return SparseMatrix(Pattern(row, col, (len(rows), self.shape[1])), values)

    def slice_columns(self, start: int, stop: int) -> SparseMatrix:
        """Return the equivalent of `x[:, start:stop]`."""
        if (start, stop) == (0, self.shape[1]):
            return self
        is_selected = (self.pattern.col >= start) & (self.pattern.col < stop)
        entries = is_selected.nonzero().flatten()
        row = self.pattern.row[entries]
        col = self.pattern.col[entries] - start
        return SparseMatrix(Pattern(row, col, (len(self), stop - start)), self.values[entries])

    def to(self, device: torch.device | str) -> SparseMatrix:
        """Return the matrix on `device`."""
        pattern = Pattern(self.pattern.row.to(device), self.pattern.col.to(device), self.shape)
        return SparseMatrix(pattern, self.values.to(device))

    def sum_rows(self) -> Tensor:
        """Return the sum of each row."""
        # Unlike `index_add_`, this is deterministic on a GPU.
        return torch.segment_reduce(self.values, "sum", offsets=self.pattern.row_start, unsafe=True)

    def normalize_row_sums(self) -> SparseMatrix:
        """Scale each row to sum to one. A row that sums to zero is unchanged."""
        row_sums = self.sum_rows()
        divisors = row_sums.where(row_sums != 0, 1)
        return self.with_values(self.values / divisors[self.pattern.row])

    def with_values(self, values: Tensor) -> SparseMatrix:
        """Return a matrix with the same pattern and these `values`."""
        return replace(self, values=values)

    def with_full_columns(self, column_mask: Tensor) -> SparseMatrix:
        """Return an equal matrix that stores every entry of the columns in `column_mask` [F]."""
        if not column_mask.any():
            return self
        row = self.pattern.row
        col = self.pattern.col
        full_columns = column_mask.nonzero().flatten()
        in_block = column_mask[col]
        block_column = column_mask.cumsum(0) - 1
        block = self.values.new_zeros(len(self), len(full_columns))
        block_index = (row[in_block], block_column[col[in_block]])
        block.index_put_(block_index, self.values[in_block], accumulate=True)
        all_rows = torch.arange(len(self), device=self.device)
        return SparseMatrix.from_entries(
            torch.cat([all_rows.repeat_interleave(len(full_columns)), row[~in_block]]),
            torch.cat([full_columns.repeat(len(self)), col[~in_block]]),
            torch.cat([block.flatten(), self.values[~in_block]]),
            self.shape,
        )

    def to_dense(self) -> Tensor:
        """Return the matrix as a dense tensor."""
        index = (self.pattern.row, self.pattern.col)
        return self.values.new_zeros(self.shape).index_put_(index, self.values, accumulate=True)


Features = Tensor | SparseMatrix
"""A feature matrix [N, F], dense or sparse."""


def slice_columns(x: Features, start: int, stop: int) -> Features:
    """Return the equivalent of `x[:, start:stop]`, in the layout of `x`."""
    return x.slice_columns(start, stop) if isinstance(x, SparseMatrix) else x[:, start:stop]


def choose_layout(x: Features) -> Features:
    """Return `x` [N, F] in the layout, dense or sparse, whose product is faster."""
    max_entry_count = MAX_SPARSE_DENSITY * x.shape[0] * x.shape[1]
    if isinstance(x, SparseMatrix):
        return x if len(x.values) < max_entry_count else x.to_dense()
    return SparseMatrix.from_dense(x) if x.count_nonzero() < max_entry_count else x


def drop_features(x: Features, p: float, training: bool = True) -> Features:
    """Apply dropout with probability `p`, to the stored values alone if `x` is sparse."""
    if isinstance(x, SparseMatrix):
        return x.with_values(dropout(x.values, p, training))
    return dropout(x, p, training)


class _SparseDenseProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, dense: Tensor) -> Tensor:
        ctx.matrix = SparseMatrix(pattern, values)
        # Only the gradient of `values` reads `dense`, which can otherwise be freed.
        ctx.save_for_backward(dense if ctx.needs_input_grad[1] else None)
        # `embedding_bag` is a CSR product that takes bf16, and is twice as fast as `sparse.mm`.
        return F.embedding_bag(
            pattern.col,
            dense.detach().contiguous(),
            pattern.row_start,
            mode="sum",
            per_sample_weights=values.detach().to(dense.dtype),
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        values_grad = None
        dense_grad = None
        if ctx.needs_input_grad[1]:
            (dense,) = ctx.saved_tensors
            pattern = ctx.matrix.pattern
            row_gradients = grad.index_select(0, pattern.row)  # several times faster than indexing
            values_grad = (row_gradients * dense.index_select(0, pattern.col)).sum(1)
        if ctx.needs_input_grad[2]:
            transposed = ctx.matrix.T
            dense_grad = _SparseDenseProduct.apply(transposed.pattern, transposed.values, grad)
        return None, values_grad, dense_grad
