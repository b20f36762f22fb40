"""`s3gcl predict`."""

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


@click.command("predict")
@add_model_argument
@add_output_flags("A .csv, .tsv or .parquet file.")
@add_precision_flag
@add_graph_flags(exclude=FIT_ONLY_OPTIONS)
def predict_labels(
    model_directory: Path, out: Path, overwrite: bool, precision: str, **graph_flags: Any
) -> None:
    """Write each node's predicted class and probabilities, or value, in the input's order.

    MODEL is the directory that `s3gcl fit` or a `graphgym` run saved. With edges it reads each
    node's neighbourhood, and any known labels in the node table's label column.
    """
    check_output_file(out, TABLE_SUFFIXES, overwrite)
    source = open_source(**graph_flags)
    with speed_up_imports():
        from s3gcl_plugin.pipeline.serving.inference import stream_predictions
        from s3gcl_plugin.pipeline.serving.model import Model
        from s3gcl_plugin.tables.writing.files import write_table
        from s3gcl_plugin.tables.writing.outputs import build_prediction_table

    model = Model.load(model_directory)
    classes = model.classes or None
    batches = stream_predictions(model, source, precision)
    tables = (build_prediction_table(ids, classes, outputs) for ids, outputs in batches)
    row_count = write_table(out, tables)
    click.echo(f"Wrote {row_count:,} predictions to {out}.")
