"""Measures of a graph's label homophily and of its signals' frequencies."""

import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric, simplify_edges


def edge_homophily(edge_index: Tensor, y: Tensor, mask: Tensor | None = None) -> float:
    """Return the fraction of edges whose endpoints have the same class.

    This is Eq. 2 of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_. Each undirected
    edge counts once. Self-loops and edges with an unlabelled endpoint are ignored.

    Args:
        edge_index: The edges [2, E].
        y: The classes [N], with -1 for an unlabelled node.
        mask: The nodes [N] whose labels may be read, such as the training nodes.

    Returns:
        A value from 0 to 1, or NaN if no edge has two labelled endpoints.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.analysis import edge_homophily
        >>> cycle = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
        >>> edge_homophily(cycle, torch.tensor([0, 0, 1, 1]))
        0.5
    """
    source_class, target_class = _get_endpoint_classes(edge_index, y, mask)
    return float((source_class == target_class).double().mean())


def adjusted_homophily(edge_index: Tensor, y: Tensor, mask: Tensor | None = None) -> float:
    r"""Return :func:`edge_homophily` corrected for chance (Platonov et al. 2023).

    .. math:: h_{adj} = \frac{h - \sum_c p_c^2}{1 - \sum_c p_c^2}

    where :math:`p_c` is the fraction of edge endpoints in class :math:`c`.

    Args:
        edge_index: The edges [2, E].
        y: The classes [N], with -1 for an unlabelled node.
        mask: The nodes [N] whose labels may be read, such as the training nodes.

    Returns:
        A value from -1 to 1, which is 0 if edges are independent of classes. It is NaN if the
        edges between labelled nodes touch fewer than two classes.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.analysis import adjusted_homophily
        >>> cycle = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
        >>> adjusted_homophily(cycle, torch.tensor([0, 1, 0, 1]))
        -1.0
    """
    source_class, target_class = _get_endpoint_classes(edge_index, y, mask)
    observed = (source_class == target_class).double().mean()
    class_fractions = source_class.bincount().double() / len(source_class)
    expected = class_fractions.square().sum()
    return float((observed - expected) / (1 - expected))


def signal_frequency(x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
    r"""Return the graph frequency of each column of `x`.

    This is Definition 2.2 of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_:
    :math:`x^\top L x / 2` for a column :math:`x` at unit length, with the normalised Laplacian.

    Args:
        x: The signals [N, F].
        edge_index: The edges [2, E], which are treated as undirected.
        edge_weight: The edge weights [E], or `None` for equal weights.

    Returns:
        The frequencies [F], from 0 for a signal that is smooth over the edges to 1 for one that
        alternates in sign.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.analysis import signal_frequency
        >>> x = torch.tensor([[1.0, 1.0], [1.0, -1.0]])
        >>> signal_frequency(x, torch.tensor([[0], [1]])).round(decimals=2)
        tensor([0., 1.])
    """
    signals = F.normalize(x, dim=0)
    operator = normalize_symmetric(build_adjacency(edge_index, edge_weight, len(x)))
    laplacian_product = signals - operator @ signals
    return (signals * laplacian_product).sum(0) / 2


def _get_endpoint_classes(edge_index: Tensor, y: Tensor, mask: Tensor | None) -> Tensor:
    """Return the classes [2, E] of the edges between labelled nodes, in both directions."""
    is_labeled = y >= 0 if mask is None else mask & (y >= 0)
    edge_mask = is_labeled[edge_index].all(0)
    labeled_edges, _ = simplify_edges(edge_index[:, edge_mask], None, len(y))
    return y[labeled_edges]
