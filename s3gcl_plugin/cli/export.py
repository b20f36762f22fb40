"""`s3gcl export`."""

from pathlib import Path

import click

from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.cli.inputs import add_model_argument
from s3gcl_plugin.cli.outputs import add_output_flags, check_output_file


@click.command("export")
@add_model_argument
@add_output_flags("An .onnx file.")
@click.option("--int8", is_flag=True, help="Quantize the weights and the products to 8 bits.")
def export_model(model_directory: Path, out: Path, overwrite: bool, int8: bool) -> None:
    """Write MODEL as ONNX with a dynamic batch size, and check it in onnxruntime."""
    check_output_file(out, [".onnx"], overwrite)
    with speed_up_imports():
        from s3gcl_plugin.pipeline.serving.model import Model
        from s3gcl_plugin.pipeline.serving.onnx import export_onnx

    model = Model.load(model_directory)
    output_names = export_onnx(model, out, int8)
    outputs = " and ".join(output_names)
    click.echo(f"Wrote {out}: features [batch, {model.in_channels}] to {outputs}.")
    if model.head and model.head.needs_edges:
        click.echo("Note: it is the encoder alone, as this model needs edges to predict.", err=True)
