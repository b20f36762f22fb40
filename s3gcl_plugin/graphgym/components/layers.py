"""The spectral filters as GraphGym layers."""

from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.models.layer import LayerConfig

from s3gcl_plugin.graphgym.registry import Registry, get_component
from s3gcl_plugin.methods.s3gcl.components import FILTERS
from s3gcl_plugin.methods.s3gcl.views import FilterFactory
from s3gcl_plugin.nn.chebyshev_filter import ChebyshevFilter
from s3gcl_plugin.tensors.linear import Linear


def register_components(registry: Registry) -> None:
    """Register `cheb_low` and `cheb_high`, each also with `_free`, `_linear` and `_fixed`."""
    for name, make_filter in FILTERS.items():
        registry.add("layer", name, partial(FilterLayer, make_filter))


class FilterLayer(nn.Module):
    """g(L) X W + b, with a filter of degree `s3gcl.order`.

    It applies the :class:`ChebyshevFilter` of S3GCL's views, which symmetrises the edges and has
    four parameterisations. `CosineChebConv` is the cosine one with PyG's directed messages.

    Args:
        make_filter: Builds the filter from its degree.
        layer_config: GraphGym's description of the layer.
    """

    def __init__(self, make_filter: Callable[[int], ChebyshevFilter], layer_config: LayerConfig):
        super().__init__()
        self.filter = make_filter(cfg.s3gcl.order)
        self.linear = Linear(layer_config.dim_in, layer_config.dim_out, layer_config.has_bias)

    def forward(self, batch: Data) -> Data:
        x = batch.x @ self.linear.weight.T
        x = self.filter(x, batch.edge_index, batch.edge_weight)
        batch.x = x if self.linear.bias is None else x + self.linear.bias
        return batch


def build_filter_factory(name: str) -> FilterFactory | None:
    """Return a factory of filters from the registered layer `name`, or `None` if it is built in."""
    if name in FILTERS:
        return None
    get_component("layer", name)  # raises if there is none

    def make_filter(channels: int) -> nn.Module:
        adapter = build_registered_layer(name, channels, channels)
        return adapter.layer.filter if isinstance(adapter.layer, FilterLayer) else adapter

    return make_filter


def build_registered_layer(name: str, dim_in: int, dim_out: int) -> _LayerAdapter:
    """Return one registered layer `name`, as a module of `(x, edge_index, edge_weight)`."""
    config = LayerConfig(dim_in=dim_in, dim_out=dim_out, dim_inner=dim_out, num_layers=1)
    return _LayerAdapter(get_component("layer", name)(config))


class _LayerAdapter(nn.Module):
    """Gives a GraphGym layer, which maps a batch to a batch, the signature of a filter."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None) -> Tensor:
        batch = Data(x=x, edge_index=edge_index, edge_weight=edge_weight)
        return self.layer(batch).x
