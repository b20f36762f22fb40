"""Reading a config file and its overrides into GraphGym's global config."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import joblib
import torch
import yaml
from torch_geometric.graphgym.config import assert_cfg, cfg, set_cfg
from yacs.config import CfgNode

from s3gcl_plugin.graphgym.host import deepsnap
from s3gcl_plugin.graphgym.host.checks import check_config
from s3gcl_plugin.graphgym.host.migrations import migrate_file_settings, migrate_settings
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.registry import REGISTRIES
from s3gcl_plugin.pipeline.config import (
    Overrides,
    find_config_file,
    flatten_config,
    is_bundled,
    merge_config,
    parse_overrides,
    read_yaml,
)

# Unlike torch, joblib reads a container's CPU quota.
_DEFAULT_NUM_THREADS = min(torch.get_num_threads(), joblib.cpu_count())
_DERIVED_KEYS = ("run_dir", "params")  # stock GraphGym dumps these, though it can't read them back


def load_config(config: str | Path, overrides: Overrides = ()) -> Path:
    """Reset the global config, apply a file and then `overrides`, and validate the result.

    A bundled config ignores the changes that other plugins make to the defaults. If the chosen
    network has an attribute `config_defaults`, those settings come before the file's.

    Returns:
        The file that `config` names.
    """
    path = find_config_file(config)
    reset_config()
    if is_bundled(path):
        apply_settings(flatten_config(build_builtin_defaults()))
    file_settings = dict(flatten_config(read_yaml(path)))
    override_settings = dict(parse_overrides(overrides))
    model_type = str((file_settings | override_settings).get("model.type", cfg.model.type))
    network = REGISTRIES["network"].get(model_type)
    apply_settings(flatten_config(getattr(network, "config_defaults", {})))
    apply_settings(
        migrate_file_settings(file_settings, model_type).items(),
        migrate_settings(override_settings, model_type),
    )
    check_config()
    if cfg.s3gcl.readout == "auto":  # a run has edges, and its saved config records the choice
        cfg.s3gcl.readout = "graph"
    cfg.gnn.layers_post_mp = max(cfg.gnn.layers_post_mp, 1)  # as `assert_cfg` does, with no warning
    assert_cfg(cfg)
    return path


def reset_config() -> None:
    """Set the global config to the defaults of GraphGym and of every plugin."""
    load_plugins()
    cfg.clear()
    set_cfg(cfg)
    cfg.num_threads = _DEFAULT_NUM_THREADS


def apply_settings(settings: Iterable[tuple[str, Any]], overrides: Overrides = ()) -> None:
    """Merge `settings`, which have dotted keys, and then `overrides` into the global config."""
    defaults = dict(flatten_config(cfg))
    file_settings = _join_transform_names(settings)
    overrides = _join_transform_names(parse_overrides(overrides))
    values = merge_config(defaults, file_settings, overrides, _is_extra_key_allowed)
    for key, value in values.items():
        if key in defaults or key not in _DERIVED_KEYS:
            name = key.rpartition(".")[2]
            _find_parent_node(key)[name] = value


def dump_config() -> dict[str, Any]:
    """Return the global config as plain data, which :func:`load_config` can read back as YAML."""
    settings = yaml.safe_load(cfg.dump())
    return {key: value for key, value in settings.items() if key not in (*_DERIVED_KEYS, "device")}


@contextmanager
def preserve_config() -> Iterator[None]:
    """Restore the global config when the block ends.

    The copy is shallow, so call :func:`reset_config` in the block before editing a group.
    """
    saved_config = dict(cfg)
    try:
        yield
    finally:
        cfg.clear()
        cfg.update(saved_config)


def _join_transform_names(settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Convert a list in `dataset.transform` to comma-separated names, as yacs needs a string."""
    values = dict(settings)
    transform = values.get("dataset.transform")
    if isinstance(transform, str | list | tuple):
        items = str(transform).strip("[](,)").split(",")
        values["dataset.transform"] = ",".join(item.strip(" '\"") for item in items) or "none"
    return values


def _is_extra_key_allowed(key: str, value: Any) -> bool:
    if key in _DERIVED_KEYS or _find_parent_node(key).is_new_allowed():
        return True
    deepsnap.reject_legacy_setting(key, value)
    return False


def _find_parent_node(key: str) -> CfgNode:
    """Return the group of the global config that holds `key`, or an empty node if there is none."""
    node = cfg
    for group in key.split(".")[:-1]:
        node = node.get(group)
        if not isinstance(node, CfgNode):
            return CfgNode()
    return node


def build_builtin_defaults() -> CfgNode:
    """Return the defaults as they are with no other plugin installed."""
    config_registry = REGISTRIES["config"]
    saved_registry = dict(config_registry)
    defaults = CfgNode()
    try:  # `set_cfg` calls every function in the registry
        for name in saved_registry:
            if load_plugins().is_third_party("config", name):
                del config_registry[name]
        set_cfg(defaults)
    finally:
        config_registry.clear()
        config_registry.update(saved_registry)
    defaults.num_threads = _DEFAULT_NUM_THREADS
    return defaults
