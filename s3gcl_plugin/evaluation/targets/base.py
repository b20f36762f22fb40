"""The interface of classification and regression targets."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.tensors.randomness import sample_permutation


class Target(ABC):
    """A column to predict.

    Three forms of it pass through a head. `y` [N] holds the labels, of which some may be missing.
    :meth:`encode` turns them into rows [N, `width`] that can be averaged. A head's `outputs`
    [N, `width`] are on a scale where base learners can be summed, such as logits.

    Attributes:
        name: The column's name, or "" if it had none.
        classes: The label of each output, or `None` for regression.
        width: The number of outputs.
        metric: The key of the main metric of :meth:`compute_metrics`.
    """

    name: str
    classes: tuple[Any, ...] | None
    width: int
    metric: str

    @abstractmethod
    def get_labelled_mask(self, y: Tensor) -> Tensor:
        """Return the mask of the nodes that have a label."""

    @abstractmethod
    def mask_labels(self, y: Tensor, mask: Tensor) -> Tensor:
        """Return `y` with the labels in `mask` marked as missing."""

    def assign_folds(self, y: Tensor, num_folds: int) -> Tensor:
        """Return a random fold index [N] for each node, stratified by label."""
        permutation = sample_permutation(len(y), y.device)
        sorted_index = permutation[y[permutation].argsort(stable=True)]
        round_robin = torch.arange(len(y), device=y.device) % num_folds
        return torch.empty_like(round_robin).index_copy_(0, sorted_index, round_robin)

    @abstractmethod
    def encode(self, y: Tensor) -> Tensor:
        """Return a row for each label, and zeros for a node without one."""

    @abstractmethod
    def apply_inverse_link(self, outputs: Tensor) -> Tensor:
        """Return the expected value of the encoded label, for `outputs` [..., width]."""

    @abstractmethod
    def apply_link(self, expected: Tensor) -> Tensor:
        """Return the outputs whose :meth:`apply_inverse_link` is `expected`."""

    @abstractmethod
    def compute_loss(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        """Return the summed loss. Its gradient is `apply_inverse_link(outputs) - encoded`."""

    @abstractmethod
    def compute_hessian(self, expected: Tensor) -> tuple[Tensor, Tensor]:
        """Return `a` and `b`, such that the Hessian of one node's loss is diag(a) - b bᵀ."""

    @abstractmethod
    def decode(self, outputs: Tensor) -> Tensor:
        """Return the predictions: probabilities [N, width], or regression values [N, 1]."""

    @abstractmethod
    def compute_metrics(self, y: Tensor, outputs: Tensor) -> dict[str, float]:
        """Score `outputs` against `y`, in which every label is known."""

    @abstractmethod
    def compute_confusion(self, y: Tensor, outputs: Tensor) -> tuple[list[str], np.ndarray]:
        """Return the names of G groups of labels, and the confusion matrix [G, G] between them."""
