"""A trained model, with everything that it needs for inference."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.structure import estimate_edge_overlap
from s3gcl_plugin.nn.mlp_encoder import MLPEncoder
from s3gcl_plugin.nn.readout import Readout, convert_graph
from s3gcl_plugin.pipeline.heads.base import Head
from s3gcl_plugin.pipeline.serving.manifest import (
    MANIFEST_FILE,
    read_model_directory,
    write_model_directory,
)
from s3gcl_plugin.pipeline.serving.migrations import migrate_model
from s3gcl_plugin.pipeline.serving.serialization import (
    deserialize_config,
    select_submodule_state,
    serialize_config,
)
from s3gcl_plugin.pipeline.serving.targets import deserialize_target, serialize_target
from s3gcl_plugin.tables.edge_schema import EdgeSchema
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tensors.randomness import use_seed
from s3gcl_plugin.tensors.sparse import Features, slice_columns

if TYPE_CHECKING:
    from torch_geometric.data import Data

_MIN_EDGE_OVERLAP = 0.8  # with the training graph, for a graph to count as the same one


class Model(nn.Module):
    """A trained S3GCL encoder, with its table encoding and its prediction head.

    `s3gcl fit`, the estimators and `graphgym` runs of S3GCL all save one. Get it from :meth:`load`,
    or as an estimator's `model_`. Calling it embeds encoded features. It is created in evaluation
    mode, and needs neither PyG, Lightning nor a tree library.

    Args:
        encoder: The MLP that embeds a node from its features.
        readout: The readout, which may append the neighbours' mean embeddings.
        head: The head that predicts `target`, or `None` if there were no labels.
        target: The predicted column.
        encoding: The mapping from a table to features, or `None` if it was fitted on a matrix.
        edge_sketch: A hash sketch of the training graph's edges, if the model reads edges.
        scores: The held-out scores of the fit, as JSON.
        edge_schema: The columns that the training edges were read from, and whether they had
            weights. By default nothing is known about them.

    Attributes:
        in_channels: The number of features per node.

    Shapes:
        - **input:** features [N, `in_channels`], and for the `graph` readout their graph
        - **output:** embeddings [N, `out_channels`]

    Example:
        >>> import tempfile
        >>> import torch
        >>> from s3gcl_plugin import Model, S3GCLEstimator
        >>> x = torch.rand(30, 5)
        >>> edges = torch.stack([torch.arange(29), torch.arange(1, 30)], 1)
        >>> estimator = S3GCLEstimator(settings={"optim.max_epoch": 2})
        >>> estimator = estimator.fit(x.numpy(), edges=edges.numpy())
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     estimator.model_.save(f"{directory}/model")
        ...     model = Model.load(f"{directory}/model")
        >>> model.in_channels
        5
        >>> model(x).shape == (30, model.out_channels)
        True
    """

    edge_sketch: Tensor | None

    def __init__(
        self,
        encoder: MLPEncoder,
        readout: Readout,
        head: Head | None = None,
        target: Target | None = None,
        encoding: Encoding | None = None,
        edge_sketch: Tensor | None = None,
        scores: dict[str, Any] | None = None,
        edge_schema: EdgeSchema | None = None,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.readout = readout
        self.head = head
        self.target = target
        self.encoding = encoding
        self.scores = scores
        self.edge_schema = edge_schema or EdgeSchema()
        self.register_buffer("edge_sketch", edge_sketch)
        self.in_channels = encoding.width if encoding else encoder.config["in_channels"]
        self.eval()

    @property
    def out_channels(self) -> int:
        """The width of an embedding, after the readout."""
        return self.readout.get_out_channels(self.encoder.out_channels)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The class of each predicted probability. It is empty unless the model classifies."""
        if self.target is None:
            return ()
        return self.target.classes or ()

    @property
    def is_structural(self) -> bool:
        """Whether the features are computed from the edges."""
        return self.encoding is not None and self.encoding.is_structural

    @property
    def needs_edges(self) -> bool:
        """Whether a node's embedding depends on the edges."""
        return self.readout.needs_graph or self.is_structural

    def forward(self, x: Features, graph: Data | Graph | None = None) -> Tensor:
        """Embed nodes.

        Args:
            x: The encoded features [N, `in_channels`], dense or sparse.
            graph: The edges and the ids of these nodes, which the `graph` readout needs.

        Returns:
            The embeddings [N, `out_channels`].
        """
        x = self.select_encoder_features(x)
        if self.readout.needs_graph:
            graph = convert_graph(graph, x).with_features(x)
        return self.readout(self.encoder(x), graph)

    @torch.no_grad()
    def predict(self, node_inputs: NodeInputs) -> Tensor:
        """Return the class probabilities [N, classes], or the regression values [N, 1].

        Args:
            node_inputs: The graph, the encoder's embeddings, and any known labels.
        """
        head, target = self.get_fitted_head()
        return target.decode(head(node_inputs, target))

    def select_encoder_features(self, x: Features) -> Features:
        """Return the columns of `x` that the encoder reads: all but the rare terms of text."""
        width = self.encoder.config["in_channels"]
        return x if width == self.in_channels else slice_columns(x, 0, width)

    def get_fitted_head(self) -> tuple[Head, Target]:
        """Return the head and its target, or raise :class:`InputError` if there were no labels."""
        if self.head is None or self.target is None:
            raise InputError("This model was fitted without labels, so it can only embed.")
        return self.head, self.target

    def record_graph(self, graph: Graph, edge_schema: EdgeSchema | None = None) -> Self:
        """Store what later graphs are checked against, and return `self`.

        Args:
            graph: The training graph. Equal weights count as none, as only their ratios matter.
            edge_schema: The columns that its edges were read from, if they came from a table.
        """
        is_weighted = graph.edge_weight is not None and len(graph.weights.unique()) > 1
        self.edge_schema = replace(edge_schema or EdgeSchema(), is_weighted=is_weighted)
        head_inputs = self.head.get_required_inputs(has_edges=True) if self.head else set()
        if self.needs_edges or "graph" in head_inputs:
            self.edge_sketch = graph.edge_sketch
        return self

    def detect_partial_overlap(self, graph: Graph) -> float | None:
        """Return the fraction of the training edges in `graph`, if it is significantly low."""
        if self.edge_sketch is None or not self.edge_sketch.any():
            return None
        overlap, standard_error = estimate_edge_overlap(self.edge_sketch, graph.edge_sketch)
        if overlap + 3 * standard_error < _MIN_EDGE_OVERLAP:
            return max(overlap, 0)
        return None

    def get_metadata(self) -> dict[str, Any]:
        """Return, as JSON, what a server needs to encode the inputs and to name the outputs."""
        metadata = {"encoder": self.encoder.config, "readout": self.readout.config, "classes": []}
        target_entries = serialize_target(self.target) if self.target else {}
        encoding = self.encoding.to_json() if self.encoding else None
        return {**metadata, **target_entries, "encoding": encoding}

    def save(self, path: str | PathLike[str], overwrite: bool = False) -> None:
        """Atomically write the model as `manifest.json` and `weights.safetensors`.

        Args:
            path: The output directory.
            overwrite: Whether to replace an existing model. Nothing else is ever replaced.

        Raises:
            InputError: `path` exists, and may not be replaced.
        """
        entries = self.get_metadata() | {"head": serialize_config(self.head), "scores": self.scores}
        entries["edge_schema"] = self.edge_schema.to_json()
        write_model_directory(Path(path), entries, self.state_dict(), overwrite)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Load a model that this or an earlier release saved. No pickle is involved.

        Args:
            path: The model's directory.

        Returns:
            The model, on the CPU.

        Raises:
            InputError: A file is missing or damaged, or a newer release saved the model.
        """
        manifest, weights = read_model_directory(Path(path))
        manifest_path = Path(path, MANIFEST_FILE)
        # In versions 1 and 2 no checksum covers the whole manifest, so any entry may be invalid.
        try:
            manifest, weights = migrate_model(manifest, weights)
            model = cls(
                _load_encoder(manifest["encoder"], select_submodule_state(weights, "encoder")),
                _load_readout(**manifest["readout"]),
                deserialize_config(manifest["head"], select_submodule_state(weights, "head")),
                deserialize_target(manifest),
                Encoding.from_json(manifest["encoding"]) if manifest["encoding"] else None,
                weights.get("edge_sketch"),
                manifest["scores"],
                EdgeSchema.from_json(manifest["edge_schema"]),
            )
            model._validate_shapes()
        except KeyError as error:
            raise InputError(f"{manifest_path} is damaged: {error} is missing.") from error
        except (TypeError, ValueError) as error:
            raise InputError(f"{manifest_path} is damaged: {error}.") from error
        return model

    def _validate_shapes(self) -> None:
        """Raise `ValueError` unless the encoding, encoder, head and target are compatible."""
        blocks = self.encoding.blocks if self.encoding else ()
        rare_term_count = sum(block.width for block in blocks if block.kind == "rare")
        encoded_width = self.in_channels - rare_term_count
        encoder_width = self.encoder.config["in_channels"]
        if encoded_width != encoder_width:
            raise ValueError(
                f"the encoding gives {encoded_width} features instead of {encoder_width}"
            )

        head_width = self.head.out_channels if self.head else 0
        target_width = self.target.width if self.target else 0
        if head_width != target_width:
            raise ValueError(f"the head has {head_width} outputs, and the target {target_width}")
        embedding_width = self.encoder.out_channels
        if self.head and not self.head.accepts_input_widths(self.in_channels, embedding_width):
            raise ValueError("the head's weights don't match the features and the embeddings")

    def __repr__(self) -> str:
        head_name = type(self.head).__name__ if self.head else None
        return (
            f"{type(self).__name__}({self.in_channels}, {self.out_channels}, "
            f"hops={self.readout.hops}, head={head_name})"
        )


def _load_encoder(config: Mapping[str, int], state: Mapping[str, Tensor]) -> MLPEncoder:
    """Return the encoder of `config` and `state`, or raise `ValueError` if their shapes differ."""
    mismatch = ValueError(f"the encoder's sizes {config} don't match its weights")
    saved_sizes = {size for tensor in state.values() for size in tensor.shape}
    if not isinstance(config, dict) or not set(config.values()) <= saved_sizes:
        raise mismatch
    with use_seed(0):  # the random initialisation must not advance the caller's generator
        encoder = MLPEncoder(**config)
    expected_shapes = {key: tensor.shape for key, tensor in encoder.state_dict().items()}
    if expected_shapes != {key: tensor.shape for key, tensor in state.items()}:
        raise mismatch
    encoder.load_state_dict(state)
    return encoder


def _load_readout(hops: int, rank: int = 0, neighbors: int = 0) -> Readout:
    """Return a saved readout. That of formats 1 and 2 has no `rank`, and only means over hops."""
    return Readout(hops, rank, neighbors)
