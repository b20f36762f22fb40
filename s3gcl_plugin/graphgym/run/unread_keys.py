"""Finding the keys that a user has set, and that a run of the global config would never read.

Two traces look for the reads, and each stops when every key has been read. The first builds the
components without data, and settles nearly every valid key. The second takes a step on each split.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import torch
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.options import ProbeOptions
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.data.graphs import build_transform, list_transform_names
from s3gcl_plugin.graphgym.host.config import build_builtin_defaults
from s3gcl_plugin.graphgym.host.key_reads import trace_key_reads
from s3gcl_plugin.graphgym.host.migrations import migrate_key
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.host.process_state import PACKAGE_LOGGER, preserve_process_state
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import REGISTRIES
from s3gcl_plugin.graphgym.run.module import build_model
from s3gcl_plugin.pipeline.config import flatten_config

if TYPE_CHECKING:
    from s3gcl_plugin.graphgym.run.experiment import _PreparedRun

# The runner reads the built-in keys of these groups, and those of no group, at any time.
_RUNNER_GROUPS = ("", "dataset", "mem", "model", "optim", "output", "share", "train", "val")
_NETWORK_KEY_PREFIXES = (
    "dataset.edge_dim",
    "dataset.edge_encoder",
    "dataset.node_encoder",
    "model.edge_decoding",
    "model.graph_pooling",
)

type RunFactory = Callable[[], _PreparedRun]


def check_keys_are_read(keys: Iterable[str], prepare_run: RunFactory) -> None:
    """Raise :class:`InputError` if a run of the global config never reads one of `keys`."""
    unread_keys = find_unread_at_construction(keys)
    unread_keys = find_unread_in_steps(unread_keys, prepare_run)
    if unread_keys:
        raise build_unread_keys_error(unread_keys, [cfg.model.type])


def build_unread_keys_error(keys: Iterable[str], model_types: Iterable[str]) -> InputError:
    """Return the error for `keys` that no run of the networks `model_types` reads."""
    return InputError(
        f"Setting {', '.join(sorted(keys))} has no effect: a run of model.type "
        f"{' or '.join(sorted(model_types))} with this config never reads it. Remove it, or "
        "choose the network, layer, transform or format that it belongs to."
    )


def find_unread_at_construction(keys: Iterable[str]) -> set[str]:
    """Return those of `keys` that are checked, and that no constructor of a component reads."""
    current_names = {key: migrate_key(key, cfg.model.type) for key in _select_checked_keys(keys)}
    unread_keys = set(current_names.values())
    if unread_keys:
        with _trace_quietly(unread_keys), suppress(Exception):  # a network may need real data
            _build_components()
    return {key for key, name in current_names.items() if name in unread_keys}


def find_unread_in_steps(keys: Iterable[str], prepare_run: RunFactory) -> set[str]:
    """Return those of `keys` that neither `prepare_run` nor a step on each split reads."""
    unread_keys = set(keys)
    if unread_keys:
        with _trace_quietly(unread_keys):
            try:
                _take_steps(prepare_run)
            except Exception:  # the trace is inconclusive, and the real run reports any error
                return set()
    return unread_keys


def _select_checked_keys(keys: Iterable[str]) -> Iterator[str]:
    """Yield the keys of components. The runner, and untraced code, may read the others."""
    builtin_keys = dict(flatten_config(build_builtin_defaults()))
    for key in keys:
        if key in builtin_keys:
            group = key.rpartition(".")[0]
            if group not in _RUNNER_GROUPS or key.startswith(_NETWORK_KEY_PREFIXES):
                yield key
        elif not _has_untraced_plugin_code():
            yield key


def _has_untraced_plugin_code() -> bool:
    """Return whether a run may call a plugin's loop, metric, GSR view or per-run hook."""
    hooks = vars(load_plugins().manager.hook)
    run_hooks = [hook for name, hook in hooks.items() if name != "graphgym_register"]
    return bool(
        cfg.train.mode != "standard"
        or cfg.custom_metrics
        or REGISTRIES["gsr_view"]
        or any(hook.get_hookimpls() for hook in run_hooks)
    )


@contextmanager
def _trace_quietly(unread_keys: set[str]) -> Iterator[None]:
    with preserve_process_state(), trace_key_reads(unread_keys):
        PACKAGE_LOGGER.setLevel(logging.ERROR)
        yield


def _build_components() -> None:
    for name in list_transform_names():
        build_transform(name)
    cfg.share.dim_in = 2
    cfg.share.dim_out = 2
    # A plugin may cache a tensor that its constructor creates, which must then have data.
    cfg.device = "cpu" if load_plugins().has_third_party_components() else "meta"
    with torch.device(cfg.device):
        module = build_model()
    if isinstance(module.model, SelfSupervised):
        read_options(ProbeOptions)  # the probe is built with the data


def _take_steps(prepare_run: RunFactory) -> None:
    # A built-in transform has read its keys when it was built, and may train for long.
    is_third_party = load_plugins().is_third_party
    names = [name for name in list_transform_names() if is_third_party("transform", name)]
    cfg.dataset.transform = ",".join(names) or "none"
    cfg.devices = 1
    cfg.num_workers = 0  # the reads of another process are not traced

    run = prepare_run()
    run.module.create_optimizer_and_scheduler()
    train_loader, *evaluation_loaders = run.loaders
    run.module.training_step(next(iter(train_loader)).to(cfg.device))["loss"].backward()
    run.module.eval()
    with torch.no_grad():
        for loader in evaluation_loaders:
            run.module.test_step(next(iter(loader)).to(cfg.device))
