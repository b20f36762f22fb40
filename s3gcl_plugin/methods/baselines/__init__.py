"""The methods that S3GCL is compared with."""

from s3gcl_plugin.methods.baselines.bgrl import BGRL, BGRLOptions
from s3gcl_plugin.methods.baselines.dgi import DGI, DGIOptions
from s3gcl_plugin.methods.baselines.grace import GRACE, GRACEOptions
from s3gcl_plugin.methods.baselines.untrained import SmoothedFeatures

__all__ = ["BGRL", "DGI", "GRACE", "BGRLOptions", "DGIOptions", "GRACEOptions", "SmoothedFeatures"]
