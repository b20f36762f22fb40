"""The graphs of the two papers, through PyG's and OGB's own classes."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

import torch
import torch.nn.functional as F
from torch_geometric import datasets
from torch_geometric.data import Data, Dataset
from torch_geometric.utils import degree, index_to_mask

from s3gcl_plugin.datasets.downloads import load_or_download
from s3gcl_plugin.datasets.ogb_patches import patch_ogb
from s3gcl_plugin.errors import build_unknown_name_error
from s3gcl_plugin.graph.operators import simplify_edges


def _load_arxiv(root: str) -> Data:
    with patch_ogb():
        from ogb.nodeproppred import PygNodePropPredDataset

        dataset = PygNodePropPredDataset("ogbn-arxiv", root)
        data = dataset[0]
        split_indices = dataset.get_idx_split()
    data.y = data.y.squeeze(1)
    data.train_mask = index_to_mask(split_indices["train"], data.num_nodes)
    data.val_mask = index_to_mask(split_indices["valid"], data.num_nodes)
    data.test_mask = index_to_mask(split_indices["test"], data.num_nodes)
    return data


def _load_air_usa(root: str) -> Data:
    """The features are one-hot degrees, as in the GSR paper."""
    data = datasets.Airports(root, "USA")[0]
    edge_index, _ = simplify_edges(data.edge_index, None, data.num_nodes)
    degrees = degree(edge_index[0], data.num_nodes, torch.long)
    data.x = F.one_hot(degrees).float()
    return data


def _load_attributed_graph(root: str, name: str) -> Data:
    data = datasets.AttributedGraphDataset(root, name)[0]
    data.x = data.x.to_dense()
    return data


def _build_loader(dataset_class: type[Dataset], **arguments: object) -> Callable[[str], Data]:
    return lambda root: dataset_class(root, **arguments)[0]


BENCHMARKS: dict[str, Callable[[str], Data]] = {
    "Cora": _build_loader(datasets.Planetoid, name="Cora"),
    "CiteSeer": _build_loader(datasets.Planetoid, name="CiteSeer"),
    "PubMed": _build_loader(datasets.Planetoid, name="PubMed"),
    "Cornell": _build_loader(datasets.WebKB, name="Cornell"),
    "Texas": _build_loader(datasets.WebKB, name="Texas"),
    "Wisconsin": _build_loader(datasets.WebKB, name="Wisconsin"),
    "Minesweeper": _build_loader(datasets.HeterophilousGraphDataset, name="Minesweeper"),
    "Roman-empire": _build_loader(datasets.HeterophilousGraphDataset, name="Roman-empire"),
    "Tolokers": _build_loader(datasets.HeterophilousGraphDataset, name="Tolokers"),
    "Actor": _build_loader(datasets.Actor),
    "AmazonComputers": _build_loader(datasets.Amazon, name="Computers"),
    "AmazonPhoto": _build_loader(datasets.Amazon, name="Photo"),
    "CoauthorCS": _build_loader(datasets.Coauthor, name="CS"),
    "WikiCS": _build_loader(datasets.WikiCS, is_undirected=True),
    "ogbn-arxiv": _load_arxiv,
    "AirUSA": _load_air_usa,
    "BlogCatalog": partial(_load_attributed_graph, name="BlogCatalog"),
    "Flickr": partial(_load_attributed_graph, name="Flickr"),
}
"""For each name, the function that loads the graph from its directory."""


def load_benchmark(name: str, root: str | PathLike[str]) -> Data:
    """Load a graph of the `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_ or
    `GSR <https://arxiv.org/abs/2211.06545>`_ paper, and download it if it is missing.

    A download is atomic: one that fails or is truncated leaves no file.

    Args:
        name: One of `Actor`, `AirUSA`, `AmazonComputers`, `AmazonPhoto`, `BlogCatalog`,
            `CiteSeer`, `CoauthorCS`, `Cora`, `Cornell`, `Flickr`, `Minesweeper`, `PubMed`,
            `Roman-empire`, `Texas`, `Tolokers`, `WikiCS`, `Wisconsin` and `ogbn-arxiv`. The last
            needs the `ogb` package.
        root: The directory of all data sets. This one is stored in `root/name`.

    Returns:
        The graph, with dense `x` [N, F], `edge_index` [2, E] and `y` [N]. The edges and any masks
        are as published: edges may be directed, and a mask is [N] or [N, splits].

    Raises:
        InputError: `name` is unknown, the download fails, or a file is damaged.

    Example:
        >>> from s3gcl_plugin.datasets import load_benchmark
        >>> data = load_benchmark("Cora", "datasets")  # doctest: +SKIP
        >>> data.num_nodes  # doctest: +SKIP
        2708
        >>> load_benchmark("cora", "datasets")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        s3gcl_plugin.errors.InputError: Unknown data set 'cora'. Did you mean 'Cora'? ...
    """
    if name not in BENCHMARKS:
        raise build_unknown_name_error("data set", name, BENCHMARKS)
    load_graph = BENCHMARKS[name]
    directory = Path(root, name).expanduser()
    return load_or_download(name, directory, lambda path: load_graph(str(path)))
