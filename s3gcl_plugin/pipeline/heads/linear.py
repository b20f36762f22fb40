"""The papers' prediction head: one linear layer."""

from typing import Any

from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.pipeline.heads.base import Head


class LinearHead(Head):
    """A linear layer on a :class:`Readout` of the embeddings.

    Args:
        hops: The argument of the readout.
        weight: The weights [C, the readout's width].
        bias: The bias [C].
        rank: The argument of the readout. It is 0 in model formats 1 and 2.
        neighbors: The argument of the readout.
    """

    weight: Tensor
    bias: Tensor

    def __init__(
        self, hops: int, weight: Tensor, bias: Tensor, rank: int = 0, neighbors: int = 0
    ) -> None:
        super().__init__()
        self.readout = Readout(hops, rank, neighbors)
        self.register_tensors(weight=weight, bias=bias)

    def get_config(self) -> dict[str, Any]:
        return self.readout.config

    @property
    def needs_edges(self) -> bool:
        return self.readout.needs_graph

    @property
    def out_channels(self) -> int:
        return len(self.bias)

    def get_required_inputs(self, has_edges: bool) -> set[str]:
        return {"z", "graph"} if self.needs_edges else {"z"}

    def accepts_input_widths(self, feature_width: int, embedding_width: int) -> bool:
        return self.weight.size(1) == self.readout.get_out_channels(embedding_width)

    def forward(self, node_inputs: NodeInputs, target: Target) -> Tensor:
        assert node_inputs.z is not None
        return self.readout.apply_linear(
            node_inputs.z, node_inputs.graph, self.weight, self.bias, node_inputs.is_fitted_graph
        )
