"""GSR as `dataset.transform gsr`, and the GCN that it can fine-tune."""

import logging
from dataclasses import replace
from pathlib import Path

from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.components.gcn import GCNNetwork, GCNOptions
from s3gcl_plugin.graphgym.host.plugins import STOCK_ORIGIN, load_plugins
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import REGISTRIES, Registry
from s3gcl_plugin.methods.gsr import GSR, GSROptions

logger = logging.getLogger(__name__)

VIEWS = REGISTRIES.setdefault("gsr_view", {})
"""The views that plugins have registered."""


def register_components(registry: Registry) -> None:
    """Register the transform and the network."""
    registry.options(GSROptions)
    registry.options(GCNOptions)
    registry.add("transform", "gsr", build_transform)
    registry.add("network", "gcn", GCNNetwork)


def build_transform() -> GSR:
    """Build GSR from the config, with the views that plugins have registered as `gsr_view`."""
    options = read_options(GSROptions)
    if options.finetune:
        _check_finetuning_config(options)
    if options.added_weight != 1 and cfg.model.type == "gnn" and _has_stock_layer():
        logger.warning(
            "gsr.added_weight has no effect, as gnn.layer_type %s ignores edge weights.",
            cfg.gnn.layer_type,
        )
    if not options.cache_dir:
        options = replace(options, cache_dir=str(Path(cfg.dataset.dir, "gsr_cache")))
    return GSR(options, VIEWS, cfg.get("device"))


def _has_stock_layer() -> bool:
    return load_plugins().origins.get(("layer", cfg.gnn.layer_type)) == STOCK_ORIGIN


def _check_finetuning_config(options: GSROptions) -> None:
    """Reject a network that cannot load the encoder's weights, before the pre-training starts."""
    mismatches = []
    if cfg.model.type != "gcn":
        mismatches.append(f"model.type gcn, not {cfg.model.type}")
    if cfg.gnn.dim_inner != options.dim:
        mismatches.append(f"gnn.dim_inner {options.dim}, not {cfg.gnn.dim_inner}")
    if cfg.gnn.layers_mp < 2:
        mismatches.append(f"gnn.layers_mp of at least 2, not {cfg.gnn.layers_mp}")
    if mismatches:
        raise InputError(
            f"gsr.finetune initialises a GCN's hidden layer from an encoder of gsr.dim "
            f"{options.dim}, so it needs {', and '.join(mismatches)}. Set gsr.finetune False to "
            "train this network on the refined graph from a random initialisation."
        )
