"""The steps of a training run, shared by :func:`train_method` and GraphGym's trainer."""

import logging
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.analysis import adjusted_homophily
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import simplify_edges
from s3gcl_plugin.graph.validation import get_edge_index
from s3gcl_plugin.losses.cross_pass import Loss
from s3gcl_plugin.tensors.randomness import generator_for

if TYPE_CHECKING:
    from torch_geometric.data import Data

    from s3gcl_plugin.methods.base import Method

_MIN_HOMOPHILY_EDGES = 40  # between training nodes, counting both directions

logger = logging.getLogger(__name__)


def build_training_graph(data: Data | Graph) -> Graph:
    """Validate `data`, and return its features, undirected edges and training homophily."""
    if isinstance(data, Dataset | Tensor):
        raise TypeError(
            f"data must be one graph, such as dataset[0], but is a {type(data).__name__}."
        )
    blocks = getattr(data, "blocks", ())
    graph = Graph.from_raw_arrays(data.x, get_edge_index(data), data.edge_weight, blocks)
    edge_index, edge_weight = simplify_edges(graph.edge_index, graph.edge_weight, graph.num_nodes)
    undirected = Graph(graph.x, edge_index, edge_weight, graph.blocks)
    y = get_training_labels(data)
    if y is not None and _is_binary_float(y):
        y = y.nan_to_num(-1).long()
    return remove_labels(undirected, y)


def _is_binary_float(y: Tensor) -> bool:
    """Return whether `y` has the classes 0.0 and 1.0, as a binary cross-entropy takes them."""
    if not y.is_floating_point():
        return False
    labels = y[~y.isnan()]
    return bool(((labels == 0) | (labels == 1)).all())


def get_training_labels(data: Data | Graph, include_validation: bool = False) -> Tensor | None:
    """Return `data.y` [N] with -1 outside `data.train_mask`, or with NaN if `y` is floating-point.

    The result is `None` unless `data` has one label and one mask entry for each node. With
    `include_validation`, the labels under a `data.val_mask` [N] are returned too.
    """
    y = getattr(data, "y", None)
    mask = getattr(data, "train_mask", None)
    if y is None or mask is None:
        return None
    y = torch.as_tensor(y)
    mask = torch.as_tensor(mask, device=y.device).bool()
    if y.numel() != data.num_nodes or mask.numel() != data.num_nodes:
        logger.warning(
            f"The labels are not used: y and train_mask need the shape [{data.num_nodes}], but "
            f"have {list(y.shape)} and {list(mask.shape)}. To use one of several splits, set "
            "data.train_mask = data.train_mask[:, split]."
        )
        return None
    mask = mask.flatten()
    val_mask = getattr(data, "val_mask", None) if include_validation else None
    if val_mask is not None:
        val_mask = torch.as_tensor(val_mask, device=y.device).bool().flatten()
        if val_mask.shape == mask.shape:
            mask = mask | val_mask
    return select_labels(y.flatten(), mask)


def select_labels(y: Tensor, mask: Tensor) -> Tensor:
    """Return `y` [N] with -1 outside `mask` [N], or with NaN if `y` is a regression target."""
    if y.is_floating_point():
        return y.where(mask.bool(), torch.nan)
    return y.long().where(mask.bool(), -1)


def remove_labels(graph: Graph, y: Tensor | None = None, mask: Tensor | None = None) -> Graph:
    """Return the input of a method, from a `Graph` or a PyG `Data`.

    Rare terms are dropped. The labels are reduced to one number: the homophily of the edges
    between training nodes.

    Args:
        graph: The graph.
        y: Classes [N], with -1 for none. `None`, or a regression target, gives no homophily.
        mask: The training nodes [N]. `None` means every node that has a class.
    """
    blocks = tuple(getattr(graph, "blocks", ()))
    homophily = _estimate_homophily(graph.edge_index, y, mask)
    unlabeled = Graph(graph.x, graph.edge_index, graph.edge_weight, blocks, homophily)
    return unlabeled.drop_rare_terms()


def _estimate_homophily(edge_index: Tensor, y: Tensor | None, mask: Tensor | None) -> float | None:
    if y is None or y.is_floating_point():
        return None
    y = y.to(edge_index.device, torch.long)
    is_labeled = y >= 0
    if mask is not None:
        is_labeled &= mask.to(y.device)
    labeled_edge_count = is_labeled[edge_index].all(0).sum()
    if labeled_edge_count < _MIN_HOMOPHILY_EDGES:
        return None
    homophily = adjusted_homophily(edge_index, y, is_labeled)
    return None if math.isnan(homophily) else homophily


def count_epochs(method: Method, num_nodes: int, max_epoch: int, default_max_steps: int = 0) -> int:
    """Return `max_epoch`, or the fewer epochs in which a prepared method reaches `max_steps`."""
    max_steps = method.max_steps or default_max_steps
    if not max_steps or not method.batch_size:
        return max_epoch
    epochs = math.ceil(max_steps * method.batch_size / num_nodes)
    return min(epochs, max_epoch)


def derive_epoch_seed(seed: int, epoch: int, rank: int = 0) -> int:
    """Return an epoch's seed. It depends on no earlier draw, so a resumed run is reproducible."""
    sequence = np.random.SeedSequence([seed, epoch, rank])
    return int(sequence.generate_state(1)[0])


def count_batches(num_nodes: int, batch_size: int, processes: int = 1) -> int:
    """Return the number of steps in an epoch, when each batch is split between `processes`."""
    max_count = max(num_nodes // processes // 2, 1)  # BatchNorm needs two rows
    return min(math.ceil(num_nodes / batch_size), max_count)


def shuffle_into_batches(
    nodes: Tensor, count: int, generator: torch.Generator | None = None
) -> tuple[Tensor, ...]:
    """Split `nodes` at random into `count` batches of nearly equal size."""
    generator = generator or generator_for(nodes.device)
    order = torch.randperm(len(nodes), generator=generator, device=nodes.device)
    return nodes[order].tensor_split(count)


def compute_step_loss(method: Method, graph: Graph, nodes: Tensor | None) -> Loss:
    """Return the loss of one step, over `nodes` or over all nodes."""
    loss = method.loss(graph, nodes)
    return Loss(loss, {}) if isinstance(loss, Tensor) else loss


def compute_epoch_loss(losses: Sequence[Tensor], epoch: int, base_lr: float) -> float:
    """Return the mean of an epoch's losses, or raise :class:`InputError` if it is not finite."""
    mean = torch.stack(list(losses)).mean().item()
    if not math.isfinite(mean):
        raise InputError(
            f"The loss became NaN or infinite in epoch {epoch}, so the run has stopped. "
            f"Try an optim.base_lr below {base_lr:g}."
        )
    return mean
