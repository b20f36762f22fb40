"""A hash of the data set, which detects that stored results belong to other data."""

import hashlib
from pathlib import Path

import torch
from torch import Tensor
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.splits import MASKS, SPLITS
from s3gcl_plugin.graphgym.data.sources import Source
from s3gcl_plugin.tables.sources.paths import list_graph_files
from s3gcl_plugin.tensors.hashing import compute_digest

# Only these are hashed. Derived values, such as eigenvectors, may differ from load to load.
_GRAPH_KEYS = ("x", "y", "edge_index", "edge_weight", "edge_attr", "edge_label", "pos")
_SPLIT_KEYS = tuple(
    f"{split}_{key}" for split in SPLITS for key in ("graph_index", "edge_index", "edge_label")
)
_HASHED_KEYS = _GRAPH_KEYS + MASKS + _SPLIT_KEYS


def compute_fingerprint(source: Source) -> str:
    """Return a hash of the configured data set, which was loaded as `source`."""
    path = Path(cfg.dataset.dir, cfg.dataset.name).expanduser()
    if cfg.dataset.format == "Files" and path.exists():
        # The files are hashed, as the rounding of encoded features may differ between machines.
        return compute_digest(*map(_hash_file, list_graph_files(path)))
    if isinstance(source, InMemoryDataset):
        return compute_digest(list(source.indices()), _hash_graph(source._data))
    graphs = [source] if isinstance(source, Data) else source
    return compute_digest(*map(_hash_graph, graphs))


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_graph(graph: Data) -> str:
    values = [store.get(key) for store in graph.stores for key in _HASHED_KEYS]
    return compute_digest(*map(_hash_if_sparse, values))


def _hash_if_sparse(value: object) -> object:
    """Replace a sparse tensor, which may be too large to make dense, by a hash of its entries."""
    if isinstance(value, Tensor) and value.layout != torch.strided:
        entries = value.to_sparse_coo().coalesce()
        return compute_digest(value.shape, entries.indices(), entries.values())
    return value
