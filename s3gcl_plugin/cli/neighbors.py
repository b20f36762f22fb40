"""`s3gcl similar` and `s3gcl links`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from s3gcl_plugin.cli.imports import speed_up_imports
from s3gcl_plugin.cli.inputs import (
    FIT_ONLY_OPTIONS,
    add_graph_flags,
    add_model_argument,
    compose_decorators,
    open_source,
)
from s3gcl_plugin.cli.outputs import add_output_flags, check_output_file
from s3gcl_plugin.tables.options import TABLE_SUFFIXES

if TYPE_CHECKING:
    import pyarrow as pa

    from s3gcl_plugin.pipeline.serving.model import Model
    from s3gcl_plugin.tables.sources.query_source import QuerySource

_add_shared_flags = compose_decorators(
    add_model_argument,
    add_output_flags("A .csv, .tsv or .parquet file, with source, target and score."),
    click.option(
        "--query",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The source nodes: a list of ids, or a node table, which may have cold-start nodes.",
    ),
    click.option(
        "--top",
        type=click.IntRange(min=1),
        default=10,
        show_default=True,
        metavar="K",
        help="The number of targets for each source node.",
    ),
    add_graph_flags(exclude=FIT_ONLY_OPTIONS),
)


@click.command("similar")
@_add_shared_flags
def write_similar_nodes(out: Path, overwrite: bool, top: int, **input_flags: Any) -> None:
    """Write each node's most similar nodes, best first.

    The score is the cosine similarity of their embeddings. MODEL is the directory that `s3gcl fit`
    or a `graphgym` run saved.
    """
    check_output_file(out, TABLE_SUFFIXES, overwrite)
    model, source = _load_inputs(**input_flags)
    with speed_up_imports():
        from s3gcl_plugin.pipeline.links.neighbors import find_similar_nodes

    _write_pairs(out, find_similar_nodes(model, source, top))


@click.command("links")
@_add_shared_flags
def write_predicted_links(out: Path, overwrite: bool, top: int, **input_flags: Any) -> None:
    """Write each node's most probable missing links, best first.

    An existing edge is never listed, and a node need not have any. It prints the recall on held-out
    edges. MODEL is the directory that `s3gcl fit` or a `graphgym` run saved.
    """
    check_output_file(out, TABLE_SUFFIXES, overwrite)
    model, source = _load_inputs(**input_flags)
    with speed_up_imports():
        from s3gcl_plugin.pipeline.links.neighbors import predict_links

    pair_tables, recalls = predict_links(model, source, top)
    click.echo(recalls or "The graph has too few edges to measure the recall.")
    _write_pairs(out, pair_tables)


def _load_inputs(
    model_directory: Path, query: Path | None, **graph_flags: Any
) -> tuple[Model, QuerySource]:
    source = open_source(**graph_flags)
    with speed_up_imports():
        from s3gcl_plugin.pipeline.serving.model import Model
        from s3gcl_plugin.tables.sources.python_objects import to_query_source

        return Model.load(model_directory), to_query_source(source, query)


def _write_pairs(out: Path, pair_tables: Iterable[pa.Table]) -> None:
    from s3gcl_plugin.tables.writing.files import write_table

    row_count = write_table(out, pair_tables)
    click.echo(f"Wrote {row_count:,} pairs to {out}.")
