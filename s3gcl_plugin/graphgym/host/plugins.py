"""Plugin discovery and loading."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, field, fields
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy
from torch_geometric.graphgym.config import cfg, set_cfg
from yacs.config import CfgNode

import s3gcl_plugin.pyg_compat  # noqa: F401  (PyG's layers need it on Python 3.15)
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host import hooks
from s3gcl_plugin.graphgym.registry import (
    OPTION_CLASSES,
    REGISTRIES,
    Registry,
    get_component_names,
)
from s3gcl_plugin.pipeline.config import flatten_config

logger = logging.getLogger(__name__)

STOCK_ORIGIN = "graphgym"
"""The origin of GraphGym's own components."""
BUILT_IN_ORIGIN = "s3gcl"
"""The origin of this package's components."""
_BUILT_IN_MODULE = "s3gcl_plugin.graphgym.builtin"


@dataclass
class Plugins:
    """The plugins that are loaded in this process.

    Attributes:
        manager: The pluggy manager that calls the hooks.
        origins: The name of the plugin that registered each (kind, name).
        local_sources: The arguments of :meth:`add`, which worker processes must load too.
    """

    manager: pluggy.PluginManager
    origins: dict[tuple[str, str], str] = field(default_factory=dict)
    local_sources: list[str] = field(default_factory=list)

    def add(self, source: str) -> None:
        """Load an unpackaged plugin: a module name, a `.py` file or a package directory."""
        if source in self.local_sources:
            return
        try:
            self.register_plugin(source, partial(_import_local_plugin, source))
        except Exception as error:  # a plugin's import may raise anything
            self.remove_unattributed_components()
            message = f"The plugin {source} failed to load. {_format_error(error)}"
            raise InputError(message) from error
        self.local_sources.append(source)

    def register_plugin(self, name: str, import_plugin: Callable[[], ModuleType]) -> None:
        """Import a plugin, call its hook, and record `name` as the origin of its components."""
        previous_settings = dict(flatten_config(cfg))
        module = import_plugin()
        # `register_config` has no effect under the stock runner, so many plugins assign their
        # keys at import. Those assignments become defaults.
        assigned_settings = {
            key: value
            for key, value in flatten_config(cfg)
            if key not in previous_settings or previous_settings[key] != value
        }
        if assigned_settings:
            set_defaults = partial(_assign_settings, assigned_settings)
            REGISTRIES["config"][f"{module.__name__}_import"] = set_defaults

        with ExitStack() as rollback:  # the hooks of a plugin that fails must not be called later
            if not self.manager.is_registered(module):
                previous_plugins = self.manager.get_plugins()
                rollback.callback(self.manager.unregister, module, module.__name__)
                self.manager.register(module)
                self.manager.check_pending()  # rejects a misspelt hook
                call_hook = self.manager.subset_hook_caller("graphgym_register", previous_plugins)
                call_hook(registry=Registry())
            _check_config_functions()
            rollback.pop_all()
        self.record_origin(name)

    def record_origin(self, plugin_name: str) -> None:
        """Record `plugin_name` as the origin of every component that has none yet."""
        for kind, name in _iterate_components():
            self.origins.setdefault((kind, name), plugin_name)

    def remove_unattributed_components(self) -> None:
        """Unregister the components with no origin, which are those of a plugin that failed."""
        for kind, name in _iterate_components():
            if (kind, name) not in self.origins:
                del REGISTRIES[kind][name]

    def is_third_party(self, kind: str, name: str) -> bool:
        """Return whether a component is third-party: neither GraphGym's nor this package's."""
        return self.origins.get((kind, name)) not in (STOCK_ORIGIN, BUILT_IN_ORIGIN)

    def has_third_party_components(self) -> bool:
        """Return whether any registered component is third-party."""
        return any(self.is_third_party(kind, name) for kind, name in _iterate_components())


@cache
def load_plugins() -> Plugins:
    """Load every installed plugin, once per process. One that fails is logged and skipped."""
    plugins = Plugins(pluggy.PluginManager(hooks.PROJECT_NAME))
    plugins.manager.add_hookspecs(hooks)
    plugins.record_origin(STOCK_ORIGIN)
    # The built-in plugin is first, so that others can use its components. It is imported by
    # name, because a checkout that is not installed has no entry point.
    plugins.register_plugin(BUILT_IN_ORIGIN, partial(import_module, _BUILT_IN_MODULE))
    for entry_point in sorted(entry_points(group=hooks.ENTRY_POINT_GROUP), key=attrgetter("name")):
        try:
            plugins.register_plugin(entry_point.name, entry_point.load)
        except Exception as error:  # a plugin's import may raise anything
            plugins.remove_unattributed_components()
            logger.warning(
                "The plugin '%s' (%s) failed to load. %s",
                entry_point.name,
                entry_point.value,
                _format_error(error),
            )
    return plugins


def _iterate_components() -> Iterator[tuple[str, str]]:
    """Yield the kind and the name of every registered component."""
    for kind in REGISTRIES:
        for name in get_component_names(kind):
            yield kind, name


def _import_local_plugin(source: str) -> ModuleType:
    """Import a path from its parent directory, or a module name as `python -m` would."""
    path = Path(source).expanduser().resolve()
    source_file = path / "__init__.py" if path.is_dir() else path
    if source_file.suffix == ".py" and source_file.is_file():
        module = _import_from_directory(path.name.removesuffix(".py"), path.parent)
        module_file = getattr(module, "__file__", None)
        if module_file is None or Path(module_file).resolve() != source_file:
            raise ImportError(f"Another module is already named {module.__name__}. Rename {path}.")
        return module

    is_module_name = all(source.split(".")) and "/" not in source and not source.endswith(".py")
    if not is_module_name:
        raise FileNotFoundError(f"There is no Python file {source_file}.")
    module = _import_from_directory(source, Path.cwd())
    if getattr(module, "__file__", None) is None:  # a namespace package
        raise ImportError(f"The directory {source} has no __init__.py to import its components.")
    return module


def _import_from_directory(module_name: str, directory: Path) -> ModuleType:
    sys.path.insert(0, str(directory))
    try:
        return import_module(module_name)
    finally:
        sys.path.remove(str(directory))


def _assign_settings(settings: dict[str, Any], config: CfgNode) -> None:
    """Set the dotted keys of `settings` in `config`, and create any missing groups."""
    for key, value in settings.items():
        *groups, name = key.split(".")
        node = config
        for group in groups:
            node = node.setdefault(group, CfgNode())
        node[name] = deepcopy(value)


def _check_config_functions() -> None:
    """Call every config function, so that an invalid one fails while its plugin is loading."""
    defaults = CfgNode()
    set_cfg(defaults)
    for options in OPTION_CLASSES:
        expected_keys = {option_field.name for option_field in fields(options)}
        actual_keys = set(defaults.get(options.group) or ())
        if options.group in REGISTRIES["config"] and actual_keys != expected_keys:
            raise KeyError(f"The config group {options.group} belongs to another plugin.")


def _format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
