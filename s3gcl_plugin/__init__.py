"""S3GCL node embeddings and GSR edge repair for PyG's GraphGym.

The names here import their modules when first used, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from s3gcl_plugin.api.estimator import S3GCLEstimator, S3GCLRegressor
    from s3gcl_plugin.api.refining import refine_edges
    from s3gcl_plugin.errors import InputError
    from s3gcl_plugin.inference.model import Model
    from s3gcl_plugin.tables.options import TableOptions

__all__ = [
    "InputError",
    "Model",
    "S3GCLEstimator",
    "S3GCLRegressor",
    "TableOptions",
    "refine_edges",
]

_MODULES = {
    "InputError": "errors",
    "Model": "inference.model",
    "S3GCLEstimator": "api.estimator",
    "S3GCLRegressor": "api.estimator",
    "TableOptions": "tables.options",
    "refine_edges": "api.refining",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
