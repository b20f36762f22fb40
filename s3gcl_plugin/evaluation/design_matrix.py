"""Design matrices of rescaled blocks of columns, in the primal or the dual form."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.tensors.linear import multiply_matrices
from s3gcl_plugin.tensors.ridge import factorize_gram

_KERNEL_JITTER = 1e-4


class DesignMatrix(NamedTuple):
    """The design matrix X [N, K] of a linear model, with targets Y [N, C].

    Attributes:
        build_rows: Returns X, which ridge regression does not need.
        gram: XᵀX.
        moments: XᵀY.
        expand_weight: Maps a weight [K, C] on X to the weight [D, C] on the original features.
    """

    build_rows: Callable[[], Tensor]
    gram: Tensor
    moments: Tensor
    expand_weight: Callable[[Tensor], Tensor]


class BlockFeatures:
    """Features in blocks of columns. All their design matrices share one set of matrix products.

    Args:
        x: Centred features [N, D].
        targets: [N, C].
        variances: The variance [D] of each column. A column with 0 is dropped.
        block_widths: The width of each block.
    """

    def __init__(
        self, x: Tensor, targets: Tensor, variances: Tensor, block_widths: Sequence[int]
    ) -> None:
        self.x = x
        self.targets = targets
        self.variances = variances
        self.block_widths = list(block_widths)
        self.is_dual = x.size(1) > 2 * len(x)
        if self.is_dual:
            blocks = (x * (variances > 0)).split(self.block_widths, 1)
            self.kernels = torch.stack([multiply_matrices(block, block.T) for block in blocks], 2)
        else:
            self.gram = multiply_matrices(x.T, x)
            self.moments = x.T @ targets

    def build_design_matrix(self, block_weights: Sequence[float]) -> DesignMatrix:
        """Scale the rows to unit RMS norm, with the blocks' norms in the ratio `block_weights`."""
        variance_blocks = self.variances.split(self.block_widths)
        block_variances = torch.stack([variances.sum() for variances in variance_blocks])
        inverse_norms = block_variances.rsqrt().where(block_variances > 0, 0)
        target_norms = F.normalize(block_variances.new_tensor(block_weights), dim=0)
        block_scales = target_norms * inverse_norms

        widths = torch.tensor(self.block_widths, device=block_scales.device)
        column_scales = block_scales.repeat_interleave(widths) * (self.variances > 0)
        if self.is_dual:
            return self._build_dual_form(block_scales, column_scales)
        return self._build_primal_form(column_scales)

    def _build_primal_form(self, column_scales: Tensor) -> DesignMatrix:
        columns = column_scales.nonzero()[:, 0]
        scales = column_scales[columns, None]

        def build_rows() -> Tensor:
            return self.x[:, columns].mul_(scales.T)

        def expand_weight(weight: Tensor) -> Tensor:
            expanded = weight.new_zeros(self.x.size(1), weight.size(1))
            return expanded.index_copy_(0, columns, weight * scales)

        gram = self.gram[columns].index_select(1, columns)
        gram.mul_(scales).mul_(scales.T)
        moments = self.moments[columns] * scales
        return DesignMatrix(build_rows, gram, moments, expand_weight)

    def _build_dual_form(self, block_scales: Tensor, column_scales: Tensor) -> DesignMatrix:
        """The Cholesky factor [N, N] of the kernel gives the same L2-penalised fit as X."""
        kernel = self.kernels @ block_scales.square()
        rows = factorize_gram(kernel, _KERNEL_JITTER)

        def expand_weight(weight: Tensor) -> Tensor:
            dual_weight = torch.linalg.solve_triangular(rows.T, weight, upper=True)
            return self.x.T @ dual_weight * column_scales[:, None].square()

        gram = multiply_matrices(rows.T, rows)
        moments = rows.T @ self.targets
        return DesignMatrix(lambda: rows, gram, moments, expand_weight)
