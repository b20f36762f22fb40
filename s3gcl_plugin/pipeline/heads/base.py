"""The interface between a model and its prediction head."""

from abc import ABC, abstractmethod

from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.heads.stored import StoredModule


class Head(StoredModule, ABC):
    """Predicts a target from node inputs. It is fitted on the embeddings of a frozen encoder."""

    @property
    @abstractmethod
    def needs_edges(self) -> bool:
        """Whether it is unable to predict from node features alone."""

    @property
    @abstractmethod
    def out_channels(self) -> int:
        """The number of outputs per node."""

    @abstractmethod
    def get_required_inputs(self, has_edges: bool) -> set[str]:
        """Return the node inputs that it reads, a subset of `x`, `z`, `graph` and `y`."""

    @abstractmethod
    def accepts_input_widths(self, feature_width: int, embedding_width: int) -> bool:
        """Return whether its weights match features and embeddings of these widths."""

    def has_label_shift(self, y: Tensor, target: Target) -> bool:
        """Return whether the labels in `y` are too unlike the training labels to be an input."""
        return False

    @abstractmethod
    def forward(self, node_inputs: NodeInputs, target: Target) -> Tensor:
        """Return the outputs [N, `out_channels`]."""
