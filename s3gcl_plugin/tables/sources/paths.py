"""Detecting the format of the graph at a path, and opening it."""

from pathlib import Path

from s3gcl_plugin.errors import InputError, format_argument
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.reading.parquet import PARQUET_SUFFIXES
from s3gcl_plugin.tables.reading.workbooks import WORKBOOK_SUFFIXES, find_sheet
from s3gcl_plugin.tables.sources.base import GraphSource
from s3gcl_plugin.tables.sources.declared_graph import GRAPH_FORMAT_BY_SUFFIX, split_file_name
from s3gcl_plugin.tables.sources.table_source import TableSource

_ARRAY_SUFFIXES = (".npz", ".pt")
_WHOLE_GRAPH_SUFFIXES = (*_ARRAY_SUFFIXES, *GRAPH_FORMAT_BY_SUFFIX)
_TABLE_SUFFIXES = ("", ".csv", ".tsv", ".txt", *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)


def is_whole_graph(path: Path) -> bool:
    """Return whether `path` is a graph for :func:`open_graph`, instead of a single table."""
    if path.is_dir():
        return bool(_find_table(path, "nodes") or _find_table(path, "edges"))
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return bool(find_sheet(path, "node") and find_sheet(path, "edge"))
    _, suffix = split_file_name(path)
    return suffix in _WHOLE_GRAPH_SUFFIXES


def open_graph(path: Path, options: TableOptions) -> GraphSource:
    """Open arrays, a graph file, or a directory or workbook with `nodes` and `edges`."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if not is_whole_graph(path):
        raise InputError(
            f"{path} is not a whole graph: a directory or workbook with the tables 'nodes' and "
            f"'edges', or a file with one of the suffixes {', '.join(_WHOLE_GRAPH_SUFFIXES)}. "
            f"Give an edge list as {format_argument('edges')}."
        )
    if path.is_dir():
        return TableSource(_find_table(path, "nodes"), _find_table(path, "edges"), options)
    _, suffix = split_file_name(path)
    if suffix in WORKBOOK_SUFFIXES:
        return TableSource(path, path, options)
    if suffix in GRAPH_FORMAT_BY_SUFFIX:
        return TableSource(None, path, options)

    from s3gcl_plugin.tables.sources.array_files import open_arrays  # these two import torch
    from s3gcl_plugin.tables.sources.array_source import ArraySource

    return ArraySource(str(path), open_arrays(path), options)


def list_graph_files(path: Path) -> list[Path]:
    """Return the files that :func:`open_graph` reads, including those in a Parquet directory."""
    inputs = [_find_table(path, "nodes"), _find_table(path, "edges")] if path.is_dir() else [path]
    paths = []
    for input_path in filter(None, inputs):
        paths += [input_path, *input_path.rglob("*")]
    return sorted(filter(Path.is_file, paths))


def _find_table(directory: Path, stem: str) -> Path | None:
    names = [(stem, suffix) for suffix in _TABLE_SUFFIXES]
    matches = sorted(path for path in directory.iterdir() if split_file_name(path) in names)
    if len(matches) > 1:
        raise InputError(f"{directory} has both {matches[0].name} and {matches[1].name}. Keep one.")
    return matches[0] if matches else None
