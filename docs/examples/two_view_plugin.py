"""A plugin that builds its own network from the registered encoder, filters and loss."""

from dataclasses import dataclass

from torch import nn
from torch_geometric.data import Data
from torch_geometric.graphgym import register
from torch_geometric.graphgym.models.layer import LayerConfig

from s3gcl_plugin.graph.positives import semantic_positives, structural_positives
from s3gcl_plugin.graphgym import hookimpl
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.losses.cross_pass import Positives, Views
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.options import Options, option


@dataclass(frozen=True)
class TwoViewOptions(Options):
    """Becomes the config group `two_view`."""

    group = "two_view"

    width: int = option(32, "Width of an embedding.", at_least=1)


class TwoView(Method):
    """An MLP, contrasted with one low-pass and one high-pass layer."""

    def __init__(self, dim_in, width):
        super().__init__()
        self.parts = (width,)
        self.encoder = register.node_encoder_dict["s3gcl_mlp"](width)
        shape = LayerConfig(dim_in=dim_in, dim_out=width)
        self.filters = nn.ModuleList(
            register.layer_dict[name](shape) for name in ("cheb_low", "cheb_high")
        )

    def prepare(self, graph):
        self.positives = Positives(
            structural_positives(graph.edge_index, None, graph.num_nodes),
            semantic_positives(graph.x, k=5),
        )

    def loss(self, graph, nodes=None):
        filtered = [layer(Data(graph.x, graph.edge_index)).x for layer in self.filters]
        views = Views(self.embed(graph), *filtered)
        return register.loss_dict["cross_pass"](views, self.positives)

    def embed(self, graph):
        return self.encoder(Data(graph.x)).x


def two_view_network(dim_in, dim_out):
    """GraphGym builds a network from these two numbers."""
    return SelfSupervised(TwoView(dim_in, read_options(TwoViewOptions).width), dim_out)


@hookimpl
def graphgym_register(registry):
    """The host calls this once."""
    registry.options(TwoViewOptions)
    registry.add("network", "two_view", two_view_network)
