"""Config validation, which stops a run on a bad value before it loads or writes anything."""

import re
from pathlib import Path

import torch
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.imports import pl

from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.graphgym.host import deepsnap
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import (
    OPTION_CLASSES,
    REGISTRIES,
    get_component,
    get_component_names,
)
from s3gcl_plugin.options import check_range
from s3gcl_plugin.pipeline.config import check_split_ratios, flatten_config

STOCK_LOSSES = ("cross_entropy", "mse")
"""The losses that GraphGym implements without a registry."""
STOCK_TASK_TYPES = ("classification", "classification_binary", "classification_multi", "regression")
"""The values of `dataset.task_type` that stock GraphGym can score."""

_MIN_LIGHTNING_VERSION = (2, 6)
_RANGES: dict[str, dict[str, float]] = {
    "devices": {"at_least": 1},
    "num_threads": {"at_least": 1},
    "num_workers": {"at_least": 0},
    "round": {"at_least": 0},
    "seed": {"at_least": 0, "below": 2**31},
    "dataset.edge_message_ratio": {"above": 0, "at_most": 1},
    "dataset.edge_negative_sampling_ratio": {"above": 0},
    "gnn.dim_inner": {"at_least": 1},
    "gnn.dropout": {"at_least": 0, "below": 1},
    "gnn.layers_mp": {"at_least": 0},
    "gnn.layers_pre_mp": {"at_least": 0},
    "model.thresh": {"at_least": 0, "at_most": 1},
    "optim.base_lr": {"above": 0},
    "optim.max_epoch": {"at_least": 1},
    "optim.momentum": {"at_least": 0},
    "optim.weight_decay": {"at_least": 0},
    "train.batch_size": {"at_least": 1},
    "train.ckpt_period": {"at_least": 1},
    "train.eval_period": {"at_least": 1},
}
_CHOICES = {
    "accelerator": ("auto", "cpu", "cuda", "gpu"),
    "print": ("both", "file", "stdout"),
    "metric_agg": ("argmax", "argmin"),
    "dataset.split_mode": ("random", "standard"),
    "dataset.task": ("node", "edge", "graph", "link_pred"),
    "dataset.task_type": (*STOCK_TASK_TYPES, "classification_multilabel"),
    "dataset.edge_train_mode": ("all", "disjoint"),
    "model.size_average": ("mean", "sum"),
    "gnn.agg": ("add", "sum", "mean", "max", "min"),
}
# For each key, its component kind and the names that GraphGym accepts without a registry.
_COMPONENT_KEYS = {
    "model.type": ("network", ()),
    "model.loss_fun": ("loss", STOCK_LOSSES),
    "model.graph_pooling": ("pooling", ()),
    "gnn.layer_type": ("layer", ()),
    "gnn.stage_type": ("stage", ()),
    "gnn.head": ("head", ("default",)),
    "gnn.act": ("act", ()),
    "optim.optimizer": ("optimizer", ()),
    "optim.scheduler": ("scheduler", ()),
    "dataset.transform": ("transform", ("none",)),
    "dataset.node_encoder_name": ("node_encoder", ()),
    "dataset.edge_encoder_name": ("edge_encoder", ()),
    "train.mode": ("train", ("standard",)),
}


def check_config() -> None:
    """Raise :class:`InputError` for the first invalid value in the global config."""
    _check_lightning_version()
    _check_values()
    for name in cfg.custom_metrics:
        get_component("metric", name)
    if cfg.model.loss_fun.startswith("cross_pass"):
        raise InputError(f"{cfg.model.loss_fun} scores views, not labels: give it as s3gcl.loss.")
    check_split_ratios(cfg.dataset.split, needs_test=False)
    _check_devices()
    if Path(cfg.cfg_dest).name != cfg.cfg_dest:
        raise InputError(f"cfg_dest must be a file name with no directory, but is {cfg.cfg_dest}.")
    for options in OPTION_CLASSES:
        if options.group in REGISTRIES["config"]:  # a plugin that failed to load has no group
            read_options(options)


def _check_values() -> None:
    """Check the range of each numeric key, and the value of each key that selects by name."""
    values = dict(flatten_config(cfg))
    for key, bounds in _RANGES.items():
        check_range(key, values[key], **bounds)

    choices: dict[str, tuple[str, ...]] = dict(_CHOICES)
    for key, (kind, stock_names) in _COMPONENT_KEYS.items():
        choices[key] = (*get_component_names(kind), *stock_names)
    for key, valid_names in choices.items():
        names = values[key].split(",") if key == "dataset.transform" else [values[key]]
        for name in names:
            if name not in valid_names and _is_validated(key):
                deepsnap.reject_legacy_setting(key, name)
                raise build_unknown_name_error(key, name, valid_names)


def _is_validated(key: str) -> bool:
    """Return `False` if `key` is unused, or if a third-party component may interpret it."""
    plugins = load_plugins()
    if key == "dataset.node_encoder_name":
        return cfg.dataset.node_encoder
    if key == "dataset.edge_encoder_name":
        return cfg.dataset.edge_encoder
    if key.startswith("gnn.") or key == "model.graph_pooling":
        return not plugins.is_third_party("network", cfg.model.type)
    if key == "model.loss_fun":  # one registered function may implement several loss names
        return not any(plugins.is_third_party("loss", name) for name in REGISTRIES["loss"])
    if key == "dataset.split_mode":
        return cfg.dataset.format in REGISTRIES["format"]
    if key == "dataset.task_type":
        return cfg.train.mode == "standard"
    return True


def _check_devices() -> None:
    if cfg.accelerator in ("cuda", "gpu") and not torch.cuda.is_available():
        raise InputError(f"accelerator is {cfg.accelerator}, but torch finds no GPU. Use auto.")
    process_count = max(cfg.devices, Ranks.from_environment().world_size)
    if cfg.train.mode != "standard" and process_count > 1:
        raise InputError(f"train.mode {cfg.train.mode} is a custom loop, and runs on one device.")


def _check_lightning_version() -> None:
    """Check the version of the package that PyG imports, which may be `lightning`."""
    major, minor, *_ = re.findall(r"\d+", pl.__version__)
    if (int(major), int(minor)) >= _MIN_LIGHTNING_VERSION:
        return
    package = "lightning" if pl.__name__ == "lightning.pytorch" else "pytorch-lightning"
    min_version = ".".join(map(str, _MIN_LIGHTNING_VERSION))
    raise InputError(
        f"GraphGym imports the package {package} {pl.__version__}, but training needs "
        f"{min_version} or later: pip install '{package}>={min_version}'"
    )
