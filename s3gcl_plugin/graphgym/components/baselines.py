"""The label-free baselines as GraphGym networks, scored by the same probe as S3GCL."""

from dataclasses import asdict, dataclass, fields
from functools import partial
from typing import Any

from torch_geometric.graphgym.config import cfg
from yacs.config import CfgNode

from s3gcl_plugin.graphgym.components.layers import build_registered_layer
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import Registry, get_component
from s3gcl_plugin.methods import baselines
from s3gcl_plugin.methods.baselines.base import Baseline
from s3gcl_plugin.methods.baselines.encoder import LAYER_TYPES, EncoderOptions
from s3gcl_plugin.options import Options

_METHODS: dict[str, type[Baseline]] = {
    "bgrl": baselines.BGRL,
    "cca_ssg": baselines.CCASSG,
    "dgi": baselines.DGI,
    "ggd": baselines.GGD,
    "grace": baselines.GRACE,
    "graphmae": baselines.GraphMAE,
}


def register_components(registry: Registry) -> None:
    """Register the baselines and their options."""
    registry.add("network", "raw", partial(_build_untrained_network, 0))
    registry.add("network", "smoothed", partial(_build_untrained_network, 2))
    registry.add("config", "gnn_hidden_ratio", _add_hidden_ratio)
    for name, method_class in _METHODS.items():
        registry.add("network", name, _BaselineFactory(method_class))
        if method_class.options_class is not Options:
            registry.options(method_class.options_class)


@dataclass(frozen=True)
class _BaselineFactory:
    """Builds the network of a trained baseline, with the encoder that `gnn.*` describes."""

    method_class: type[Baseline]

    @property
    def config_defaults(self) -> dict[str, Any]:
        """The paper's design, which applies to each `gnn.*` key that a config does not set."""
        return {"gnn": asdict(self.method_class.default_encoder)}

    def __call__(self, dim_in: int, dim_out: int) -> SelfSupervised:
        options_class = self.method_class.options_class
        options = None if options_class is Options else read_options(options_class)
        method = self.method_class(dim_in, options, **_read_encoder_design())
        if isinstance(method, baselines.BGRL):
            method.steps = cfg.optim.max_epoch
        return SelfSupervised(method, dim_out)


def _read_encoder_design() -> dict[str, Any]:
    """Return the `gnn.*` keys that the encoder uses, with the registered components they name."""
    names = [spec.name for spec in fields(EncoderOptions)]
    if cfg.gnn.layer_type != "gatconv":
        names.remove("att_heads")
    design = {name: cfg.gnn[name] for name in names}
    design["act"] = get_component("act", cfg.gnn.act)
    if cfg.gnn.layer_type not in LAYER_TYPES:
        design["layer_type"] = partial(build_registered_layer, cfg.gnn.layer_type)
    return design


def _build_untrained_network(steps: int, dim_in: int, dim_out: int) -> SelfSupervised:
    return SelfSupervised(baselines.SmoothedFeatures(dim_in, steps), dim_out)


def _add_hidden_ratio(cfg: CfgNode) -> None:
    # The width of a label-free baseline's hidden layers, as a multiple of gnn.dim_inner.
    cfg.gnn.hidden_ratio = 1
