"""What a head predicts: a class or a regression value, with its encoding, loss and metrics."""

from s3gcl_plugin.evaluation.targets.base import Target
from s3gcl_plugin.evaluation.targets.classification import ClassificationTarget
from s3gcl_plugin.evaluation.targets.factory import build_target
from s3gcl_plugin.evaluation.targets.regression import RegressionTarget

__all__ = ["ClassificationTarget", "RegressionTarget", "Target", "build_target"]
