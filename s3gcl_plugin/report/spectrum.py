"""The spectral density of a graph, estimated without an eigendecomposition."""

import numpy as np
import torch
from torch_geometric.data import Data

from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric

_MOMENT_COUNT = 80
# The error is inversely proportional to the square root of nodes × random vectors.
_RANDOM_ENTRY_COUNT = 200_000
_MAX_RANDOM_VECTORS = 256


def estimate_eigenvalue_histogram(graph: Data, bin_count: int = 40) -> np.ndarray:
    """Estimate the fraction of the normalised Laplacian's eigenvalues in equal bins of [0, 2].

    This is the kernel polynomial method (Weiße et al. 2006), which costs 40 sparse products.
    """
    moments = _estimate_chebyshev_moments(graph) * _compute_jackson_kernel()

    # An eigenvalue λ of the Laplacian is the eigenvalue 1 - λ = cos(angle) of the adjacency Â.
    bin_edges = np.linspace(0, 2, bin_count + 1)
    angles = np.arccos(1 - bin_edges)
    orders = np.arange(1, _MOMENT_COUNT)
    cosine_integrals = np.sin(np.outer(angles, orders)) / orders
    cumulative_fractions = (moments[0] * angles + 2 * cosine_integrals @ moments[1:]) / np.pi
    return np.diff(cumulative_fractions).clip(min=0)


def _compute_jackson_kernel() -> np.ndarray:
    """Return the damping factor of each moment, which suppresses Gibbs oscillations."""
    orders = np.arange(_MOMENT_COUNT)
    step = np.pi / (_MOMENT_COUNT + 1)
    cosine_term = (_MOMENT_COUNT + 1 - orders) * np.cos(step * orders)
    sine_term = np.sin(step * orders) / np.tan(step)
    return (cosine_term + sine_term) / (_MOMENT_COUNT + 1)


def _estimate_chebyshev_moments(graph: Data) -> np.ndarray:
    """Estimate the mean of each Chebyshev polynomial T_k over the eigenvalues of Â.

    This is Hutchinson's trace estimator. Each sparse product gives two moments, as
    T_2k = 2 T_k² - T_0 and T_2k+1 = 2 T_k T_k+1 - T_1.
    """
    adjacency = build_adjacency(graph.edge_index, graph.edge_weight, graph.num_nodes)
    operator = normalize_symmetric(adjacency)
    vector_count = min(_RANDOM_ENTRY_COUNT // graph.num_nodes + 1, _MAX_RANDOM_VECTORS)
    generator = torch.Generator().manual_seed(0)
    random_bits = torch.randint(2, (graph.num_nodes, vector_count), generator=generator)

    previous = 2.0 * random_bits - 1
    current = operator @ previous
    first_moment = (previous * current).mean()
    moments = []
    for _ in range(_MOMENT_COUNT // 2):
        moments.append(2 * previous.square().mean() - 1)
        moments.append(2 * (previous * current).mean() - first_moment)
        previous, current = current, 2 * (operator @ current) - previous
    return torch.stack(moments).double().numpy()
