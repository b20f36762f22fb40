"""The built-in plugin, which registers its components through the same hook as any other."""

from s3gcl_plugin.graphgym.components import (
    baselines,
    datasets,
    files,
    gsr,
    layers,
    output,
    s3gcl,
    self_supervised,
)
from s3gcl_plugin.graphgym.host.hooks import hookimpl
from s3gcl_plugin.graphgym.registry import Registry


@hookimpl
def graphgym_register(registry: Registry) -> None:
    """Register every built-in component."""
    for module in (datasets, files, layers, self_supervised, s3gcl, gsr, baselines, output):
        module.register_components(registry)
