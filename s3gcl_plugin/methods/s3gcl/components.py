"""The built-in filters and losses of S3GCL, by the names that the options use."""

from collections.abc import Callable, Collection
from functools import partial

from torch import nn

from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.losses.cross_pass import CrossPassLoss
from s3gcl_plugin.methods.s3gcl.options import S3GCLOptions
from s3gcl_plugin.methods.s3gcl.views import FilterFactory
from s3gcl_plugin.nn.chebyshev_filter import (
    ChebyshevFilter,
    build_cosine_filter,
    build_free_filter,
    build_linear_filter,
)
from s3gcl_plugin.tensors.linear import Linear

_FILTER_BUILDERS: dict[str, Callable[..., ChebyshevFilter]] = {
    "": build_cosine_filter,
    "_free": build_free_filter,
    "_linear": build_linear_filter,
    "_fixed": partial(build_linear_filter, learned=False),
}
FILTERS: dict[str, Callable[[int], ChebyshevFilter]] = {
    f"cheb_{band}{suffix}": partial(build_filter, high_pass=band == "high")
    for suffix, build_filter in _FILTER_BUILDERS.items()
    for band in ("low", "high")
}
"""For each name, the function from a degree to a filter."""

LOSSES = {
    "cross_pass": (True, True),
    "cross_pass_structural": (True, False),
    "cross_pass_semantic": (False, True),
    "cross_pass_plain": (False, False),
}
"""For each name, whether the loss uses the structural and the semantic positives."""


def require_builtin(key: str, name: str, builtin_names: Collection[str]) -> None:
    """Raise :class:`InputError` unless `name`, the value of `key`, is in `builtin_names`."""
    if name not in builtin_names:
        unknown_name_error = build_unknown_name_error(key, name, builtin_names)
        raise InputError(
            f"{unknown_name_error} For a stock or plugin component, use the graphgym command with "
            "dataset.format Files: its run saves the same kind of model."
        )


def get_filter_factory(key: str, name: str, order: int) -> FilterFactory:
    """Return the factory of the filter `name` of degree `order`. Errors name the option `key`."""
    require_builtin(key, name, FILTERS)

    def build_filter(width: int) -> nn.Module:
        # The GraphGym layer of this name also has a linear map. Initialising one here makes a seed
        # give the same weights whether the filter is named or is extracted from that layer.
        Linear(width, width)
        return FILTERS[name](order)

    return build_filter


def build_loss(name: str, options: S3GCLOptions) -> CrossPassLoss:
    """Return the loss `name`, with the settings in `options`."""
    require_builtin("s3gcl.loss", name, LOSSES)
    structural, semantic = LOSSES[name]
    return CrossPassLoss(
        options.alpha,
        options.temperature,
        options.negatives,
        options.skip_positives,
        structural,
        semantic,
    )
