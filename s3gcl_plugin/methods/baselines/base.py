"""The options, feature scaling and augmentation that the trained baselines share.

They use S3GCL's sparse products and precision, so that their running times are comparable.
"""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import build_adjacency
from s3gcl_plugin.graph.validation import check_feature_count, convert_layer_input
from s3gcl_plugin.losses.cross_pass import Loss
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.methods.baselines.encoder import Encoder, EncoderOptions
from s3gcl_plugin.methods.scaling import scale_for_gcn
from s3gcl_plugin.methods.state import cast_attributes, check_prepared_graph, extract_graph
from s3gcl_plugin.methods.training.options import OptimOptions
from s3gcl_plugin.nn.feature_scaler import FeatureScaler
from s3gcl_plugin.options import Options, document_options, option
from s3gcl_plugin.tensors.columns import is_bag_of_words
from s3gcl_plugin.tensors.precision import autocast
from s3gcl_plugin.tensors.randomness import sample_uniform
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix, choose_layout

type View = tuple[Features, SparseMatrix]

_SHARED_DOCSTRING = """
Shapes:
    - **input:** `x` [N, in_channels], `edge_index` [2, E], and optionally `edge_weight` [E]
    - **output:** embeddings [N, dim_inner]

Example:
    >>> from s3gcl_plugin.datasets import CSBM
    >>> from s3gcl_plugin.methods import {name}
    >>> data = CSBM(num_nodes=50, num_features=8)[0]
    >>> model = {name}(8, dim_inner=16).fit(data, epochs=2)
    >>> model(data.x, data.edge_index).shape
    torch.Size([50, 16])

Args:
    in_channels: The number of features of a node.
    options: The method's own options as an object.
    **keywords: Override `options`, or the fields of :class:`EncoderOptions`. The default design
        is `EncoderOptions({design})`. :meth:`fit` defaults to {epochs} epochs.
"""


def declare_view_rates(first: float, second: float, subject: str) -> tuple[float, ...]:
    """Declare the option that gives the fraction of `subject` that each of two views drops."""
    doc = f"The fraction of {subject} that each of the two views drops."
    return option((first, second), doc, at_least=0, below=1)


@dataclass(frozen=True)
class TwoViewOptions(Options):
    """Base class of options that declare both fields with :func:`declare_view_rates`."""

    drop_edges: tuple[float, ...]
    drop_features: tuple[float, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_length(2, "drop_edges", "drop_features")


def build_default_optim(
    base_lr: float, weight_decay: float, max_epoch: int, scheduler: str = "none"
) -> OptimOptions:
    """Return a baseline's default settings of Adam."""
    return OptimOptions(
        "fused_adam", base_lr, weight_decay, scheduler=scheduler, max_epoch=max_epoch
    )


class Baseline[T: Options](Method):
    """A label-free objective on the shared :class:`Encoder`.

    Features other than word counts are standardised. The docstring of a subclass is completed with
    its shapes, an example, its arguments and its defaults.

    Attributes:
        options_class: The class of the objective's options. `Options` itself has no fields.
        default_encoder: The paper's design.
        has_self_loops: Whether the encoder's adjacency has self-loops.
        normalizes_word_counts: Whether rows of word counts are scaled to sum to 1.
    """

    options_class: ClassVar[type[Options]] = Options
    default_encoder: ClassVar[EncoderOptions]
    has_self_loops = True
    normalizes_word_counts = False
    has_word_counts: Tensor

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "default_encoder" not in vars(cls):  # a user's subclass of a baseline
            return
        design = cls.default_encoder.format_overrides()
        epochs = cls.default_optim.max_epoch
        details = _SHARED_DOCSTRING.format(name=cls.__name__, design=design, epochs=epochs)
        cls.__doc__ = f"{cls.__doc__}{details}"
        document_options(cls.options_class)(cls)

    def __init__(self, in_channels: int, options: T | None = None, **keywords: Any) -> None:
        super().__init__()
        design_names = [spec.name for spec in fields(EncoderOptions)]
        design = {name: keywords.pop(name) for name in design_names if name in keywords}
        self.encoder_options = EncoderOptions.from_arguments(self.default_encoder, design)
        self.options: T = self.options_class.from_arguments(options, keywords)  # type: ignore[assignment]
        self.uses_global_generator = any(map(callable, design.values()))
        self.in_channels = in_channels
        self.parts = (self.encoder_options.dim_inner,)
        self.graph: Graph | None = None
        self.encoder = self._build_encoder()
        self.scaler = FeatureScaler(in_channels)
        self.register_buffer("has_word_counts", torch.tensor(False))
        self._build_heads(self.encoder_options.dim_inner)
        self.float()  # the stock layers follow torch's default dtype, and the others are fp32

    def reset_parameters(self) -> None:
        """Reinitialise all parameters. :meth:`loss` then needs :meth:`prepare` again."""
        super().reset_parameters()
        self.graph = None

    def prepare(self, graph: Graph) -> None:
        """Fit the feature scaling, and build the adjacency of `graph`."""
        check_feature_count(graph.x, self.in_channels)
        self.graph = extract_graph(graph)
        scaler = FeatureScaler(self.in_channels).to(graph.x.device)
        self.has_word_counts.fill_(is_bag_of_words(self.graph.x))
        scaler.fit(self.graph.x, "none" if self.has_word_counts else "standard")
        self.scaler.load_state_dict(scaler.state_dict())
        self.features = self._scale_features(self.graph.x)
        self.adjacency = self._build_adjacency(self.graph)
        cast_attributes(self, self._dtype)

    def loss(self, graph: Graph, nodes: Tensor | None = None) -> Loss:
        check_prepared_graph(graph, self.graph)
        precision = "auto" if self._dtype == torch.float32 else "fp32"
        with autocast(self.features.device, precision):
            return Loss(self._compute_loss(), {})

    def embed(self, graph: Graph) -> Tensor:
        x = convert_layer_input(graph.x, self.in_channels, self._dtype)
        return self._embed_view(self._scale_features(x), self._build_adjacency(graph))

    def sample_view(self, drop_edges: float, drop_features: float) -> View:
        """Return the prepared features and adjacency, with random columns and edges dropped."""
        x = self.features
        pattern = self.adjacency.pattern
        edge_mask = _sample_keep_mask(len(pattern.row), drop_edges, x.device)
        is_self_loop = pattern.row == pattern.col
        weights = self.adjacency.values * (edge_mask | is_self_loop)
        column_mask = _sample_keep_mask(x.shape[1], drop_features, x.device)
        if isinstance(x, SparseMatrix):
            x = x.with_values(x.values * column_mask[x.pattern.col])
        else:
            x = x * column_mask
        return x, self.adjacency.with_values(weights)

    def sample_views(self, options: TwoViewOptions) -> list[View]:
        """Return the two views that `options` describes."""
        drop_rates = zip(options.drop_edges, options.drop_features, strict=True)
        return [self.sample_view(*rates) for rates in drop_rates]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, dim_inner={self.parts[0]})"

    @property
    def _dtype(self) -> torch.dtype:
        return self.scaler.scale.dtype

    def _build_encoder(self) -> nn.Module:
        return Encoder(self.in_channels, self.encoder_options, self.encoder_options.build_layer)

    def _build_heads(self, channels: int) -> None:
        """Add the modules that only training needs, for embeddings of the width `channels`."""

    @abstractmethod
    def _compute_loss(self) -> Tensor:
        """Return one step's loss on the prepared graph. It runs under autocast."""

    def _embed_view(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        return self.encoder(x, adjacency)

    def _scale_features(self, x: Features) -> Features:
        x = choose_layout(self.scaler(x))
        if self.normalizes_word_counts and self.has_word_counts:
            return scale_for_gcn(x, "sum")
        return x

    def _build_adjacency(self, graph: Graph) -> SparseMatrix:
        edges = (graph.edge_index, graph.edge_weight)
        return build_adjacency(*edges, graph.num_nodes, self.has_self_loops)


def _sample_keep_mask(count: int, drop_probability: float, device: torch.device) -> Tensor:
    if not drop_probability:
        return torch.ones(count, dtype=torch.bool, device=device)
    return sample_uniform(count, device) >= drop_probability
