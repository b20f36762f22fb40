"""GraphGym's registries by component kind, and two additional ones."""

from functools import partial
from typing import Any

from torch_geometric.graphgym import register

from s3gcl_plugin.errors import build_unknown_name_error
from s3gcl_plugin.graphgym.options import add_config_group
from s3gcl_plugin.options import Options

_STOCK_REGISTRIES = {
    name.removesuffix("_dict"): components
    for name, components in vars(register).items()
    if name.endswith("_dict")
}

REGISTRIES: dict[str, dict[str, Any]] = {**_STOCK_REGISTRIES, "format": {}, "transform": {}}
"""For each kind, its components by name."""
OPTION_CLASSES: list[type[Options]] = []
"""The registered options classes."""


class Registry:
    """The argument of a plugin's `graphgym_register` hook, which adds components and options.

    It writes to GraphGym's own registries, so its components are interchangeable with those of
    the `register_*` decorators in :mod:`torch_geometric.graphgym.register`.

    Example:
        A plugin module that provides the value `gnn.act softplus` and the key `view.width`:

        >>> from dataclasses import dataclass
        >>> import torch
        >>> from s3gcl_plugin.graphgym import Registry, hookimpl
        >>> from s3gcl_plugin.options import Options, option
        >>> @dataclass(frozen=True)
        ... class ViewOptions(Options):
        ...     group = "view"
        ...     width: int = option(64, "The embedding size.", at_least=1)
        >>> @hookimpl
        ... def graphgym_register(registry: Registry) -> None:
        ...     registry.add("act", "softplus", torch.nn.Softplus)
        ...     registry.options(ViewOptions)
    """

    def add(self, kind: str, name: str, component: Any) -> None:
        """Register `component` under `name`.

        Args:
            kind: One of GraphGym's kinds, such as `network`, `layer`, `node_encoder`, `loss` or
                `loader`. Or `format`, a function of `(name, directory)` that returns a graph for
                `dataset.format`. Or `transform`, a function that builds a `dataset.transform`.
            name: The value that selects the component in a config.
            component: The class or function that GraphGym expects for `kind`.

        Raises:
            InputError: `kind` is unknown.
            KeyError: A component of this `kind` is already registered under `name`.
        """
        if kind not in REGISTRIES:
            raise build_unknown_name_error("kind of component", kind, REGISTRIES)
        register.register_base(REGISTRIES[kind], name, component)

    def options(self, options: type[Options]) -> None:
        """Register a config group with one key for each field of `options`.

        Its values are validated before a run starts, and :func:`read_options` returns them.

        Args:
            options: The options class. Its attribute `group` names the config group.
        """
        self.add("config", options.group, partial(add_config_group, options))
        OPTION_CLASSES.append(options)


def get_component_names(kind: str) -> list[str]:
    """Return the registered names of `kind`, without the `None` key that GraphGym may add."""
    return [name for name in REGISTRIES[kind] if name]


def get_component(kind: str, name: str) -> Any:
    """Return a registered component, or raise :class:`InputError` with the nearest name."""
    if name not in REGISTRIES[kind]:
        raise build_unknown_name_error(kind, name, get_component_names(kind))
    return REGISTRIES[kind][name]
