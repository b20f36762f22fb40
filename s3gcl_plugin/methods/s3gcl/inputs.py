"""The inputs that S3GCL derives from a graph before training. They depend on no label or seed."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric
from s3gcl_plugin.graph.positives import semantic_positives, structural_positives
from s3gcl_plugin.graph.roles import compute_roles
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.losses.cross_pass import Positives
from s3gcl_plugin.methods.s3gcl.defaults import DEFAULT_SKIP_CHANNELS, is_projection_lossy
from s3gcl_plugin.methods.scaling import fit_mlp_scaler
from s3gcl_plugin.nn.feature_scaler import FeatureScaler
from s3gcl_plugin.tensors.blocks import Block
from s3gcl_plugin.tensors.randomness import use_seed
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix, choose_layout


class InputOptions(NamedTuple):
    """The options of :class:`S3GCLOptions` that the inputs depend on. It is their cache key.

    With a `k` of 0, no semantic positives are searched for.
    """

    scaling: str
    skip_channels: int | None
    rank: int
    role_inputs: bool
    positive_hops: int
    k: int
    self_positive: bool
    batch_size: int


@dataclass(frozen=True, eq=False)
class TrainingInputs:
    """The precomputed inputs of every training step.

    Attributes:
        x: The features [N, F], in the layout that multiplies faster.
        scaled: The MLP's input [N, F].
        skip_projection: The encoder's fixed projection [F, skip channels].
        low_rank: The filters' input [N, rank], followed by any role features.
        operator: The normalised adjacency.
        positives: The structural and semantic positives.
    """

    x: Features
    scaled: Features
    skip_projection: Tensor
    low_rank: Tensor
    operator: SparseMatrix
    positives: Positives


@torch.no_grad()
def derive_inputs(
    x: Features,
    edge_index: Tensor,
    edge_weight: Tensor | None,
    blocks: tuple[Block, ...],
    options: InputOptions,
) -> tuple[TrainingInputs, FeatureScaler]:
    """Return the scaled and low-rank features and the positives, with the fitted scaler."""
    num_nodes, in_channels = x.shape
    with use_seed(0):
        operator = normalize_symmetric(build_adjacency(edge_index, edge_weight, num_nodes))
        x = choose_layout(x)
        scaler = fit_mlp_scaler(x, options.scaling, blocks)
        scaled = choose_layout(scaler(x))

        skip_projection, projected = _fit_skip_projection(scaled, options.skip_channels)
        if 0 < options.rank < in_channels:
            low_rank = scaled @ _fit_projection(scaled, options.rank, operator)
        else:
            low_rank = scaled.to_dense()

        structural = structural_positives(
            edge_index, edge_weight, num_nodes, options.positive_hops, options.self_positive
        )
        semantic = structural
        if options.k:
            # The leading components are cheaper to search than all features, and less noisy.
            search_features = low_rank if projected is None else projected
            # An exact search could take longer than a whole run in mini-batches.
            is_approximate = options.batch_size > 0
            semantic = semantic_positives(
                search_features, options.k, options.self_positive, is_approximate
            )
    if options.role_inputs:
        roles = compute_roles(Graph(x, edge_index, edge_weight), low_rank)
        low_rank = torch.cat([low_rank, roles], 1)
    positives = Positives(structural, semantic)
    return TrainingInputs(x, scaled, skip_projection, low_rank, operator, positives), scaler


def _fit_skip_projection(
    scaled: Features, skip_channels: int | None
) -> tuple[Tensor, Tensor | None]:
    """Return the skip projection, and the leading components if they are fewer than F."""
    in_channels = scaled.shape[1]
    rank = DEFAULT_SKIP_CHANNELS if skip_channels is None else skip_channels
    projection = _fit_projection(scaled, rank)
    if not 0 < rank < in_channels:
        return projection, None
    projected = scaled @ projection
    if skip_channels is None and is_projection_lossy(scaled, projected):
        projection = _fit_projection(scaled, in_channels)
    return projection, projected


def _fit_projection(x: Features, rank: int, smoothing: SparseMatrix | None = None) -> Tensor:
    in_channels = x.shape[1]
    if rank == 0 or rank >= in_channels:
        return torch.eye(in_channels, min(rank, in_channels), dtype=torch.float32, device=x.device)
    vectors = compute_singular_vectors(x, rank, smoothing)
    # A graph with fewer nodes than `rank` has fewer singular vectors.
    return F.pad(vectors, (0, rank - vectors.size(1)))
