"""The flags and arguments that specify a command's graph, model and config."""

from collections.abc import Callable, Collection
from dataclasses import Field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.tables.options import TableOptions

if TYPE_CHECKING:
    from s3gcl_plugin.tables.sources.base import GraphSource

type Command = Callable[..., Any]
"""The callback of a click command."""
type Decorator = Callable[[Command], Command]
"""A function that adds flags or arguments to a command."""

ALLOW_NEGATIVE_VALUES = {"ignore_unknown_options": True}
"""The context settings of a command with overrides, whose values may start with a minus sign."""
FIT_ONLY_OPTIONS = ("task", "categorical", "text")
"""The table options that don't apply to a fitted model."""

_EXISTING_PATH = click.Path(exists=True, path_type=Path)
_METAVARS = {"unlabelled": "LABEL", "keep_label": "LABEL", "text_model": "NAME", "encoding": "NAME"}


def add_model_argument(command: Command) -> Command:
    """Add the argument `MODEL`, the directory of a saved model."""
    return click.argument("model_directory", metavar="MODEL", type=_EXISTING_PATH)(command)


def add_precision_flag(command: Command) -> Command:
    """Add `--bf16`."""
    flag = click.option(
        "--bf16",
        "precision",
        flag_value="auto",
        default="fp32",
        help="Multiply in bfloat16, if this processor supports it in hardware.",
    )
    return flag(command)


def add_graph_flags(exclude: Collection[str] = ()) -> Decorator:
    """Add `--nodes`, `--edges`, `--graph`, and each table option that is not in `exclude`."""
    path_help = {
        "--nodes": "The node table: CSV, TSV, Parquet or a workbook.",
        "--edges": "The edge table, edge list or graph file. It needs no node table.",
        "--graph": "A directory with both tables, arrays (.npz, .pt), or a graph file (.graphml, "
        ".gexf, .gml, .net, .mtx, .json).",
    }
    path_flags = [
        click.option(name, type=_EXISTING_PATH, help=text) for name, text in path_help.items()
    ]
    table_flags = [
        _build_table_flag(field) for field in fields(TableOptions) if field.name not in exclude
    ]
    return compose_decorators(*path_flags, *table_flags)


def add_config_flags(default: str) -> Decorator:
    """Add `--cfg`, whose default is the bundled config `default`, and its overrides."""
    config_flag = click.option(
        "--cfg",
        "config",
        default=default,
        show_default=True,
        metavar="FILE",
        help="A GraphGym config file, or a bundled config's name.",
    )
    return compose_decorators(config_flag, add_overrides_argument)


def add_overrides_argument(command: Command) -> Command:
    """Add the trailing `KEY VALUE` pairs. The command needs `ALLOW_NEGATIVE_VALUES`."""
    argument = click.argument(
        "overrides", nargs=-1, metavar="[KEY VALUE]...", callback=_reject_unknown_flags
    )
    return argument(command)


def compose_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that is equivalent to stacking `decorators` in this order."""

    def apply_decorators(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def open_source(
    nodes: Path | None, edges: Path | None, graph: Path | None, **table_flags: Any
) -> GraphSource:
    """Return the graph source that the values of :func:`add_graph_flags` specify."""
    if bool(nodes or edges) == bool(graph):
        raise click.UsageError("Give either --nodes, --edges or both, or else --graph.")
    specified_flags = {name: value for name, value in table_flags.items() if value is not None}
    table_options = TableOptions(**specified_flags)
    with speed_up_imports():
        from s3gcl_plugin.tables.sources.paths import open_graph
        from s3gcl_plugin.tables.sources.table_source import TableSource

    if graph is not None:
        return open_graph(graph, table_options)
    return TableSource(nodes, edges, table_options)


def _build_table_flag(field: Field) -> Decorator:
    settings: dict[str, Any]
    if isinstance(field.default, bool):
        settings = {"is_flag": True}
    elif isinstance(field.metadata["config_default"], int):
        settings = {"type": int, "metavar": "ROW"}
    elif field.metadata["choices"]:
        settings = {"type": click.Choice(field.metadata["choices"])}
    else:
        settings = {"metavar": _METAVARS.get(field.name, "COLUMN")}
    is_repeatable = isinstance(field.default, tuple)
    help_text = field.metadata["doc"]
    if is_repeatable:
        help_text += " May be repeated."
    flag_name = "--" + field.name.replace("_", "-")
    return click.option(flag_name, multiple=is_repeatable, help=help_text, **settings)


def _reject_unknown_flags(
    context: click.Context, _: click.Parameter, overrides: tuple[str, ...]
) -> tuple[str, ...]:
    """Raise the error that click skips under `ALLOW_NEGATIVE_VALUES`."""
    parameters = context.command.params
    known_flags = [option.opts[0] for option in parameters if isinstance(option, click.Option)]
    for argument in overrides:
        if argument.startswith("--"):
            raise click.NoSuchOption(argument, possibilities=known_flags)
    return overrides
