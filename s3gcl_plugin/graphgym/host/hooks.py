"""The hooks that a plugin implements."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from torch_geometric.graphgym.imports import pl

    from s3gcl_plugin.graphgym.registry import Registry

PROJECT_NAME = "graphgym"
"""The pluggy project that the hooks belong to."""
ENTRY_POINT_GROUP = "graphgym.plugins"
"""The entry point group in which plugins are discovered."""

hookspec = pluggy.HookspecMarker(PROJECT_NAME)
"""Marks the specification of a hook."""


def hookimpl(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Mark a function of a plugin module as the implementation of the hook of the same name.

    The hook `graphgym_register(registry)` is called once per process, with a :class:`Registry`.
    `graphgym_create_loggers(settings, run_directory)` and `graphgym_create_callbacks` with the
    same arguments are called before each run, and return a list for Lightning's `Trainer`.

    A plugin module is loaded if it is an entry point in the group `graphgym.plugins`, or if it
    is passed to `graphgym --plugin`.

    Args:
        function: The implementation.
        **options: The options of :class:`pluggy.HookimplMarker`, such as `specname`.

    Returns:
        The marked `function`, or a decorator if `function` is `None`.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graphgym import hookimpl
        >>> @hookimpl
        ... def graphgym_register(registry):
        ...     registry.add("act", "softplus", torch.nn.Softplus)
    """
    return pluggy.HookimplMarker(PROJECT_NAME)(function, **options)


@hookspec
def graphgym_register(registry: Registry) -> None:
    """Add the plugin's components and options to `registry`. It is called once per process."""


@hookspec
def graphgym_create_loggers(
    settings: dict[str, Any], run_directory: Path
) -> list[pl.loggers.Logger] | None:
    """Return Lightning loggers for one run. They receive `settings` and each epoch's metrics.

    Args:
        settings: The run's config, by dotted key.
        run_directory: The run's output directory, `<experiment>/<seed>`.
    """


@hookspec
def graphgym_create_callbacks(
    settings: dict[str, Any], run_directory: Path
) -> list[pl.Callback] | None:
    """Return Lightning callbacks for one run. They may monitor `<split>/<metric>`.

    The arguments are those of :func:`graphgym_create_loggers`.
    """
