"""The S3GCL model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.positives import PositiveSet
from s3gcl_plugin.graph.roles import ROLE_COUNT
from s3gcl_plugin.graph.validation import check_feature_count
from s3gcl_plugin.losses.cross_pass import CrossPassLoss, Loss, Positives, Views
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.methods.s3gcl.components import build_loss, get_filter_factory
from s3gcl_plugin.methods.s3gcl.defaults import (
    DEFAULT_SKIP_CHANNELS,
    choose_alpha,
    choose_batch_size,
)
from s3gcl_plugin.methods.s3gcl.inputs import InputOptions, TrainingInputs, derive_inputs
from s3gcl_plugin.methods.s3gcl.last_layer import solve_last_layer
from s3gcl_plugin.methods.s3gcl.options import S3GCLOptions
from s3gcl_plugin.methods.s3gcl.views import FilteredView, FilterFactory
from s3gcl_plugin.methods.state import cast_attributes, check_prepared_graph, extract_graph
from s3gcl_plugin.methods.training.options import OptimOptions
from s3gcl_plugin.nn.feature_scaler import FeatureScaler
from s3gcl_plugin.nn.mlp_encoder import MLPEncoder
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.options import document_options, validate_integer
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.memory import MAX_RESIDENT_BYTES, require_disk_space, require_memory
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.precision import autocast
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix

_MAX_REGRESSION_NODES = 50_000
_VIEW_CHUNK_SIZE = 50_000
_MAX_DENSE_ELEMENTS = 2**28  # 1 GiB
_BYTES_PER_FLOAT = 4
_BYTES_PER_EDGE = 64
_FLOATS_PER_SPARSE_ENTRY = 10  # with its indices and its transpose


def build_encoder(in_channels: int, options: S3GCLOptions) -> MLPEncoder:
    """Return the encoder that `options` describe."""
    sizes = options.choose_sizes(in_channels)
    skip_channels = options.skip_channels
    if skip_channels is None:
        skip_channels = DEFAULT_SKIP_CHANNELS
    return MLPEncoder(
        in_channels,
        sizes.hidden_channels,
        sizes.out_channels,
        min(skip_channels, in_channels),
        options.input_dropout,
    )


@dataclass(frozen=True, eq=False)
class _PreparedState:
    """The result of :meth:`S3GCL.prepare`. `features` and `positives` are those of a step."""

    graph: Graph
    inputs: TrainingInputs
    features: Features
    positives: Positives
    view_names: tuple[str, ...]
    low_components: Tensor | None
    high_components: Tensor | None


@document_options(S3GCLOptions)
class S3GCL(Method):
    r"""An MLP that is trained against a low-pass and a high-pass view of a graph, without labels.

    From `"S3GCL: Spectral, Swift, Spatial Graph Contrastive Learning"
    <https://proceedings.mlr.press/v235/wan24g.html>`_ (Wan et al., ICML 2024). Training minimises

    .. math:: \mathcal{L} = \alpha \mathcal{L}_{fl} + (1 - \alpha) \mathcal{L}_{fh}

    where :math:`\mathcal{L}_{fl}` contrasts a node's MLP output with the low-pass view of its
    neighbours, and :math:`\mathcal{L}_{fh}` with the high-pass view of the nodes with the nearest
    features. Inference needs no edges.

    :meth:`fit` defaults to 15 epochs of Adam, or fewer on a large graph, with a learning rate of
    0.01 and a cosine schedule. A fitted model refers to its training graph. Its `state_dict` and
    its `encoder` do not.

    Shapes:
        - **input:** node features [N, in_channels]
        - **output:** embeddings [N, out_channels + S]. The last S columns are the skip channels,
          a fixed projection of the features. `skip_channels=0` omits them.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from s3gcl_plugin import S3GCL
        >>> data = Data(x=torch.randn(50, 8), edge_index=torch.randint(50, (2, 200)))
        >>> model = S3GCL(8, out_channels=16, skip_channels=4).fit(data, epochs=2)
        >>> model(data.x).shape
        torch.Size([50, 20])

    Args:
        in_channels: The number of features of a node.
        options: The options as an object. Keyword arguments override it.
        low_filter: The name of the low-pass filter, or a function from a width to a module that
            takes `(x, edge_index, edge_weight)`.
        high_filter: The same for the high-pass filter.
        objective: A function from views and positives to a loss. It replaces the option `loss`.
    """

    default_optim = OptimOptions(optimizer="fused_adam", base_lr=0.01, weight_decay=0, max_epoch=15)
    default_max_steps = 36

    def __init__(
        self,
        in_channels: int,
        options: S3GCLOptions | None = None,
        low_filter: FilterFactory | str | None = None,
        high_filter: FilterFactory | str | None = None,
        objective: Callable[[Views, Positives], Loss] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__()
        in_channels = validate_integer("in_channels", in_channels, at_least=1)
        filters = {"low_filter": low_filter, "high_filter": high_filter}
        for key, value in filters.items():
            if isinstance(value, nn.Module):
                raise TypeError(
                    f"{key} must be a name or a function from a width to a module, but is {value}."
                )
        filter_names = {key: name for key, name in filters.items() if isinstance(name, str)}
        options = S3GCLOptions.from_arguments(options, keywords | filter_names)
        sizes = options.choose_sizes(in_channels)
        self.uses_global_generator = any(map(callable, (low_filter, high_filter, objective)))
        if not callable(low_filter):
            low_filter = get_filter_factory("s3gcl.low_filter", options.low_filter, options.order)
        if not callable(high_filter):
            high_filter = get_filter_factory(
                "s3gcl.high_filter", options.high_filter, options.order
            )

        self.options = options.resolve_sizes(in_channels)
        self.in_channels = in_channels
        self.hidden_channels = sizes.hidden_channels
        self.out_channels = sizes.out_channels
        self.rank = min(options.rank or in_channels, in_channels)
        if options.role_inputs:
            self.rank += ROLE_COUNT
        self.hops = 0 if options.readout == "mlp" else sizes.readout_hops
        self.max_steps = options.max_steps

        self.objective = objective or build_loss(options.loss, options)
        self.encoder = build_encoder(in_channels, options)
        self.projector: nn.Module = nn.Identity()
        if options.projector:
            self.projector = Linear(self.out_channels, self.out_channels)
        self.low = FilteredView(self.rank, self.out_channels, low_filter, options)
        self.high = FilteredView(self.rank, self.out_channels, high_filter, options)
        self.projection_head: Linear | None = None
        if options.last_layer == "solved" and isinstance(self.objective, CrossPassLoss):
            # It is trained instead of the encoder's last layer, so solving that layer does not
            # affect later steps.
            self.projection_head = Linear(self.hidden_channels, self.out_channels, bias=False)
            self.encoder.output.requires_grad_(False)

        self.prepared: _PreparedState | None = None
        self._is_last_layer_stale = False
        self.register_state_dict_pre_hook(_solve_before_saving)
        self.register_load_state_dict_pre_hook(_migrate_projection_head)
        self.register_load_state_dict_pre_hook(_prepare_for_loading)

    @property
    def parts(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.encoder.parts

    def reset_parameters(self) -> None:
        """Reinitialise all parameters, and discard the inputs of :meth:`prepare`."""
        super().reset_parameters()
        self.prepared = None

    def prepare(
        self,
        graph: Graph,
        derive: Callable[..., tuple[TrainingInputs, FeatureScaler]] = derive_inputs,
    ) -> None:
        """Fit the feature scaling, find the positives and precompute all message passing.

        :meth:`fit` calls it. A custom loop calls it before :meth:`loss`, and again after it
        modifies the graph.

        Args:
            graph: The training graph.
            derive: Computes the inputs. Pass a memoised version to share them between runs.
        """
        low_pass_weight = choose_alpha(getattr(graph, "homophily", None))
        graph = extract_graph(graph)
        self._check_shape(graph)
        self.batch_size = choose_batch_size(self.options.batch_size, graph.num_nodes)
        self._check_memory(graph)

        view_names: tuple[str, ...] = ("low", "high")
        if isinstance(self.objective, CrossPassLoss):
            view_names = tuple(self.objective.get_view_weights(low_pass_weight))
        input_options = InputOptions(
            scaling=self.options.scaling,
            skip_channels=self.options.skip_channels,
            rank=self.options.rank,
            role_inputs=self.options.role_inputs,
            positive_hops=self.options.positive_hops,
            k=self.options.k if "high" in view_names else 0,
            self_positive=self.options.self_positive,
            batch_size=self.batch_size,
        )
        inputs, scaler = derive(
            graph.x, graph.edge_index, graph.edge_weight, graph.blocks, input_options
        )
        self.encoder.scaler.load_state_dict(scaler.state_dict())
        self.encoder.skip = inputs.skip_projection.to(self._dtype, copy=True)

        features = inputs.scaled
        fits_dense = math.prod(graph.x.shape) <= _MAX_DENSE_ELEMENTS
        if self.batch_size and fits_dense and graph.x.device.type == "cuda":
            features = features.to_dense()  # slicing sparse rows would synchronise with the GPU
        positives = inputs.positives._replace(low_pass_weight=low_pass_weight)

        self.prepared = None  # frees the previous components
        low_components = self.low.precompute_components(inputs.low_rank, inputs.operator)
        if self.high.has_same_components(self.low):
            high_components = low_components
        else:
            high_components = self.high.precompute_components(inputs.low_rank, inputs.operator)
        self.prepared = _PreparedState(
            graph, inputs, features, positives, view_names, low_components, high_components
        )
        cast_attributes(self, self._dtype)
        self._is_last_layer_stale = True

    def forward(self, x: Features) -> Tensor:  # type: ignore[override]
        """Return the embeddings [N, out_channels + S] of the features `x` [N, in_channels]."""
        self._update_last_layer()
        return self.encoder(x)

    def embed(self, graph: Graph) -> Tensor:
        """Return the embeddings of `graph.x`, computed in chunks and without gradients."""
        self._update_last_layer()
        if self.prepared is not None and graph.x is self.prepared.graph.x:
            return self.encoder.embed(self.prepared.inputs.x)
        return self.encoder.embed(graph.x)

    def loss(self, graph: Graph, nodes: Tensor | None = None) -> Loss:
        """Return the loss of one step, with its low-pass and high-pass terms.

        Args:
            graph: The graph that was passed to :meth:`prepare` or :meth:`fit`, or an equal one.
            nodes: The indices [B] of the mini-batch, or `None` for all nodes.

        Raises:
            InputError: The model was not prepared on `graph`.
        """
        prepared = self.prepared
        check_prepared_graph(graph, prepared.graph if prepared else None)
        assert prepared is not None
        self._is_last_layer_stale = True

        features = prepared.features
        positives = prepared.positives
        low_nodes = high_nodes = None
        if nodes is not None:
            # Each node samples one positive, which estimates the mean over all of its positives.
            features = features[nodes]
            low_nodes = torch.cat([nodes, positives.structural.sample(nodes)])
            high_nodes = torch.cat([nodes, positives.semantic.sample(nodes)])
            sampled = _build_batch_positives(len(nodes), nodes.device)
            positives = positives._replace(structural=sampled, semantic=sampled)

        precision = self.options.precision if self._dtype == torch.float32 else "fp32"
        with autocast(features.device, precision):
            full = self.projector(self._compute_full_pass(features))
            low = self._compute_view("low", prepared, low_nodes)
            high = self._compute_view("high", prepared, high_nodes)
            return self.objective(Views(full, low, high), positives)

    def train(self, mode: bool = True) -> Self:
        """Set the mode. Switching to evaluation solves the last layer, if it is out of date."""
        super().train(mode)
        if not mode:
            self._update_last_layer()
        return self

    def build_readout(self, num_nodes: int) -> Readout:
        return self.options.build_readout(self.in_channels, num_nodes, self.hops > 0)

    def responses(self, eigenvalues: Tensor) -> dict[str, Tensor]:
        filters = {"low": self.low.spectral_filter, "high": self.high.spectral_filter}
        return {
            name: spectral_filter.compute_response(eigenvalues)
            for name, spectral_filter in filters.items()
            if spectral_filter is not None
        }

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.in_channels}, hidden_channels={self.hidden_channels}, "
            f"out_channels={self.out_channels}, skip_channels={self.encoder.skip.size(1)})"
        )

    @property
    def _dtype(self) -> torch.dtype:
        return self.encoder.output.weight.dtype

    def _compute_full_pass(self, features: Features) -> Tensor:
        if self.projection_head is None:
            return self.encoder.compute_full_pass(features)
        full = self.projection_head(self.encoder.compute_hidden(features))
        # ReLU gives all nodes a common component, which would dominate Adam's first steps.
        return full - full.mean(0)

    def _compute_view(self, name: str, prepared: _PreparedState, nodes: Tensor | None) -> Tensor:
        """Return the view `low` or `high` of `nodes`, or no rows if its weight in the loss is 0."""
        inputs = prepared.inputs
        if name not in prepared.view_names:
            return inputs.low_rank[:0]
        view = self.low if name == "low" else self.high
        components = prepared.low_components if name == "low" else prepared.high_components
        return view(inputs.low_rank, prepared.graph, inputs.operator, components, nodes)

    def _update_last_layer(self) -> None:
        if not self._is_last_layer_stale or self.projection_head is None or self.prepared is None:
            return
        self._is_last_layer_stale = False
        was_training = self.training
        super().train(False)
        self._solve_last_layer(self.prepared)
        super().train(was_training)

    @torch.no_grad()
    def _solve_last_layer(self, prepared: _PreparedState) -> None:
        assert isinstance(self.objective, CrossPassLoss)
        nodes = torch.arange(prepared.graph.num_nodes, device=prepared.features.device)
        stride = math.ceil(len(nodes) / _MAX_REGRESSION_NODES)

        def compute_unit_view(name: str) -> Tensor:
            view = prepared.inputs.low_rank.new_empty(len(nodes), self.out_channels)
            for chunk in nodes.split(_VIEW_CHUNK_SIZE):
                view[chunk] = normalize_rows(self._compute_view(name, prepared, chunk))
            return view

        with torch.autocast(nodes.device.type, enabled=False):
            targets = self.objective.compute_attraction(
                compute_unit_view, prepared.positives, nodes[::stride]
            )
            solve_last_layer(self.encoder, prepared.features[::stride], targets, self.options.ridge)

    def _check_shape(self, graph: Graph) -> None:
        if graph.num_nodes < 2:
            raise InputError("S3GCL needs a graph of at least two nodes.")
        check_feature_count(graph.x, self.in_channels)

    def _check_memory(self, graph: Graph) -> None:
        num_nodes = graph.num_nodes
        component_floats = 2 * num_nodes * self.rank
        component_bytes = _BYTES_PER_FLOAT * component_floats
        is_memory_mapped = graph.x.device.type == "cpu" and component_bytes > MAX_RESIDENT_BYTES
        if is_memory_mapped:
            require_disk_space(component_bytes)

        if isinstance(graph.x, SparseMatrix):
            input_floats = _FLOATS_PER_SPARSE_ENTRY * len(graph.x.values)
        else:
            input_floats = graph.x.numel()
        input_floats += num_nodes * (self.rank + 6 * self.options.k)
        if not is_memory_mapped:
            input_floats += component_floats
        parameter_floats = 5 * sum(parameter.numel() for parameter in self.parameters())
        activations_per_node = 4 * self.hidden_channels + 14 * self.out_channels + 8 * self.rank
        step_floats = (self.batch_size or num_nodes) * activations_per_node
        evaluation_floats = num_nodes * sum(self.parts) * (3 if self.hops else 1)

        peak_floats = input_floats + parameter_floats + max(step_floats, evaluation_floats)
        option_name = "batch_size" if step_floats > evaluation_floats else "out_channels"
        require_memory(
            _BYTES_PER_FLOAT * peak_floats + _BYTES_PER_EDGE * graph.num_edges,
            graph.x.device,
            f"S3GCL on {num_nodes:,} nodes",
            f"Lower s3gcl.{option_name}, s3gcl.hidden_channels, s3gcl.skip_channels or s3gcl.rank.",
        )


def _build_batch_positives(batch_size: int, device: torch.device) -> PositiveSet:
    """Return the positives of a mini-batch, in which row `batch_size + i` is that of anchor i."""
    anchors = torch.arange(batch_size, device=device)
    shape = (batch_size, 2 * batch_size)
    return PositiveSet(SparseMatrix.from_entries(anchors, anchors + batch_size, None, shape))


def _solve_before_saving(model: S3GCL, *_: Any) -> None:
    model._update_last_layer()


def _migrate_projection_head(model: S3GCL, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Rename the key under which released checkpoints store the projection head."""
    released_key = f"{prefix}stand_in.weight"
    if released_key in state:
        state[f"{prefix}projection_head.weight"] = state.pop(released_key)


def _prepare_for_loading(model: S3GCL, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Adopt the saved skip width, which depends on the features, and keep the saved last layer."""
    saved_skip = state.get(f"{prefix}encoder.skip")
    if model.options.skip_channels is None and saved_skip is not None:
        model.encoder.skip = model.encoder.skip.new_empty(model.in_channels, saved_skip.size(1))
    if f"{prefix}encoder.output.weight" in state:
        model._is_last_layer_stale = False
