"""The config keys that the `s3gcl` command and the estimators read, with their defaults."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import torch

from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.evaluation.options import ProbeOptions
from s3gcl_plugin.methods.gsr.options import GSROptions
from s3gcl_plugin.methods.s3gcl.components import FILTERS, LOSSES, require_builtin
from s3gcl_plugin.methods.s3gcl.options import S3GCLOptions
from s3gcl_plugin.methods.training.options import OPTIMIZERS, SCHEDULERS, OptimOptions
from s3gcl_plugin.options import Options, check_range
from s3gcl_plugin.pipeline.config import (
    Overrides,
    find_config_file,
    merge_config,
    parse_overrides,
    read_yaml,
)

logger = logging.getLogger(__name__)

_OPTION_DEFAULTS = {
    f"{options_class.group}.{name}": default
    for options_class in (S3GCLOptions, GSROptions, ProbeOptions, OptimOptions)
    for name, default in options_class.get_config_defaults().items()
}
_DEFAULTS: dict[str, Any] = {
    **_OPTION_DEFAULTS,
    "s3gcl.readout": "auto",  # GraphGym's default is the paper's `mlp`
    "probe.head": "blend",  # GraphGym's default is the paper's `linear`
    "seed": 0,
    "accelerator": "auto",
    "num_threads": None,
    "dataset.transform": "none",
    "model.type": "gnn",
}
_ACCELERATORS = ("auto", "cpu", "cuda", "gpu")
_BUILTIN_COMPONENTS: dict[str, Collection[str]] = {
    "s3gcl.low_filter": FILTERS,
    "s3gcl.high_filter": FILTERS,
    "s3gcl.loss": LOSSES,
    "optim.optimizer": OPTIMIZERS,
    "optim.scheduler": SCHEDULERS,
    "dataset.transform": ("none", "gsr"),
}
_CLOSED_GROUPS = ("s3gcl", "gsr", "probe")  # every key of these has a default here
_REJECTED_OVERRIDES = ("files.", "dataset.format", "dataset.name", "out_dir", "probe.cold_start")
# The groups and top-level keys of GraphGym and of this package's other components.
_GRAPHGYM_GROUPS = (
    *("dataset", "train", "val", "model", "gnn", "bn", "mem", "share"),
    *("csbm", "perturb", "clustering", "gcn", "bgrl", "cca_ssg", "dgi", "ggd", "grace", "graphmae"),
    *("print", "devices", "cfg_dest", "custom_metrics", "round", "num_workers", "metric_best"),
    *("metric_agg", "tensorboard_each_run", "tensorboard_agg", "view_emb", "gpu_mem", "benchmark"),
)
_MIN_TYPO_SIMILARITY = 0.85


@dataclass(frozen=True)
class Settings:
    """The values of a config that apply outside GraphGym.

    Attributes:
        s3gcl: The `s3gcl.*` keys.
        gsr: The `gsr.*` keys.
        probe: The `probe.*` keys.
        optim: The `optim.*` keys.
        seed: The seed of training.
        device: The device that `accelerator` selects.
        num_threads: The number of torch's threads, or `None` to leave it unchanged.
        transform: `dataset.transform`, which is `none` or `gsr`.
        model_type: `model.type`, unchecked.
    """

    s3gcl: S3GCLOptions
    gsr: GSROptions
    probe: ProbeOptions
    optim: OptimOptions
    seed: int
    device: torch.device
    num_threads: int | None
    transform: str
    model_type: str


def read_settings(config: str | Path, overrides: Overrides = ()) -> Settings:
    """Return the validated settings of a config file, or a bundled one, with `overrides` on top.

    The file may also hold keys that only GraphGym or another plugin reads. In `overrides`, such a
    key causes a warning or an error.
    """
    file_settings = read_yaml(find_config_file(config))
    for key, _ in parse_overrides(overrides):
        _check_override_key(key)
    values = merge_config(_DEFAULTS, file_settings, overrides, lambda key, _: not _is_typo(key))
    _check_values(values)
    return Settings(
        s3gcl=_build_options(S3GCLOptions, values),
        gsr=_build_options(GSROptions, values),
        probe=_build_options(ProbeOptions, values),
        optim=_build_options(OptimOptions, values),
        seed=values["seed"],
        device=_select_device(values["accelerator"]),
        num_threads=values["num_threads"],
        transform=values["dataset.transform"],
        model_type=values["model.type"],
    )


def _check_override_key(key: str) -> None:
    if key.startswith(_REJECTED_OVERRIDES):
        raise InputError(
            f"{key} is for the graphgym command. Here, flags set the input and the output, and "
            "`fit` always scores cold-start nodes."
        )
    if key in _DEFAULTS:
        return
    group = key.partition(".")[0]
    if group not in _GRAPHGYM_GROUPS or _is_typo(key):
        raise build_unknown_name_error("key", key, _DEFAULTS)
    logger.warning("%s has no effect here. Only the graphgym command reads such keys.", key)


def _is_typo(key: str) -> bool:
    """Return whether an unknown `key` is a misspelling, as opposed to GraphGym's or a plugin's."""
    group = key.partition(".")[0]
    if group in _CLOSED_GROUPS:
        return True
    known_keys = list(_DEFAULTS)
    if group in _GRAPHGYM_GROUPS:
        known_keys = [known_key for known_key in known_keys if known_key.startswith(f"{group}.")]
    return bool(get_close_matches(key, known_keys, cutoff=_MIN_TYPO_SIMILARITY))


def _check_values(values: Mapping[str, Any]) -> None:
    for key, builtin_names in _BUILTIN_COMPONENTS.items():
        require_builtin(key, values[key], builtin_names)
    if values["accelerator"] not in _ACCELERATORS:
        raise build_unknown_name_error("accelerator", values["accelerator"], _ACCELERATORS)
    check_range("seed", values["seed"], at_least=0, below=2**31)
    num_threads = values["num_threads"]
    if num_threads is not None and (type(num_threads) is not int or num_threads < 1):
        raise InputError(f"num_threads must be an integer of at least 1, but is {num_threads!r}.")


def _build_options[T: Options](options_class: type[T], values: Mapping[str, Any]) -> T:
    names = [field.name for field in fields(options_class)]
    return options_class(**{name: values[f"{options_class.group}.{name}"] for name in names})


def _select_device(accelerator: str) -> torch.device:
    if accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if accelerator in ("cuda", "gpu"):
        raise InputError(f"accelerator is {accelerator}, but torch finds no GPU. Use auto.")
    return torch.device("cpu")
