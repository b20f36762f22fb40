"""Selection of the target type."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from s3gcl_plugin.evaluation.targets.base import Target
from s3gcl_plugin.evaluation.targets.classification import ClassificationTarget
from s3gcl_plugin.evaluation.targets.regression import RegressionTarget


def build_target(y: Tensor, classes: Sequence[Any] | None, name: str = "") -> Target:
    """Return the target of the labels `y`: indices into `classes`, or values if that is `None`."""
    if classes is None:
        return RegressionTarget.fit(y, name)
    return ClassificationTarget(tuple(classes), name)
