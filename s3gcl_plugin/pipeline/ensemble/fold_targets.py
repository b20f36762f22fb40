"""The training targets of a base learner, for all cross-validation folds."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from s3gcl_plugin.evaluation.targets import Target


@dataclass(frozen=True, eq=False)
class FoldTargets:
    """The values that each fit should predict, for the first n rows of the learner inputs.

    There are K folds. Fit k of a base learner is trained on all folds but fold k.

    Attributes:
        target: The predicted column.
        prior: The mean encoded label [C].
        fold: Each node's fold [n].
        values: The encoded labels [n, K, C]. Distilled ones differ between the fits.
    """

    target: Target
    prior: Tensor
    fold: Tensor
    values: Tensor

    def __len__(self) -> int:
        return len(self.fold)

    @property
    def fold_count(self) -> int:
        """The number of folds, K."""
        return self.values.size(1)

    @property
    def rows(self) -> Tensor:
        """The row indices, 0 to n - 1."""
        return torch.arange(len(self))

    @property
    def prior_outputs(self) -> Tensor:
        """The outputs [n, C] of a constant prediction of the prior."""
        return self.target.apply_link(self.prior).expand(len(self), -1)

    @property
    def out_of_fold_values(self) -> Tensor:
        """The values [n, C] that out-of-fold predictions are compared with."""
        return self.select_out_of_fold(self.values)

    @cached_property
    def train_mask(self) -> Tensor:
        """The mask [n, K, 1] of the nodes that each fit is trained on."""
        is_other_fold = self.fold[:, None] != torch.arange(self.fold_count)
        return is_other_fold[:, :, None]

    def select_out_of_fold(self, values: Tensor) -> Tensor:
        """Return from `values` [n, K, C] those [n, C] of each node's own fold."""
        return values[self.rows, self.fold]

    def truncate(self, row_count: int) -> FoldTargets:
        """Return the targets of the first `row_count` nodes."""
        return replace(self, fold=self.fold[:row_count], values=self.values[:row_count])
