"""Atomic downloads of data sets. PyG alone would keep a truncated file, and load it next time."""

import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from json import JSONDecodeError
from pathlib import Path
from pickle import UnpicklingError
from tarfile import TarError
from tempfile import TemporaryDirectory
from zipfile import BadZipFile

from torch_geometric.data import Data, Dataset

from s3gcl_plugin.errors import InputError

# Valid (nodes, edges), as PyG's classes count them. These are checked at every load.
_VERIFIED_SIZES = {
    "Actor": [(7_600, 30_019)],
    "AmazonComputers": [(13_752, 491_722)],
    "AmazonPhoto": [(7_650, 238_162)],
    "CiteSeer": [(3_327, 9_104)],
    "CoauthorCS": [(18_333, 163_788)],
    "Cora": [(2_708, 10_556)],
    "Cornell": [(183, 298), (183, 277)],  # Geom-GCN's copy, and that of Platonov et al.
    "Minesweeper": [(10_000, 78_804)],
    "Texas": [(183, 325)],
    "Tolokers": [(11_758, 1_038_000)],
    "Wisconsin": [(251, 515)],
}
# These are published, but not verified against the files, so only a download is checked.
# Every other graph is an archive or JSON, which fails to parse if it is truncated.
_PUBLISHED_SIZES = {"AirUSA": [(1_190, 13_599)], "PubMed": [(19_717, 88_648)]}


class _SizeMismatchError(Exception):
    """A graph's numbers of nodes and edges are not the expected ones."""


def load_or_download[T](name: str, directory: Path, load: Callable[[Path], T]) -> T:
    """Load a data set, after downloading it atomically if `directory` holds no file.

    Args:
        name: The name of the data set.
        directory: Where its files are stored.
        load: Loads the data set from a directory, and downloads the files that are missing there.

    Raises:
        InputError: The download fails, or a file is damaged.
    """
    if not has_files(directory):
        advice = f"Check the network, or copy its raw files into {directory}."
        with _convert_read_errors(f"Could not download or read {name}", advice):
            _download_dataset(name, directory, load)

    advice = f"If {directory} is damaged, delete it and try again."
    with _convert_read_errors(f"Could not read {name}", advice):
        dataset = load(directory)
        _check_size(dataset, _VERIFIED_SIZES.get(name))
    return dataset


def has_files(directory: Path) -> bool:
    """Return whether `directory` or any of its subdirectories contains a file."""
    return any(path.is_file() for path in directory.rglob("*"))


def _download_dataset(name: str, directory: Path, load: Callable[[Path], object]) -> None:
    destination = directory.resolve()  # it may be a symbolic link to another file system
    destination.parent.mkdir(parents=True, exist_ok=True)
    expected_sizes = (_VERIFIED_SIZES | _PUBLISHED_SIZES).get(name)
    with TemporaryDirectory(dir=destination.parent, prefix=".partial-") as temporary_root:
        staging_directory = Path(temporary_root, directory.name)
        _check_size(load(staging_directory), expected_sizes)
        if not has_files(destination):  # a concurrent process may have finished first
            shutil.rmtree(destination, ignore_errors=True)
            staging_directory.rename(destination)


def _check_size(dataset: Data | Dataset, expected_sizes: list[tuple[int, int]] | None) -> None:
    if expected_sizes is None:
        return
    graph = dataset if isinstance(dataset, Data) else dataset[0]
    if (graph.num_nodes, graph.num_edges) not in expected_sizes:
        expected_nodes, expected_edges = expected_sizes[0]
        raise _SizeMismatchError(
            f"it has {graph.num_nodes:,} nodes and {graph.num_edges:,} edges, "
            f"but should have {expected_nodes:,} and {expected_edges:,}"
        )


@contextmanager
def _convert_read_errors(summary: str, advice: str) -> Iterator[None]:
    """Turn an error of the network or of a file format into an :class:`InputError`."""
    try:
        yield
    except InputError:
        raise
    except _SizeMismatchError as error:
        raise InputError(f"{summary}: {error}. {advice}") from None
    except _list_read_errors() as error:
        raise InputError(f"{summary}: {type(error).__name__}: {error}. {advice}") from error
    except (IndexError, RuntimeError, ValueError) as error:
        # PyG's parsers raise these on a damaged file, but so does a bug. They keep their type.
        error.add_note(f"{summary}. {advice}")
        raise


def _list_read_errors() -> tuple[type[Exception], ...]:
    """Return the errors that only the network or a file's content causes."""
    # These imports are slow, and an `except` clause is only evaluated after an error.
    from aiohttp import ClientError  # PyG's HTTP client
    from pandas.errors import EmptyDataError, ParserError

    network_errors = (OSError, HTTPException, ClientError)
    archive_errors = (EOFError, BadZipFile, TarError, zlib.error, UnpicklingError)
    text_errors = (UnicodeDecodeError, JSONDecodeError, EmptyDataError, ParserError)
    return network_errors + archive_errors + text_errors
