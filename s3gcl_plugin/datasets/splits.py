"""Training, validation and test splits of a graph's nodes, and of a data set's graphs.

No function here modifies its input or uses the global random generators.
"""

import math
from collections.abc import Sequence
from copy import copy

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, Dataset
from torch_geometric.utils import index_to_mask, mask_to_index

from s3gcl_plugin.errors import InputError

SPLITS = ("train", "val", "test")
"""The names of the splits."""
MASKS = tuple(f"{split}_mask" for split in SPLITS)
"""The attributes of a graph that hold its node splits."""

_ROUNDING_TOLERANCE = 1e-6  # keeps a boundary such as 79.99999999999999 at 80


def partition_randomly(items: Tensor, ratios: Sequence[float], seed: int) -> tuple[Tensor, ...]:
    """Shuffle `items` with `numpy.random.default_rng(seed)`, and partition them by `ratios`."""
    permutation = np.random.default_rng(seed).permutation(len(items))
    shuffled = items[torch.from_numpy(permutation)]
    fractions = np.cumsum(ratios)[:-1] / sum(ratios)
    boundaries = [int(fraction * len(items) + _ROUNDING_TOLERANCE) for fraction in fractions]
    return shuffled.tensor_split(boundaries)


def get_labelled_mask(data: Data) -> Tensor:
    """Return the mask [N] of the nodes with a label. A negative integer or NaN is missing."""
    if data.y is None:
        return torch.zeros(data.num_nodes, dtype=torch.bool)
    labels = data.y.reshape(len(data.y), -1)
    is_missing = labels.isnan() if labels.is_floating_point() else labels < 0
    return ~is_missing.any(1)


def split_randomly(data: Data, ratios: Sequence[float], seed: int) -> Data:
    """Return `data` with masks that split its labelled nodes at random.

    Args:
        data: The graph.
        ratios: The relative sizes of the splits. With two ratios, `test_mask` is empty.
        seed: The seed of the permutation.
    """
    is_valid = all(0 <= ratio < math.inf for ratio in ratios) and sum(ratios) > 0
    if len(ratios) not in (2, 3) or not is_valid:
        raise InputError(
            "The split ratios must be two or three non-negative numbers with a positive sum, "
            f"but are {list(ratios)}."
        )
    mask_ratios = dict.fromkeys(MASKS, 0.0) | dict(zip(MASKS, ratios, strict=False))
    data = copy(data)
    _assign_masks(data, get_labelled_mask(data), mask_ratios, seed)
    return data


def select_predefined_split(data: Data, ratios: Sequence[float], split_index: int) -> Data:
    """Return `data` with one of its predefined splits, as masks [N].

    Args:
        data: The graph. Each mask that it has is [N] or [N, splits].
        ratios: The relative sizes of the splits. A mask that `data` lacks is sampled from the
            labelled nodes in no other mask, or from the training nodes if there is none.
        split_index: The column of the masks, modulo their number. It is also the seed.
    """
    data = copy(data)
    labelled_mask = get_labelled_mask(data)
    assigned_mask = torch.zeros_like(labelled_mask)
    for key in MASKS:
        if key not in data:
            continue
        masks = data[key].bool().reshape(data.num_nodes, -1)
        data[key] = masks[:, split_index % masks.size(1)] & labelled_mask
        if (assigned_mask & data[key]).any():
            raise InputError(f"The graph's {key} shares nodes with another of its masks.")
        assigned_mask |= data[key]

    missing = {key: ratio for key, ratio in zip(MASKS, ratios, strict=False) if key not in data}
    if "test_mask" not in data:
        data.test_mask = torch.zeros_like(labelled_mask)  # with two ratios, it stays empty
    if not missing:
        return data

    available_mask = labelled_mask & ~assigned_mask
    if not available_mask.any() and "train_mask" not in missing:
        missing = {"train_mask": ratios[0], **missing}
        available_mask = data.train_mask
    _assign_masks(data, available_mask, missing, split_index)
    return data


def check_split(data: Data, is_classification: bool, num_splits: int = 3) -> None:
    """Raise :class:`InputError` if one of the first `num_splits` is empty or has one class only."""
    has_one_class_per_node = is_classification and data.y.numel() == data.num_nodes
    for split in SPLITS[:num_splits]:
        labels = data.y[data[f"{split}_mask"]]
        if len(labels) == 0:
            raise InputError(f"The {split} split has no labelled node.")
        if has_one_class_per_node and len(labels.unique()) == 1:
            raise InputError(
                f"The {split} split holds one class only, so its metrics would be meaningless."
            )


def hold_out_cold_start_nodes(data: Data, seed: int) -> Data:
    """Remove the test nodes and half of the validation nodes, with their edges.

    Returns:
        The remaining subgraph. Its attribute `cold_start_graph` has the cold-start nodes, and no
        edges. In both graphs, `original_index` holds each node's index in `data`.
    """
    val_index, _ = partition_randomly(mask_to_index(data.val_mask), (0.5, 0.5), seed)
    cold_start_mask = data.test_mask | index_to_mask(val_index, data.num_nodes)
    subgraph = data.subgraph(~cold_start_mask)
    subgraph.original_index = mask_to_index(~cold_start_mask)
    subgraph.cold_start_graph = Data(
        x=data.x[cold_start_mask],
        y=data.y[cold_start_mask],
        original_index=mask_to_index(cold_start_mask),
        edge_index=data.edge_index[:, :0],
        **{key: data[key][cold_start_mask] for key in MASKS},
    )
    return subgraph


def list_node_graphs(data: Data) -> list[Data]:
    """Return `data`, followed by the graph of its cold-start nodes if it has any."""
    return [data, data.cold_start_graph] if "cold_start_graph" in data else [data]


def concat_node_attribute(data: Data, key: str) -> Tensor:
    """Return the attribute `key` of the nodes, followed by that of any cold-start nodes."""
    if "cold_start_graph" not in data:
        return data[key]
    return torch.cat([data[key], data.cold_start_graph[key]])


def split_graphs(
    dataset: Dataset | Sequence[Data], ratios: Sequence[float], seed: int
) -> list[Dataset | Sequence[Data]]:
    """Return a subset of the graphs for each split.

    Args:
        dataset: The graphs. A predefined split in `train_graph_index`, `val_graph_index` and
            `test_graph_index` takes precedence over `ratios`.
        ratios: The relative sizes of a random split.
        seed: The seed of a random split.
    """
    if "train_graph_index" in getattr(dataset, "_data", ()):
        dataset, split_indices = _extract_graph_indices(dataset)
    else:
        split_indices = list(partition_randomly(torch.arange(len(dataset)), ratios, seed))
    if any(len(index) == 0 for index in split_indices):
        raise InputError(f"{len(dataset)} graphs are too few for the split ratios {list(ratios)}.")
    if isinstance(dataset, Dataset):
        return [dataset[index] for index in split_indices]
    return [[dataset[i] for i in index.tolist()] for index in split_indices]


def _extract_graph_indices(dataset: Dataset) -> tuple[Dataset, list[Tensor]]:
    """Return a copy of `dataset` without its `*_graph_index` attributes, and their values."""
    dataset = copy(dataset)
    dataset.data = copy(dataset._data)
    split_indices = []
    for split in SPLITS:
        index = dataset._data.pop(f"{split}_graph_index", None)
        if index is not None:
            split_indices.append(torch.as_tensor(index).long())
    return dataset, split_indices


def _assign_masks(data: Data, node_mask: Tensor, mask_ratios: dict[str, float], seed: int) -> None:
    """Partition the nodes in `node_mask`, and store one mask for each key of `mask_ratios`."""
    split_indices = partition_randomly(mask_to_index(node_mask), list(mask_ratios.values()), seed)
    for key, index in zip(mask_ratios, split_indices, strict=True):
        data[key] = index_to_mask(index, data.num_nodes)
