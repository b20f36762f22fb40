"""S3GCL's cross-pass loss as a function of plain tensors."""

from torch import Tensor

from s3gcl_plugin.graph.positives import build_knn_positives, structural_positives
from s3gcl_plugin.losses.cross_pass import (
    DEFAULT_LOW_PASS_WEIGHT,
    CrossPassLoss,
    Positives,
    Views,
)


def cross_pass_loss(
    z_full: Tensor,
    z_low: Tensor,
    z_high: Tensor,
    edge_index: Tensor,
    knn_index: Tensor,
    *,
    alpha: float = DEFAULT_LOW_PASS_WEIGHT,
    temperature: float = 0.5,
    negatives: int = 0,
    include_self: bool = True,
    exclude_positives: bool = False,
) -> Tensor:
    r"""The loss of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_ (Eq. 10 to 12).

    .. math::
        \alpha L(Z^f, Z^l, \text{graph neighbours})
        + (1 - \alpha) L(Z^f, Z^h, \text{feature neighbours})

    :class:`CrossPassLoss` defines :math:`L`. This function builds the positives on every call.
    To build them once for a fixed graph, use that class.

    Args:
        z_full: The full-pass view [N, D], which is the MLP's output.
        z_low: The low-pass view [N, D].
        z_high: The high-pass view [N, D].
        edge_index: The edges [2, E], which give the positives in `z_low`. They are treated as
            undirected, and self-loops and repeated edges are ignored.
        knn_index: Each node's k nearest neighbours in feature space [N, k], as `topk` returns
            them, which are its positives in `z_high`. A node's own index is ignored.
        alpha: The weight of the low-pass term, between 0 and 1.
        temperature: The softmax temperature :math:`\tau`.
        negatives: The number of nodes that are sampled for the denominator, or 0 for all.
        include_self: Whether each node is also its own positive. A node with no other positive
            always is.
        exclude_positives: Whether an anchor's denominator omits its positives, as in the authors'
            code. By default it omits the anchor alone, as in the paper.

    Returns:
        The loss, as a scalar tensor.

    Raises:
        ValueError: A shape, a node index or an option is invalid.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.losses import cross_pass_loss
        >>> z = torch.eye(4)
        >>> edge_index = torch.tensor([[0, 2], [1, 3]])
        >>> knn_index = torch.tensor([[2], [3], [0], [1]])
        >>> cross_pass_loss(z, z, z, edge_index, knn_index)
        tensor(0.0986)
    """
    loss = CrossPassLoss(alpha, temperature, negatives, exclude_positives)
    views = Views(z_full, z_low, z_high)
    _check_shapes(views, edge_index, knn_index)
    num_nodes = len(z_full)
    _check_node_indices("edge_index", edge_index, num_nodes)
    _check_node_indices("knn_index", knn_index, num_nodes)

    structural = structural_positives(edge_index, None, num_nodes, include_self=include_self)
    semantic = build_knn_positives(knn_index.long(), include_self=include_self)
    return loss(views, Positives(structural, semantic)).value


def _check_shapes(views: Views, edge_index: Tensor, knn_index: Tensor) -> None:
    shape = list(views.full.shape)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(f"z_full must have a non-empty shape [N, D], but has {shape}.")
    for name, view in (("z_low", views.low), ("z_high", views.high)):
        if list(view.shape) != shape:
            raise ValueError(f"{name} must have the shape {shape}, but has {list(view.shape)}.")
    if edge_index.dim() != 2 or len(edge_index) != 2:
        raise ValueError(
            f"edge_index must have the shape [2, E], but has {list(edge_index.shape)}."
        )
    if knn_index.dim() != 2 or len(knn_index) != shape[0]:
        raise ValueError(
            f"knn_index must have the shape [{shape[0]}, k], but has {list(knn_index.shape)}."
        )


def _check_node_indices(name: str, indices: Tensor, num_nodes: int) -> None:
    if indices.is_floating_point():
        raise ValueError(f"{name} must have an integer dtype, but has {indices.dtype}.")
    invalid = indices[(indices < 0) | (indices >= num_nodes)]
    if len(invalid):
        raise ValueError(
            f"{name} contains node {int(invalid[0])}, but there are {num_nodes} nodes."
        )
