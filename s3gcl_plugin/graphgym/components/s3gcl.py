"""S3GCL as a GraphGym network, and its encoder and losses as components of their own."""

import logging
from copy import copy, deepcopy
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.positives import structural_positives
from s3gcl_plugin.graphgym.components.layers import build_filter_factory
from s3gcl_plugin.graphgym.components.probe import Probe, to_graph
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import Registry, get_component
from s3gcl_plugin.losses.cross_pass import Loss, Positives, Views
from s3gcl_plugin.methods.s3gcl import S3GCL, S3GCLOptions
from s3gcl_plugin.methods.s3gcl.components import LOSSES, build_loss
from s3gcl_plugin.methods.s3gcl.inputs import derive_inputs
from s3gcl_plugin.methods.s3gcl.method import build_encoder
from s3gcl_plugin.pipeline.serving.model import Model

logger = logging.getLogger(__name__)

derive_inputs_cached = lru_cache(maxsize=1)(derive_inputs)
"""Tensors hash by identity, so runs share the cache only if they share the same tensors."""


def register_components(registry: Registry) -> None:
    """Register the network, the MLP encoder and the cross-pass losses."""
    registry.options(S3GCLOptions)
    registry.add("network", "s3gcl", S3GCLNetwork)
    registry.add("node_encoder", "s3gcl_mlp", MLPNodeEncoder)
    for name in LOSSES:
        registry.add("loss", name, partial(_compute_cross_pass_loss, name))


class S3GCLNetwork(SelfSupervised):
    """`model.type s3gcl`, with the filters and the loss that the config names."""

    method: S3GCL

    def __init__(self, dim_in: int, dim_out: int) -> None:
        options = read_options(S3GCLOptions).resolve_sizes(dim_in)
        low_filter = build_filter_factory(options.low_filter)
        high_filter = build_filter_factory(options.high_filter)
        method = S3GCL(dim_in, options, low_filter, high_filter, _resolve_plugin_loss(options))
        super().__init__(method, dim_out)

    def _prepare_method(self) -> None:
        self.method.prepare(self.graph, derive_inputs_cached)

    def export(self, original_graph: Data) -> Model:
        serving_data = copy(self.data)
        serving_data.edge_index = original_graph.edge_index
        serving_data.edge_weight = original_graph.edge_weight
        encoder = deepcopy(self.method.encoder)
        readout = self.method.build_readout(self.data.num_nodes)
        model = Model(encoder, readout, encoding=self.data.get("encoding"))

        probe = self.probe
        if probe is not None:
            reads_edges = readout.needs_graph or probe.options.head == "blend"
            if reads_edges and cfg.dataset.transform != "none":
                logger.info("The saved model serves the original edges, so its head is refitted.")
                probe = Probe(serving_data.to(self.data.x.device), self.method, self.num_classes)
            probe.compute_outputs(self.compute_embeddings())  # fits the head
            model.head = deepcopy(probe.head)
            model.target = probe.target
        serving_graph = to_graph(serving_data, torch.device("cpu"))
        return model.record_graph(serving_graph, self.data.get("schema")).cpu()


class MLPNodeEncoder(nn.Module):
    """S3GCL's MLP as a node encoder, from the data set's features to `emb_dim`."""

    def __init__(self, emb_dim: int) -> None:
        super().__init__()
        options = replace(read_options(S3GCLOptions), out_channels=emb_dim, skip_channels=0)
        self.encoder = build_encoder(cfg.share.dim_in, options)

    def forward(self, batch: Data) -> Data:
        batch.x = self.encoder.compute_full_pass(batch.x.float())
        return batch


def _resolve_plugin_loss(options: S3GCLOptions) -> Any:
    """Return `s3gcl.loss` after a test call with views, or `None` if that loss is built in."""
    if options.loss in LOSSES:
        return None
    loss = get_component("loss", options.loss)
    assert options.out_channels is not None  # `resolve_sizes` has set it
    views = Views(*torch.ones(3, 2, options.out_channels))
    empty_edge_index = torch.empty(2, 0, dtype=torch.long)
    positives = structural_positives(empty_edge_index, None, num_nodes=2)
    if loss(views, Positives(positives, positives)) is None:
        raise InputError(f"s3gcl.loss must take views and positives, and {options.loss} does not.")
    return loss


def _compute_cross_pass_loss(name: str, pred: Any, true: Any) -> Loss | None:
    """`pred` is :class:`Views` and `true` is :class:`Positives`. Other arguments give `None`."""
    if not isinstance(pred, Views):
        return None
    loss = build_loss(name, read_options(S3GCLOptions))
    return loss(pred, true)
