"""The fitted stacking ensemble, as a prediction head."""

from typing import Any

from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.branch import Branch
from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs, select_rows
from s3gcl_plugin.pipeline.ensemble.label_propagation import get_global_label_mass
from s3gcl_plugin.pipeline.ensemble.statistics import TrainingStatistics
from s3gcl_plugin.pipeline.heads.base import Head

INPUT_REGIMES = ((False, False), (False, True), (True, False), (True, True))
"""The regimes of the graph branch, in order, as (has adjacency embedding, has labels)."""

_FULL_LABEL_MASS = 0.4  # the relative label mass from which a node is wholly in a labelled regime
_MAX_GRAPH_GROWTH = 1.02  # in connected nodes, relative to the training graph
_MAX_LABEL_SHIFT = 0.15  # in total variation distance, beyond the sampling error
_MIN_EXPECTED_CLASS_SIZE = 8  # from which the absence of a class is significant


class StackingEnsemble(Head):
    """Predicts connected nodes by the graph branch, and isolated nodes by the feature branch.

    The graph branch has a set of weights for each of `INPUT_REGIMES`. A node that receives little
    label mass gets a mixture of a labelled and an unlabelled regime.

    Args:
        statistics: The statistics of the training graph.
        graph_branch: The branch that reads edges, or `None` if edges are ignored.
        feature_branch: The branch that reads only features, or `None` if edges are required.
    """

    def __init__(
        self,
        statistics: TrainingStatistics,
        graph_branch: Branch | None,
        feature_branch: Branch | None,
    ) -> None:
        super().__init__()
        self.statistics = statistics
        self.graph_branch = graph_branch
        self.feature_branch = feature_branch

    def get_config(self) -> dict[str, Any]:
        return {
            "statistics": self.statistics,
            "graph_branch": self.graph_branch,
            "feature_branch": self.feature_branch,
        }

    @property
    def needs_edges(self) -> bool:
        return self.feature_branch is None

    @property
    def out_channels(self) -> int:
        return len(self.statistics.prior)

    def get_required_inputs(self, has_edges: bool) -> set[str]:
        required = set()
        if self.statistics.scaler is not None:
            required.add("x")
        if self.feature_branch is not None:
            required |= self.feature_branch.get_required_inputs()
        if self.graph_branch is not None and has_edges:
            required |= {"graph", *self.graph_branch.get_required_inputs()}
        if len(self.statistics.embedding_mean) == 0:
            required.discard("z")  # the role features read it only if there is one
        return required

    def accepts_input_widths(self, feature_width: int, embedding_width: int) -> bool:
        scaler = self.statistics.scaler
        accepts_features = scaler is None or len(scaler.scale) <= feature_width
        accepts_embeddings = len(self.statistics.embedding_mean) in (0, embedding_width)
        return accepts_features and accepts_embeddings

    def has_label_shift(self, y: Tensor, target: Target) -> bool:
        """Detect labels of only some classes, such as known frauds, which would bias every node."""
        encoded = target.encode(y[target.get_labelled_mask(y)])
        prior = self.statistics.prior
        distance = (encoded.mean(0) - prior).abs().sum() / 2
        sampling_error = (target.width / len(encoded)) ** 0.5
        is_expected = prior * len(encoded) >= _MIN_EXPECTED_CLASS_SIZE
        is_missing = is_expected & ~encoded.any(0)
        return bool(distance >= _MAX_LABEL_SHIFT + sampling_error or is_missing.any())

    def forward(
        self, node_inputs: NodeInputs, target: Target, nodes: Tensor | None = None
    ) -> Tensor:
        """Return the outputs [nodes, C] of the node indices `nodes`, or of all nodes."""
        return self.predict(LearnerInputs(node_inputs, self.statistics, target, nodes))

    def predict(self, inputs: LearnerInputs) -> Tensor:
        """Return the outputs [rows, C] of the rows of `inputs`."""
        graph = inputs.graph
        nodes = inputs.nodes
        has_edges = graph.num_edges > 0 and bool(graph.degree.any())
        if self.feature_branch is not None and (self.graph_branch is None or not has_edges):
            return self.feature_branch(inputs)

        assert self.graph_branch is not None
        degree = select_rows(graph.degree, nodes)
        outputs = self.graph_branch(inputs, regime_weights=self._compute_regime_weights(inputs))
        outputs = outputs.expand(len(degree), -1).contiguous()

        isolated_rows = (degree == 0).nonzero().flatten()
        if self.feature_branch is not None and len(isolated_rows) > 0:
            isolated_nodes = isolated_rows if nodes is None else nodes[isolated_rows]
            isolated_inputs = LearnerInputs(
                inputs.node_inputs, self.statistics, inputs.target, isolated_nodes
            )
            outputs[isolated_rows] = self.feature_branch(isolated_inputs)
        return outputs

    def _compute_regime_weights(self, inputs: LearnerInputs) -> Tensor:
        """Return each node's mixture [N, 4] of `INPUT_REGIMES`."""
        label_mass = get_global_label_mass(inputs.get_dense_matrix("propagated_labels"))
        labelled_weight = (label_mass / _FULL_LABEL_MASS).clamp(max=1)

        # In a grown graph, a node far from all labels may be in a new community, where the
        # adjacency embedding is noise. There it is read only if the nodes have no features.
        connected_count = int(inputs.graph.degree.count_nonzero())
        has_grown = connected_count > _MAX_GRAPH_GROWTH * self.statistics.connected_node_count
        has_features = self.statistics.scaler is not None
        is_fitted_graph = inputs.node_inputs.is_fitted_graph
        has_valid_positions = is_fitted_graph and not (has_grown and has_features)

        weights = labelled_weight.new_zeros(len(labelled_weight), len(INPUT_REGIMES))
        weights[:, INPUT_REGIMES.index((has_valid_positions, False))] = 1 - labelled_weight
        weights[:, INPUT_REGIMES.index((is_fitted_graph, True))] = labelled_weight
        return weights
