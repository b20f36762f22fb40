"""Parameter initialisation that does not import PyG."""

from torch import nn


def reset_module(module: nn.Module) -> None:
    """Call `module.reset_parameters`, or reset the children of a module without that method."""
    reset_parameters = getattr(module, "reset_parameters", None)
    if reset_parameters is not None:
        reset_parameters()
        return
    for child in module.children():
        reset_module(child)
