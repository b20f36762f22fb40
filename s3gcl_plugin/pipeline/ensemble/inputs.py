"""The matrices that base learners read, each with one row per node."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.graph.adjacency_rows import compute_adjacency_embedding
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.propagation import (
    compute_hop_means,
    compute_neighbor_max,
    diffuse_embeddings,
)
from s3gcl_plugin.graph.roles import compute_roles
from s3gcl_plugin.graph.structure import compute_positional_encoding
from s3gcl_plugin.pipeline.ensemble.label_inputs import (
    GROUP_COUNT,
    LABEL_FUNCTIONS,
    compute_out_of_group,
)
from s3gcl_plugin.pipeline.ensemble.statistics import TrainingStatistics
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix, choose_layout, slice_columns

_EMBEDDING_HOPS = 2
_LEADING_COMPONENT_COUNT = 16
_NEIGHBORHOOD_HOPS = 3
_MAX_AGGREGATED_COLUMNS = 32


class LearnerInputs:
    """The inputs of `INPUT_SPECS` for a set of nodes. Each is computed on first use, and cached.

    Args:
        node_inputs: The graph, embeddings and labels of all nodes.
        statistics: The statistics of the training graph.
        target: The predicted column.
        nodes: The indices of the nodes that get a row, or `None` for all.
    """

    def __init__(
        self,
        node_inputs: NodeInputs,
        statistics: TrainingStatistics,
        target: Target,
        nodes: Tensor | None = None,
    ) -> None:
        self.node_inputs = node_inputs
        self.statistics = statistics
        self.target = target
        self.nodes = nodes
        self._cache: dict[str, Features] = {}
        self._all_nodes = None
        if nodes is not None:
            self._all_nodes = LearnerInputs(replace(node_inputs, y=None), statistics, target)

    @property
    def graph(self) -> Graph:
        """The graph of all nodes."""
        return self.node_inputs.graph

    def get_all_rows(self, name: str) -> Features:
        """Return the label-free input `name` for all nodes of the graph, whatever `nodes` is."""
        return (self._all_nodes or self).get_matrix(name)

    def get_matrix(self, name: str) -> Features:
        """Return the input `name`."""
        if name not in self._cache:
            spec = INPUT_SPECS[name]
            if spec.is_global and self.nodes is not None:
                self._cache[name] = self.get_all_rows(name)[self.nodes]
            else:
                self._cache[name] = spec.compute(self)
        return self._cache[name]

    def get_dense_matrix(self, name: str) -> Tensor:
        """Return the input `name` as a dense tensor."""
        return self.get_matrix(name).to_dense()

    def concatenate_matrices(self, names: Sequence[str], rows: Tensor | None = None) -> Features:
        """Return `rows` of the inputs `names`, or all rows, concatenated by column."""
        if len(names) == 1:
            return select_rows(self.get_matrix(names[0]), rows)
        return torch.cat([select_rows(self.get_dense_matrix(name), rows) for name in names], 1)

    def with_matrices(self, matrices: Mapping[str, Features]) -> LearnerInputs:
        """Return a copy in which `matrices` replace the inputs of the same names."""
        inputs = copy(self)
        inputs._cache = {**self._cache, **matrices}
        return inputs

    def select_relabelled(
        self, rows: Tensor, node_inputs: NodeInputs, statistics: TrainingStatistics
    ) -> LearnerInputs:
        """Return the inputs of `rows`, for arguments that differ from these only in the labels."""
        assert self.nodes is not None
        inputs = copy(self)
        inputs.node_inputs = node_inputs
        inputs.statistics = statistics
        inputs.nodes = self.nodes[rows]
        inputs._cache = {
            name: matrix[rows]
            for name, matrix in self._cache.items()
            if "y" not in INPUT_SPECS[name].required_inputs
        }
        return inputs


def select_rows[Rows: Features](x: Rows, rows: Tensor | None) -> Rows:
    """Return `x[rows]`, or `x` if `rows` is `None`."""
    return x if rows is None else cast(Rows, x[rows])


def _compute_features(inputs: LearnerInputs) -> Features:
    """Return the scaled features."""
    return _scale_features(select_rows(inputs.graph.x, inputs.nodes), inputs.statistics)


def _compute_columns(inputs: LearnerInputs) -> Tensor:
    """Return the tabular columns, unscaled."""
    x = select_rows(inputs.graph.x, inputs.nodes)
    return _select_columns(x, inputs.statistics.column_index)


def _compute_embedding(inputs: LearnerInputs) -> Tensor:
    """Return the encoder's embedding."""
    assert inputs.node_inputs.z is not None
    return select_rows(inputs.node_inputs.z, inputs.nodes)


def _compute_components(inputs: LearnerInputs) -> Tensor:
    """Return the embedding's principal components."""
    assert inputs.node_inputs.z is not None
    axes = inputs.statistics.principal_axes
    return inputs.node_inputs.z @ axes - inputs.statistics.embedding_mean @ axes


def _compute_embedding_hops(inputs: LearnerInputs) -> Tensor:
    """Return the components and their hop means, each at unit length."""
    components = inputs.get_all_rows("components").to_dense()
    means = compute_hop_means(inputs.graph, components, _EMBEDDING_HOPS)
    return torch.cat([F.normalize(select_rows(mean, inputs.nodes)) for mean in means], 1)


def _compute_leading_components(inputs: LearnerInputs) -> Tensor:
    """Return the first few components and their neighbours' mean, which trees can split on."""
    components = inputs.get_all_rows("components").to_dense()[:, :_LEADING_COMPONENT_COUNT]
    means = compute_hop_means(inputs.graph, components, 1)
    return torch.cat([select_rows(mean, inputs.nodes) for mean in means], 1)


def _compute_embedding_diffusion(inputs: LearnerInputs) -> Tensor:
    """Return the diffusion of the components, at unit length."""
    components = inputs.get_all_rows("components").to_dense()
    return F.normalize(select_rows(diffuse_embeddings(inputs.graph, components), inputs.nodes))


def _compute_roles(inputs: LearnerInputs) -> Tensor:
    """Return the structural role features."""
    has_embedding = len(inputs.statistics.embedding_mean) > 0
    components = inputs.get_dense_matrix("components") if has_embedding else None
    return compute_roles(inputs.graph, components)


def _compute_adjacency_embedding(inputs: LearnerInputs) -> Tensor:
    """Return the adjacency embedding, which is valid only in the training graph."""
    return compute_adjacency_embedding(inputs.graph, inputs.statistics.adjacency_rank)


def _compute_neighborhood(inputs: LearnerInputs) -> Tensor:
    """Return the tabular columns and the degree, with neighbourhood aggregates of the densest."""
    graph = inputs.graph
    column_index = inputs.statistics.column_index
    aggregated_index, remaining_index = column_index.tensor_split([_MAX_AGGREGATED_COLUMNS])
    # The relative degree is invariant to the density of the graph, which may change after fitting.
    log_degree = (graph.degree / graph.mean_degree + 0.05).log()
    x = torch.cat([_select_columns(graph.x, aggregated_index), log_degree[:, None]], 1)
    aggregates = [
        *compute_hop_means(graph, x, _NEIGHBORHOOD_HOPS),
        compute_neighbor_max(graph, x),
        -compute_neighbor_max(graph, -x),
        _compute_neighbor_std(graph, x),
    ]
    blocks = [select_rows(aggregate, inputs.nodes) for aggregate in aggregates]
    remaining = _select_columns(select_rows(graph.x, inputs.nodes), remaining_index)
    return torch.cat([*blocks, remaining], 1)


def _compute_positions(inputs: LearnerInputs) -> Tensor:
    """Return the positional encoding, which is valid only in the training graph."""
    graph = inputs.graph
    encoding = compute_positional_encoding(graph.id_hashes, graph.symmetric_edge_index)
    return select_rows(encoding, inputs.nodes)


def _compute_label_input(name: str, inputs: LearnerInputs) -> Tensor:
    """Return the input `name` of `LABEL_FUNCTIONS`."""
    graph = inputs.graph
    target = inputs.target
    y = inputs.node_inputs.y
    group = torch.full((graph.num_nodes,), -1)
    if y is None:
        encoded = inputs.statistics.prior.new_zeros(graph.num_nodes, target.width)
    else:
        encoded = target.encode(y)
        # Groups are assigned by id, so that they depend on neither the labels nor the row order.
        group = (graph.id_codes % GROUP_COUNT).where(target.get_labelled_mask(y), group)
    matrix = compute_out_of_group(name, graph, encoded, group, inputs.statistics)
    return select_rows(matrix, inputs.nodes)


class InputSpec(NamedTuple):
    """The specification of an input.

    Attributes:
        compute: The function that computes it.
        required_inputs: Which of the node inputs `z` and `y` it reads.
        is_global: Whether `compute` is only called for all nodes, whose result is then shared.
    """

    compute: Callable[[LearnerInputs], Features]
    required_inputs: tuple[str, ...] = ()
    is_global: bool = False


INPUT_SPECS = {
    "features": InputSpec(_compute_features),
    "columns": InputSpec(_compute_columns),
    "embedding": InputSpec(_compute_embedding, ("z",)),
    "components": InputSpec(_compute_components, ("z",), is_global=True),
    "leading_components": InputSpec(_compute_leading_components, ("z",)),
    "embedding_hops": InputSpec(_compute_embedding_hops, ("z",)),  # only in earlier saved models
    "embedding_diffusion": InputSpec(_compute_embedding_diffusion, ("z",)),
    "neighborhood": InputSpec(_compute_neighborhood),
    "roles": InputSpec(_compute_roles, ("z",), is_global=True),
    "adjacency_embedding": InputSpec(_compute_adjacency_embedding, is_global=True),
    "positional_encoding": InputSpec(_compute_positions),  # only earlier saved models read it
    **{name: InputSpec(partial(_compute_label_input, name), ("y",)) for name in LABEL_FUNCTIONS},
}
"""The inputs, by their identifier in a saved model."""


def _scale_features(x: Features, statistics: TrainingStatistics) -> Features:
    scaler = statistics.scaler
    assert scaler is not None
    # A GraphGym run fits the scaler without the rare terms, which are the last columns.
    scaled = scaler(slice_columns(x, 0, len(scaler.scale)))
    return scaled if torch.compiler.is_exporting() else choose_layout(scaled)


def _select_columns(x: Features, column_index: Tensor) -> Tensor:
    if isinstance(x, SparseMatrix):
        width = max(column_index.tolist(), default=-1) + 1
        x = x.slice_columns(0, width).to_dense()
    is_column_major = x.stride(1) > 1  # as the features of a table are
    if is_column_major:
        return x.T.index_select(0, column_index).T
    return x.index_select(1, column_index)


def _compute_neighbor_std(graph: Graph, x: Tensor) -> Tensor:
    x = x.double()  # in float32 the squares would overflow, or their difference would cancel
    operator = graph.mean_operator
    operator = operator.with_values(operator.values.double()).normalize_row_sums()
    variance = operator @ x.square() - (operator @ x).square()
    return variance.relu().sqrt().float()
