"""`s3gcl embed`."""

from pathlib import Path
from typing import Any

import click

from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.cli.inputs import (
    FIT_ONLY_OPTIONS,
    add_graph_flags,
    add_model_argument,
    add_precision_flag,
    open_source,
)
from s3gcl_plugin.cli.outputs import add_output_flags, check_output_file
from s3gcl_plugin.tables.options import TABLE_SUFFIXES


@click.command("embed")
@add_model_argument
@add_output_flags("A .npy file, or a .csv, .tsv or .parquet file, which also has the ids.")
@add_precision_flag
@add_graph_flags(exclude=FIT_ONLY_OPTIONS)
def embed_nodes(
    model_directory: Path, out: Path, overwrite: bool, precision: str, **graph_flags: Any
) -> None:
    """Write an embedding of each node, in the input's order.

    MODEL is the directory that `s3gcl fit` or a `graphgym` run saved.
    """
    check_output_file(out, (".npy", *TABLE_SUFFIXES), overwrite)
    source = open_source(**graph_flags)
    with speed_up_imports():
        from s3gcl_plugin.pipeline.serving.inference import stream_embeddings
        from s3gcl_plugin.pipeline.serving.model import Model
        from s3gcl_plugin.tables.writing.files import write_npy, write_table
        from s3gcl_plugin.tables.writing.outputs import build_embedding_table

    model = Model.load(model_directory)
    batches = stream_embeddings(model, source, precision)
    if out.suffix.lower() == ".npy":
        row_count = write_npy(out, (z for _, z in batches))
    else:
        row_count = write_table(out, (build_embedding_table(ids, z) for ids, z in batches))
    click.echo(f"Wrote {row_count:,} embeddings to {out}.")
