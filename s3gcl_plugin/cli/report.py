"""`s3gcl report`."""

from pathlib import Path

import click

from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.cli.outputs import add_output_flags, check_output_file
from s3gcl_plugin.cli.plugins import add_plugin_flag, load_local_plugins

_EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("report")
@click.argument("results", type=_EXISTING_DIRECTORY)
@add_output_flags("An .html file, or a .md or .tex file for a grid's tables alone.")
@click.option("--data-dir", type=_EXISTING_DIRECTORY, help="Overrides the run's dataset.dir.")
@add_plugin_flag
def render_report(
    results: Path, out: Path, overwrite: bool, data_dir: Path | None, plugins: tuple[str, ...]
) -> None:
    """Render RESULTS as one self-contained HTML page, or its tables as Markdown or LaTeX.

    RESULTS is a model that `s3gcl fit` saved, or a directory that graphgym wrote: an experiment,
    one of its runs, or a grid.
    """
    check_output_file(out, [".html", ".md", ".tex"], overwrite)
    load_local_plugins(plugins)
    with speed_up_imports():
        from s3gcl_plugin.report.page import write_report

    write_report(results, out, data_dir)
    click.echo(f"Wrote {out}.")
