"""Training, validation and test splits of a graph's edges, for link prediction."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy

import torch
from torch import Tensor
from torch_geometric import transforms as T
from torch_geometric.data import Data
from torch_geometric.utils import negative_sampling

from s3gcl_plugin.datasets.splits import MASKS, SPLITS
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tensors.randomness import seed_global_generators

_LABEL_KEYS = ("y", "edge_label", *MASKS)


def split_links(
    graph: Data,
    ratios: Sequence[float],
    seed: int,
    negative_ratio: float = 1.0,
    disjoint_train_ratio: float = 0.0,
) -> list[Data]:
    """Split the undirected edges of `graph` at random, and sample negative pairs for each split.

    No split's `edge_index` has a validation or test edge that it is scored on, in either direction.
    The global random generators keep their state.

    Args:
        graph: The graph, on the CPU. Its labels, masks and non-tensor attributes are dropped.
        ratios: The fractions of training, validation and, optionally, test edges.
        seed: The seed of the split and of the negative pairs.
        negative_ratio: The number of negative pairs for each positive one.
        disjoint_train_ratio: The fraction of the training edges that supervise, and are removed
            from the training graph. With 0, every training edge supervises and passes messages.

    Returns:
        A graph for each ratio, with pairs `{split}_edge_index` [2, P] and their
        `{split}_edge_label` [P].
    """
    graph = _build_unlabelled_graph(graph)
    _check_edge_count(graph, ratios, negative_ratio)
    link_split = T.RandomLinkSplit(
        num_val=float(ratios[1]),
        num_test=float(sum(ratios[2:])),
        is_undirected=True,
        add_negative_train_samples=False,  # these would avoid the held-out edges, and so leak them
        neg_sampling_ratio=negative_ratio,
        disjoint_train_ratio=disjoint_train_ratio,
    )
    with _fork_global_generators(seed):
        split_graphs = list(link_split(graph)[: len(ratios)])
        for split, split_graph in zip(SPLITS, split_graphs, strict=False):
            split_graph[f"{split}_edge_index"] = split_graph.pop("edge_label_index")
            split_graph[f"{split}_edge_label"] = split_graph.pop("edge_label")
        split_graphs[0] = resample_negative_pairs(split_graphs[0], negative_ratio)
    return split_graphs


def resample_negative_pairs(graph: Data, negative_ratio: float = 1.0) -> Data:
    """Return the training `graph` with new negative pairs in `train_edge_index`.

    Like PyG's random transforms, it draws from the global generators.
    """
    positives = graph.train_edge_index[:, graph.train_edge_label == 1]
    known_edges = torch.cat([graph.edge_index, positives, positives.flip(0)], 1)
    negative_count = max(int(positives.size(1) * negative_ratio), 1)
    negatives = negative_sampling(known_edges, graph.num_nodes, negative_count)

    graph = copy(graph)
    graph.train_edge_index = torch.cat([positives, negatives], 1)
    graph.train_edge_label = torch.zeros(graph.train_edge_index.size(1), device=positives.device)
    graph.train_edge_label[: positives.size(1)] = 1
    return graph


def _build_unlabelled_graph(graph: Data) -> Data:
    """Return the tensors of `graph` except its labels, with undirected edges and no self-loops."""
    tensors = {
        key: value for key, value in graph if isinstance(value, Tensor) and key not in _LABEL_KEYS
    }
    simplify = T.Compose([T.RemoveSelfLoops(), T.ToUndirected("max")])
    return simplify(Data(**tensors, num_nodes=graph.num_nodes))


def _check_edge_count(graph: Data, ratios: Sequence[float], negative_ratio: float) -> None:
    smallest_split_size = graph.num_edges // 2 * min(ratios)
    if smallest_split_size * negative_ratio < 1:
        raise InputError(f"The graph has too few edges for the split ratios {list(ratios)}.")
    if graph.num_edges >= graph.num_nodes * (graph.num_nodes - 1):
        raise InputError("The graph is complete, so it has no negative pair to sample.")


@contextmanager
def _fork_global_generators(seed: int) -> Iterator[None]:
    """Seed Python's and torch's CPU generators within the block. PyG's samplers accept no other."""
    with seed_global_generators(seed, torch.device("cpu")):
        python_state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
