"""Label propagation, with four operators."""

from collections.abc import Iterator, Sequence
from itertools import batched

import torch
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.propagation import diffuse_signals
from s3gcl_plugin.pipeline.ensemble.statistics import TrainingStatistics

OPERATORS = ("one_hop", "two_hops", "local_diffusion", "global_diffusion")
"""The propagation operators, in the order of their columns."""

_DIFFUSION_STEPS = 20
_LOCAL_DAMPING = 0.8
_GLOBAL_DAMPING = 0.97
_PRIOR_WEIGHTS = (0.1, 0.02, 0.01)  # for the operators after `one_hop`, relative to the label rate
_MASS_COLUMNS = 2
_ELEMENT_CHUNK_SIZE = 2**23


def propagate_labels(
    graph: Graph, encoded: Tensor, masks: Sequence[Tensor], statistics: TrainingStatistics
) -> Iterator[Tensor]:
    """Yield the propagated labels [N, 4 C + 2] for each of `masks`.

    Each of `OPERATORS` gives C columns: the weighted mean of the labels that a node receives, minus
    the prior, shrunk to 0 where their total weight (the label mass) is small. The last two columns
    are the label mass under `one_hop` and `global_diffusion`, relative to its expected value.

    Args:
        graph: The graph.
        encoded: The encoded labels [N, C].
        masks: Masks [N] of the nodes whose labels are propagated.
        statistics: The statistics of the training graph.
    """
    prior = statistics.prior
    label_rate = statistics.label_rate
    unit_mass = torch.ones_like(encoded[:, :1])
    sources = torch.cat([encoded - prior, unit_mass], 1)
    prior_weights = prior.new_tensor([1, *(label_rate * weight for weight in _PRIOR_WEIGHTS)])
    expected_mass = label_rate * prior.new_tensor([graph.mean_degree, 1])

    # One wide sparse product is faster than several narrow ones.
    chunk_size = max(_ELEMENT_CHUNK_SIZE // sources.numel(), 1)
    for mask_chunk in batched(masks, chunk_size, strict=False):
        stacked_masks = torch.stack(mask_chunk, 1)
        masked_sources = stacked_masks[:, :, None] * sources[:, None]
        chunk_sums = _apply_operators(graph, masked_sources.flatten(1))
        for sums in chunk_sums.unflatten(2, (len(mask_chunk), -1)).unbind(2):
            mass = sums[:, :, -1]
            means = sums[:, :, :-1] / (mass + prior_weights)[:, :, None]
            relative_mass = mass[:, [0, -1]] / expected_mass
            yield torch.cat([means.flatten(1), relative_mass], 1)


def split_by_operator(propagated: Tensor) -> dict[str, Tensor]:
    """Return the C columns of each of `OPERATORS` in `propagated`."""
    blocks = propagated[:, :-_MASS_COLUMNS].chunk(len(OPERATORS), 1)
    return dict(zip(OPERATORS, blocks, strict=True))


def get_global_label_mass(propagated: Tensor) -> Tensor:
    """Return the relative label mass [N] under `global_diffusion` in `propagated`."""
    return propagated[:, -1]


def _apply_operators(graph: Graph, sources: Tensor) -> Tensor:
    """Return the product [N, 4, columns] of each of `OPERATORS` with `sources` [N, columns]."""
    one_hop = graph.adjacency @ sources
    operator = graph.normalized_adjacency
    two_hops = operator @ (operator @ sources)
    local_diffusion = diffuse_signals(operator, sources, _LOCAL_DAMPING, _DIFFUSION_STEPS)
    # The global diffusion down-weights hubs, which would otherwise dominate it.
    degree = graph.degree.where(graph.degree > 0, 1)
    node_weights = (graph.mean_degree / degree).sqrt()[:, None]
    weighted_sources = sources * node_weights
    global_diffusion = diffuse_signals(
        operator, weighted_sources, _GLOBAL_DAMPING, _DIFFUSION_STEPS
    )
    return torch.stack([one_hop, two_hops, local_diffusion, global_diffusion * node_weights], 1)
