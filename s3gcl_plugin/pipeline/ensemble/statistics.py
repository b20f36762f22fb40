"""The statistics of the training graph that an ensemble saves, in order to compute its inputs."""

from typing import Any

from torch import Tensor

from s3gcl_plugin.nn.feature_scaler import FeatureScaler
from s3gcl_plugin.pipeline.heads.stored import StoredModule


class StoredScaler(StoredModule, FeatureScaler):
    """A fitted :class:`FeatureScaler`, constructed from its `state_dict`."""

    def __init__(self, **state: Tensor) -> None:
        FeatureScaler.__init__(self, len(state["scale"]))
        self.load_state_dict(state)


class TrainingStatistics(StoredModule):
    """Aggregates of the training graph. None of them identifies a node.

    Args:
        scaler: The feature scaler, or `None` if the nodes have no features.
        column_index: The indices of the tabular columns, by descending count of non-zero values.
        embedding_mean: The mean embedding [D].
        principal_axes: The leading principal axes [D, rank] of the embeddings.
        prior: The mean encoded label [C].
        label_rate: The fraction of the connected nodes that had a label.
        connected_node_count: The number of nodes with at least one edge.
        adjacency_rank: The width of the adjacency embedding, or 0 in a model that has none.
    """

    column_index: Tensor
    embedding_mean: Tensor
    principal_axes: Tensor
    prior: Tensor

    def __init__(
        self,
        *,
        scaler: StoredScaler | None,
        column_index: Tensor,
        embedding_mean: Tensor,
        principal_axes: Tensor,
        prior: Tensor,
        label_rate: float,
        connected_node_count: int,
        adjacency_rank: int = 0,
    ) -> None:
        super().__init__()
        self.scaler = scaler
        self.label_rate = label_rate
        self.connected_node_count = connected_node_count
        self.adjacency_rank = adjacency_rank
        self.register_tensors(
            column_index=column_index,
            embedding_mean=embedding_mean,
            principal_axes=principal_axes,
            prior=prior,
        )

    def get_config(self) -> dict[str, Any]:
        return {
            "scaler": self.scaler,
            "label_rate": self.label_rate,
            "connected_node_count": self.connected_node_count,
            "adjacency_rank": self.adjacency_rank,
        }
