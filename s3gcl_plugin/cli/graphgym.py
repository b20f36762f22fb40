"""The `graphgym` command."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import click

from s3gcl_plugin.cli.console import configure_logging
from s3gcl_plugin.cli.error_handling import handle_input_errors, handle_run_errors
from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.cli.inputs import ALLOW_NEGATIVE_VALUES, add_overrides_argument
from s3gcl_plugin.cli.plugins import add_plugin_flag, load_local_plugins
from s3gcl_plugin.errors import InputError

_CONSOLE_LEVELS = {"stdout": logging.DEBUG, "both": logging.INFO, "file": logging.WARNING}


@click.command(context_settings={"help_option_names": ["-h", "--help"], **ALLOW_NEGATIVE_VALUES})
@click.option("--cfg", "config", metavar="FILE", help="A config file, or a bundled config's name.")
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    default=1,
    help="The number of runs, each with its own seed.",
)
@click.option("--grid", metavar="FILE", help="Run each point of a grid file, or of a bundled grid.")
@click.option(
    "--trials",
    type=click.IntRange(min=1),
    help="Run only this many points of the grid, which Optuna samples by their validation scores.",
)
@click.option(
    "--jobs",
    type=click.IntRange(min=1),
    help="The number of grid points to run in parallel. [default: as many as fit]",
)
@click.option(
    "--ray", metavar="ADDRESS", help="Run the grid on this Ray cluster: HOST:PORT or auto."
)
@click.option("--mark_done", is_flag=True, help="Add _done to the config file's name afterwards.")
@click.option("--list", "show_list", is_flag=True, help="List every component and every option.")
@add_plugin_flag
@click.option("--traceback", is_flag=True, help="Print the full traceback of an error.")
@add_overrides_argument
def main(
    config: str | None,
    repeat: int,
    grid: str | None,
    trials: int | None,
    jobs: int | None,
    ray: str | None,
    mark_done: bool,
    show_list: bool,
    plugins: tuple[str, ...],
    traceback: bool,
    overrides: tuple[str, ...],
) -> None:
    """Run a GraphGym experiment, with every installed plugin.

    \b
    graphgym --cfg s3gcl_csbm
    graphgym --cfg s3gcl_cora --repeat 10 s3gcl.readout graph
    graphgym --cfg s3gcl_cora --grid my_grid.txt --repeat 3
    graphgym --grid grids/public_splits --repeat 10
    """
    if config is None and grid is None and not show_list:
        raise click.UsageError("Give --cfg FILE, --grid FILE or --list.")
    if grid is None and (trials or jobs or ray):
        raise click.UsageError("--trials, --jobs and --ray are for a --grid.")
    if grid is not None and mark_done:
        raise click.UsageError("A grid needs no --mark_done: a rerun skips its finished points.")
    configure_logging()
    with nullcontext() if traceback else _handle_errors(has_local_plugins=bool(plugins)):
        load_local_plugins(plugins)
        if show_list:
            _print_components()
        elif grid is not None:
            _run_grid(config, grid, overrides, repeat, jobs, ray, trials)
        elif config is not None:
            _run_config(config, overrides, repeat, mark_done, plugins, traceback)


@contextmanager
def _handle_errors(has_local_plugins: bool) -> Iterator[None]:
    """Turn any exception into a message, with a hint if `custom_graphgym` was not loaded."""
    with handle_run_errors():
        try:
            with handle_input_errors():
                yield
        except click.ClickException as error:
            if has_local_plugins or not Path("custom_graphgym/__init__.py").is_file():
                raise
            hint = "To load this directory's components, add --plugin custom_graphgym."
            raise click.ClickException(f"{error.message}\n{hint}") from error


def _run_config(
    config: str,
    overrides: tuple[str, ...],
    repeat: int,
    mark_done: bool,
    plugins: tuple[str, ...],
    traceback: bool,
) -> None:
    with speed_up_imports():
        from s3gcl_plugin.graphgym.host.config import dump_config, load_config
        from s3gcl_plugin.graphgym.host.ranks import Ranks, launch_ranks
        from s3gcl_plugin.graphgym.run.experiment import check_overrides_are_read, run_experiment
        from s3gcl_plugin.pipeline.config import is_bundled

        config_path = load_config(config, overrides)
    done_path = Path(f"{config_path}_done")
    if mark_done and done_path.exists():
        raise InputError(f"--mark_done can't rename {config_path}: {done_path} exists.")
    if mark_done and is_bundled(config_path):
        raise InputError(f"--mark_done can't rename {config_path}: it is part of the package.")

    check_overrides_are_read(overrides)
    settings = dump_config()
    ranks = Ranks.from_environment()
    if settings["devices"] > 1 and ranks.world_size == 1:
        flags = [f"--cfg={config}", f"--repeat={repeat}"]
        flags += [f"--plugin={source}" for source in plugins]
        if traceback:
            flags.append("--traceback")
        if mark_done:
            flags.append("--mark_done")
        launch_ranks("s3gcl_plugin.cli.graphgym", [*flags, *overrides])
        return

    configure_logging(_CONSOLE_LEVELS[settings["print"]] if ranks.is_writer else logging.ERROR)
    results = run_experiment(config_path.stem, repeat)
    if ranks.is_writer:
        click.echo(results)
        if mark_done:
            config_path.rename(done_path)


def _run_grid(
    config: str | None,
    grid: str,
    overrides: tuple[str, ...],
    repeat: int,
    jobs: int | None,
    ray: str | None,
    trials: int | None,
) -> None:
    with speed_up_imports():
        from s3gcl_plugin.graphgym.grid.search import run_grid

    results = run_grid(config, grid, overrides, repeat, jobs, ray, trials)
    click.echo(results)
    if results.is_comparison:
        from s3gcl_plugin.report.comparison import format_comparison

        with suppress(InputError):  # there may be no validation or test scores
            click.echo(f"\n{format_comparison(results.directory, '.md')}", nl=False)
    if results.failures:
        lines = [f"  {name}: {failure.message}" for name, failure in results.failures.items()]
        heading = "These points failed. A rerun tries them again."
        raise click.ClickException("\n".join([heading, *lines]))


def _print_components() -> None:
    with speed_up_imports():
        from s3gcl_plugin.graphgym.host.listing import list_components

    click.echo("\n".join(list_components()))


if __name__ == "__main__":  # `launch_ranks` starts each process with `python -m`
    main()
