"""Views: the node representations by which GSR compares pairs of nodes."""

from collections.abc import Callable, Iterable
from functools import partial

import torch
from torch import Tensor

from s3gcl_plugin.errors import build_unknown_name_error
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.deepwalk import compute_deepwalk_embedding, sample_random_walks
from s3gcl_plugin.graph.operators import add_self_loops, normalize_symmetric
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.methods.gsr.options import GSROptions
from s3gcl_plugin.methods.gsr.reweighting import reweight_edges
from s3gcl_plugin.methods.scaling import scale_for_gcn
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.sparse import Features

View = Callable[[Graph], Features]
"""A function from a graph without labels to a matrix with a row for each node."""

GRAPH_FREE_VIEW = "lsa"
"""The name of the view that reads no edge."""
REWEIGHTED_VIEW = "diffusion"
"""The name of the view that weakens unsupported edges."""

_MIN_DIFFUSION_INPUT_RANK = 256
_REWEIGHTING_RANK = 64


def get_builtin_views(options: GSROptions) -> dict[str, partial]:
    """Return the views by name. A view's keywords are all the options that it depends on."""
    return {
        "features": partial(compute_feature_view, scaling=options.scaling),
        "deepwalk": partial(
            compute_deepwalk_view, dim=options.dim, walks=options.walks, window=options.window
        ),
        GRAPH_FREE_VIEW: partial(compute_lsa_view, rank=options.lsa_rank),
        REWEIGHTED_VIEW: partial(
            compute_diffusion_view,
            rank=options.diffusion_rank,
            hops=options.diffusion_hops,
            rounds=options.reweighting_rounds,
        ),
    }


def check_views(options: GSROptions, extra_names: Iterable[str]) -> None:
    """Raise :class:`InputError` if `options` name a view that is neither built in nor extra."""
    valid_names = [*get_builtin_views(options), *extra_names]
    for name in options.all_views:
        if name not in valid_names:
            raise build_unknown_name_error("GSR view", name, valid_names)


def compute_feature_view(graph: Graph, scaling: str) -> Features:
    """Return the paper's view F: the scaled features."""
    return scale_for_gcn(graph.x, scaling)


def compute_deepwalk_view(graph: Graph, dim: int, walks: int, window: int) -> Tensor:
    """Return the paper's view S: a DeepWalk embedding."""
    sequences = sample_random_walks(graph.edges, graph.weights, graph.num_nodes, walks, window)
    return normalize_rows(compute_deepwalk_embedding(sequences, dim))


def compute_lsa_view(graph: Graph, rank: int) -> Tensor:
    """Return the leading components of the features, which noise in the edges cannot affect."""
    scaled = scale_for_gcn(graph.x, "balanced")
    return normalize_rows(compute_leading_components(scaled, rank))


def compute_diffusion_view(graph: Graph, rank: int, hops: int, rounds: int) -> Tensor:
    """Return the leading components of Σₖ ÂᵏX, for k from 1 to `hops`.

    Â has the weights that result from `rounds` of :func:`reweight_edges`.
    """
    scaled = scale_for_gcn(graph.x, "balanced")
    z = compute_leading_components(scaled, max(_MIN_DIFFUSION_INPUT_RANK, rank))
    adjacency = reweight_edges(graph.adjacency, normalize_rows(z[:, :_REWEIGHTING_RANK]), rounds)
    operator = normalize_symmetric(add_self_loops(adjacency))
    diffused = torch.zeros_like(z)
    for _ in range(hops):
        z = operator @ z
        diffused += z
    centered = _center_rows(normalize_rows(diffused))
    return normalize_rows(compute_leading_components(centered, rank))


def compute_leading_components(x: Features, rank: int) -> Tensor:
    """Project the rows of `x` on its `rank` leading singular vectors, and centre them."""
    return _center_rows(x @ compute_singular_vectors(x, rank))


def _center_rows(z: Tensor) -> Tensor:
    """Subtract the mean row. A zero row carries no information, so it stays zero."""
    is_nonzero = z.any(1, keepdim=True)
    mean = z.sum(0) / is_nonzero.sum().clamp(min=1)
    return (z - mean) * is_nonzero
