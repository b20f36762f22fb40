"""`s3gcl fit`."""

from pathlib import Path
from typing import Any

import click

from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.cli.inputs import (
    ALLOW_NEGATIVE_VALUES,
    add_config_flags,
    add_graph_flags,
    open_source,
)
from s3gcl_plugin.cli.outputs import add_output_flags


@click.command("fit", context_settings=ALLOW_NEGATIVE_VALUES)
@add_output_flags("The model's directory.")
@add_graph_flags()
@add_config_flags("s3gcl_default")
@click.option(
    "--compare/--no-compare",
    default=True,
    help="With labels, also score three baselines. The model is the same either way.",
)
def fit_model(
    out: Path,
    overwrite: bool,
    config: str,
    overrides: tuple[str, ...],
    compare: bool,
    **graph_flags: Any,
) -> None:
    """Train S3GCL on a graph, and save a model for `embed`, `predict` and `export`.

    Labels are optional, and may be partial. They may be classes or a regression target. By default
    the model uses whichever inputs `predict` gets: a node's features, its edges, and the other
    nodes' known labels. Set `s3gcl.readout`, as KEY VALUE or in the --cfg file, to `mlp` for a
    model that never reads edges, or to `graph` for one that always does.
    """
    source = open_source(**graph_flags)
    with speed_up_imports():
        from s3gcl_plugin.pipeline.serving.manifest import check_model_path

    check_model_path(out, overwrite)
    user_graph = source.read()
    with speed_up_imports():
        from s3gcl_plugin.pipeline.ensemble.scores import Scores
        from s3gcl_plugin.pipeline.fitting import fit_graph

    model = fit_graph(user_graph, config, overrides, compare)
    model.save(out, overwrite)
    if model.scores:
        click.echo(Scores.from_json(model.scores))
    if model.head is None:
        click.echo("There are no labels, so the model can embed, but not predict.")
    click.echo(f"Saved the model to {out}.")
