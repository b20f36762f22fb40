"""PyG transforms that edit the edges of a graph."""

from s3gcl_plugin.methods.gsr.options import GSROptions
from s3gcl_plugin.methods.gsr.transform import GSR
from s3gcl_plugin.transforms.perturb_edges import PerturbEdges

__all__ = ["GSR", "GSROptions", "PerturbEdges"]
