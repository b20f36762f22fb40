"""Loading the configured data set, before any split or transform."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.loader import load_ogb, load_pyg

from s3gcl_plugin.datasets.cleaning import clean_graph
from s3gcl_plugin.datasets.downloads import load_or_download
from s3gcl_plugin.datasets.ogb_patches import patch_ogb
from s3gcl_plugin.datasets.single_graph import SingleGraphDataset, merge_graphs
from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.graphgym.host import deepsnap
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.registry import REGISTRIES

STOCK_RUNNER_LOADER = "formats_and_transforms"
"""The name of the loader that gives stock GraphGym the registered formats and transforms."""

Source = Any
"""One graph for a node task. For any other task, a PyG data set."""

_STOCK_NAMES = (
    "AmazonComputers",
    "AmazonPhoto",
    "CiteSeer",
    "CoauthorCS",
    "CoauthorPhysics",
    "Cora",
    "Karate",
    "MNIST",
    "PPI",
    "PubMed",
    "QM7b",
    "TU_<name>",
)


def load_source() -> Source:
    """Load `dataset.name` in `dataset.format`."""
    format_name = cfg.dataset.format
    if format_name in REGISTRIES["format"]:
        if cfg.dataset.task not in ("node", "link_pred"):
            raise InputError(f"The {format_name} format needs dataset.task node or link_pred.")
        load_graph = REGISTRIES["format"][format_name]
        source = clean_graph(load_graph(cfg.dataset.name, _get_dataset_root()))
    else:
        with patch_ogb() if format_name == "OGB" else nullcontext():
            source = _load_through_loaders(format_name, cfg.dataset.name)

    if cfg.dataset.task == "node":
        return source if isinstance(source, Data) else merge_graphs(source)
    return SingleGraphDataset(source) if isinstance(source, Data) else source


def get_custom_loaders() -> list[Callable[[str, str, str], Any]]:
    """Return the plugins' loaders that may handle the configured format.

    Such a loader may read the seed or any other key, and may write to the config. So its result
    is valid for one run only.
    """
    if cfg.dataset.format in REGISTRIES["format"]:
        return []
    return [loader for name, loader in REGISTRIES["loader"].items() if name != STOCK_RUNNER_LOADER]


def is_loaded_by_plugin() -> bool:
    """Return whether a plugin, which may read any config key, may load the configured data set."""
    if cfg.dataset.format in REGISTRIES["format"]:
        return load_plugins().is_third_party("format", cfg.dataset.format)
    return bool(get_custom_loaders()) or _is_plugin_dataset(cfg.dataset.name)


def get_download_directory() -> Path | None:
    """Return the directory of the configured data set, if PyG or OGB downloads it."""
    format_name = cfg.dataset.format
    name = cfg.dataset.name
    if format_name == "OGB":
        directory = _get_dataset_root() / name.replace("-", "_")
        legacy_directory = directory.with_name(f"{directory.name}_pyg")  # OGB prefers this one
        return legacy_directory if legacy_directory.exists() else directory
    is_stock_download = format_name == "PyG" and name != "Karate" and not _is_plugin_dataset(name)
    if is_stock_download or format_name == "Benchmark":
        return _get_dataset_root() / name
    return None


def _is_plugin_dataset(name: str) -> bool:
    return name in REGISTRIES["dataset"] and name not in _STOCK_NAMES


def _get_dataset_root() -> Path:
    return Path(cfg.dataset.dir).expanduser()


def _load_through_loaders(format_name: str, name: str) -> Any:
    """Try the plugins' loaders, then their data sets, then GraphGym's own."""
    root = _get_dataset_root()
    for loader in get_custom_loaders():
        dataset = loader(format_name, name, str(root))
        if dataset is not None:
            return dataset
    if format_name not in ("PyG", "OGB"):
        deepsnap.reject_legacy_setting("dataset.format", format_name)
        valid_formats = ["PyG", "OGB", *REGISTRIES["format"]]
        raise build_unknown_name_error("dataset.format", format_name, valid_formats)
    if _is_plugin_dataset(name):
        return REGISTRIES["dataset"][name](str(root / name))
    _check_stock_name(format_name, name)

    def load_dataset(directory: Path) -> Any:
        seed_everything(cfg.seed)  # OGB's link tasks sample negative pairs as they load
        if format_name == "OGB":
            return load_ogb(name.replace("_", "-"), str(directory.parent))
        return load_pyg(name, str(directory.parent))

    download_directory = get_download_directory()
    if download_directory is None:
        return load_dataset(root / name)
    return load_or_download(name, download_directory, load_dataset)


def _check_stock_name(format_name: str, name: str) -> None:
    if format_name == "OGB" and not name.startswith(("ogbn", "ogbl", "ogbg")):
        raise InputError(f"The names of OGB start with ogbn, ogbl or ogbg, and {name} does not.")
    is_pyg_name = name in _STOCK_NAMES or name.startswith(("TU_", "Amazon", "Coauthor"))
    if format_name == "PyG" and not is_pyg_name:
        raise build_unknown_name_error("data set", name, {*_STOCK_NAMES, *REGISTRIES["dataset"]})
