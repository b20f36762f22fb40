"""The target of a classification."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.evaluation.metrics import compute_classification_metrics, compute_confusion_matrix
from s3gcl_plugin.evaluation.targets.base import Target

_MAX_CONFUSION_CLASSES = 20


@dataclass(frozen=True)
class ClassificationTarget(Target):
    """`y` is each node's index in `classes`, or negative if missing. Outputs are logits."""

    classes: tuple[Any, ...]
    name: str = ""

    @property
    def width(self) -> int:  # type: ignore[override]
        return len(self.classes)

    @property
    def metric(self) -> str:  # type: ignore[override]
        return "auc" if self.width == 2 else "accuracy"

    def get_labelled_mask(self, y: Tensor) -> Tensor:
        return y >= 0

    def mask_labels(self, y: Tensor, mask: Tensor) -> Tensor:
        return y.masked_fill(mask, -1)

    def encode(self, y: Tensor) -> Tensor:
        class_indices = torch.arange(self.width, device=y.device)
        return (y[:, None] == class_indices).float()

    def apply_inverse_link(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(-1)

    def apply_link(self, expected: Tensor) -> Tensor:
        return expected.clamp(min=1e-12).log()

    def compute_loss(self, outputs: Tensor, encoded: Tensor) -> Tensor:
        return -(outputs.log_softmax(-1) * encoded).sum(dtype=torch.float64)

    def compute_hessian(self, expected: Tensor) -> tuple[Tensor, Tensor]:
        return expected, expected

    def decode(self, outputs: Tensor) -> Tensor:
        return self.apply_inverse_link(outputs)

    def compute_metrics(self, y: Tensor, outputs: Tensor) -> dict[str, float]:
        metrics = compute_classification_metrics(y, outputs)
        return {name: metrics[name] for name in ("auc", "accuracy") if name in metrics}

    def compute_confusion(self, y: Tensor, outputs: Tensor) -> tuple[list[str], np.ndarray]:
        """Each of the most frequent classes is a group, and all other classes are one group."""
        class_counts = y.bincount(minlength=self.width)
        by_frequency = class_counts.argsort(descending=True, stable=True)
        frequent_classes = by_frequency[:_MAX_CONFUSION_CLASSES].sort().values
        names = [str(self.classes[index]) for index in frequent_classes]
        if self.width > len(frequent_classes):
            names.append("others")

        class_groups = torch.full_like(class_counts, len(frequent_classes))
        class_groups[frequent_classes] = torch.arange(len(frequent_classes))
        true_groups = class_groups[y]
        predicted_groups = class_groups[outputs.argmax(1)]
        return names, compute_confusion_matrix(true_groups, predicted_groups, len(names))
