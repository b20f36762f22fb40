"""Reloading the graph of a finished run, and evaluating untrained networks on it."""

from pathlib import Path

import torch
from torch import Tensor
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.downloads import has_files
from s3gcl_plugin.datasets.splits import SPLITS
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.data import graphs
from s3gcl_plugin.graphgym.data.fingerprint import compute_fingerprint
from s3gcl_plugin.graphgym.data.sources import (
    get_custom_loaders,
    get_download_directory,
    load_source,
)
from s3gcl_plugin.graphgym.host.config import apply_settings, reset_config
from s3gcl_plugin.graphgym.host.process_state import preserve_process_state
from s3gcl_plugin.graphgym.registry import get_component
from s3gcl_plugin.graphgym.run.directories import has_data_changed
from s3gcl_plugin.pipeline.config import flatten_config, read_yaml


@preserve_process_state()
def reload_graph(config_path: Path, seed: int, data_directory: Path | None = None) -> Data:
    """Return the graph of a finished run, split but not transformed. It downloads nothing.

    Of the run's plugins, only one that loads the data must be loaded.

    Args:
        config_path: The experiment's saved config, which is loaded into the global config.
        seed: The seed of the run.
        data_directory: Overrides `dataset.dir`.
    """
    reset_config()
    defaults = dict(flatten_config(cfg))
    saved_settings = flatten_config(read_yaml(config_path))
    apply_settings((key, value) for key, value in saved_settings if key in defaults)
    cfg.model.loss_fun = "cross_entropy"  # the saved loss may belong to an absent plugin
    if data_directory is not None:
        cfg.dataset.dir = str(data_directory)

    download_directory = get_download_directory()
    if download_directory and not has_files(download_directory):
        raise InputError(f"The directory {download_directory} has no data set files.")
    seed_everything(cfg.seed)
    source = load_source()
    if has_data_changed(config_path.parent, compute_fingerprint(source)):
        raise InputError("The data has changed since these results were written.")

    run_index = seed - cfg.seed
    if run_index != 0 and get_custom_loaders():  # a plugin's loader may depend on the seed
        cfg.seed = seed
        seed_everything(seed)
        source = load_source()
    return graphs.split_graph(source, run_index)


@torch.no_grad()
def compute_untrained_outputs(network_name: str, graph: Data) -> dict[str, tuple[Tensor, Tensor]]:
    """Return the logits and labels of `val` and `test`, from a probe on an untrained network."""
    graphs.set_dimensions([[graph]])
    cfg.probe.head = "linear"
    network_class = get_component("network", network_name)
    network = network_class(cfg.share.dim_in, cfg.share.dim_out).eval()
    network.prepare(graph)
    return {split: network(Data(split=split)) for split in SPLITS[1 : cfg.share.num_splits]}
