"""`s3gcl refine`."""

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
from s3gcl_plugin.cli.outputs import add_output_flags, check_output_file
from s3gcl_plugin.tables.options import TABLE_SUFFIXES


@click.command("refine", context_settings=ALLOW_NEGATIVE_VALUES)
@add_output_flags("A .csv, .tsv or .parquet file.")
@add_graph_flags()
@add_config_flags("gsr_default")
def write_refined_edges(
    out: Path, overwrite: bool, config: str, overrides: tuple[str, ...], **graph_flags: Any
) -> None:
    """Mark each edge as kept, removed or added by GSR, with its score.

    An added edge joins similar nodes, which helps a GNN. For the edges that are likely to be
    missing, see `s3gcl links`. Labels, named by --label, only select how many edges to add and to
    remove, which may be none. Without labels, none is removed. The settings gsr.add_ratio and
    gsr.remove_ratio fix how many edges change.
    """
    check_output_file(out, TABLE_SUFFIXES, overwrite)
    user_graph = open_source(**graph_flags).read()
    with speed_up_imports():
        from s3gcl_plugin.pipeline.refining import build_refined_edge_table
        from s3gcl_plugin.tables.parsing.edges import STATUSES
        from s3gcl_plugin.tables.writing.files import write_table

    edge_table = build_refined_edge_table(user_graph, config, overrides)
    write_table(out, [edge_table])
    value_counts = edge_table["status"].value_counts().to_pylist()
    edge_counts = {entry["values"]: entry["counts"] for entry in value_counts}
    summary = ", ".join(f"{edge_counts.get(status, 0):,} {status}" for status in STATUSES)
    click.echo(f"Wrote {out}: {summary}.")
