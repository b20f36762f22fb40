"""`--plugin`, for the commands that read GraphGym's configs."""

import click

from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.cli.inputs import Command


def add_plugin_flag(command: Command) -> Command:
    """Add `--plugin`."""
    flag = click.option(
        "--plugin",
        "plugins",
        multiple=True,
        metavar="MODULE_OR_PATH",
        help="Load GraphGym components that are not packaged. May be repeated.",
    )
    return flag(command)


def load_local_plugins(sources: tuple[str, ...]) -> None:
    """Load each module or path in `sources` as a plugin."""
    for source in sources:
        with speed_up_imports():
            from s3gcl_plugin.graphgym.host.plugins import load_plugins

            load_plugins().add(source)
