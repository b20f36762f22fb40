"""Training a label-free method on a graph. GraphGym's trainer is built from the same steps."""

from s3gcl_plugin.methods.training.loop import train_method
from s3gcl_plugin.methods.training.options import OptimOptions
from s3gcl_plugin.methods.training.steps import remove_labels

__all__ = ["OptimOptions", "remove_labels", "train_method"]
