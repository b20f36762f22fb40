"""The flags that specify a command's output path."""

from collections.abc import Collection
from functools import wraps
from pathlib import Path
from typing import Any

import click

from s3gcl_plugin.cli.inputs import Command, Decorator, compose_decorators
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.storage import lock_path


def add_output_flags(help_text: str) -> Decorator:
    """Add `--out`, with `help_text`, and `--overwrite`. The command runs with `--out` locked."""
    return compose_decorators(
        click.option("--out", required=True, type=click.Path(path_type=Path), help=help_text),
        click.option("--overwrite", is_flag=True, help="Replace --out if it exists."),
        _lock_output,
    )


def check_output_file(out: Path, suffixes: Collection[str], overwrite: bool) -> None:
    """Reject a path with the wrong suffix, or one that would replace an input or a result."""
    if out.suffix.lower() not in suffixes:
        raise InputError(f"--out must end in {' or '.join(suffixes)}, but is {out}.")
    if not out.exists():
        return
    if out.is_dir():
        raise InputError(f"{out} is a directory. Choose another --out.")
    if any(out.samefile(path) for path in _list_input_files()):
        raise InputError(f"{out} is an input. Choose another --out.")
    if not overwrite:
        raise InputError(f"{out} exists. Give --overwrite to replace it.")


def _lock_output(command: Command) -> Command:
    @wraps(command)
    def run_with_lock(**arguments: Any) -> None:
        with lock_path(arguments["out"]):
            command(**arguments)

    return run_with_lock


def _list_input_files() -> list[Path]:
    """Return the tables that the current command reads."""
    arguments = click.get_current_context().params
    paths = [arguments[name] for name in ("nodes", "edges", "query") if arguments.get(name)]
    for directory in list(filter(Path.is_dir, paths)):  # a Parquet table may have several parts
        paths += directory.rglob("*")
    graph_path = arguments.get("graph")
    if graph_path and graph_path.is_dir():
        from s3gcl_plugin.tables.sources.paths import list_graph_files

        paths += list_graph_files(graph_path)
    return paths
