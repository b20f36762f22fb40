"""The baseline that has nothing to train."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric
from s3gcl_plugin.graph.validation import convert_layer_input
from s3gcl_plugin.losses.cross_pass import Loss
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.methods.training.options import OptimOptions
from s3gcl_plugin.options import validate_integer


class SmoothedFeatures(Method):
    r"""The untrained baseline :math:`\hat{A}^K X`, with rows of unit length.

    :math:`\hat{A}` is the normalised adjacency with self-loops, as in `"Simplifying Graph
    Convolutional Networks" <https://arxiv.org/abs/1902.07153>`_ (Wu et al., ICML 2019).

    Shapes:
        - **input:** `x` [N, in_channels], `edge_index` [2, E], and optionally `edge_weight` [E]
        - **output:** embeddings [N, in_channels]

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from s3gcl_plugin.methods import SmoothedFeatures
        >>> data = Data(x=torch.randn(50, 16), edge_index=torch.randint(50, (2, 200)))
        >>> model = SmoothedFeatures(16, steps=2)
        >>> model(data.x, data.edge_index).shape
        torch.Size([50, 16])

    Args:
        in_channels: The number of features of a node.
        steps: K. 0 gives the raw features.
    """

    default_optim = OptimOptions(max_epoch=1)
    uses_global_generator = False

    def __init__(self, in_channels: int, steps: int = 2) -> None:
        super().__init__()
        self.parts = (in_channels,)
        self.steps = validate_integer("steps", steps, at_least=0)
        # Optimisers need at least one parameter. Checkpoints store it under this name.
        self.idle = nn.Parameter(torch.zeros(()))

    def loss(self, graph: Graph, nodes: Tensor | None = None) -> Loss:
        return Loss(0 * self.idle, {})

    def embed(self, graph: Graph) -> Tensor:
        adjacency = build_adjacency(
            graph.edge_index, graph.edge_weight, graph.num_nodes, self_loops=True
        )
        operator = normalize_symmetric(adjacency)
        x = convert_layer_input(graph.x, self.parts[0], self.idle.dtype).to_dense()
        for _ in range(self.steps):
            x = operator @ x
        return F.normalize(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.parts[0]}, steps={self.steps})"
