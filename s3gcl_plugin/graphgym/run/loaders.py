"""The data loader of each split, for a node-level, graph-level or link-level task."""

import math
from collections.abc import Iterable, Iterator
from copy import copy
from functools import lru_cache
from typing import Any

import torch
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg
from torch_geometric.loader import DataLoader
from torch_geometric.utils import cumsum

from s3gcl_plugin.datasets.splits import SPLITS
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.sampling import SubgraphSampler
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.data.graphs import count_splits
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.run.batches import SplitLoader
from s3gcl_plugin.graphgym.run.samplers import SAMPLERS, get_mini_batch_samplers
from s3gcl_plugin.tensors.memory import move_to_device

_CACHED_ATTRIBUTES = ("x", "edge_index", "edge_weight")
_move_to_device_cached = lru_cache(maxsize=len(_CACHED_ATTRIBUTES))(move_to_device)


def build_node_loaders(graph: Data, network: Any, ranks: Ranks) -> list[Iterable[Data]]:
    """Return a loader for each split of `graph`, after calling `network.prepare` if it exists."""
    has_prepare = hasattr(network, "prepare")
    # A graph that is only sampled stays in main memory, so it may be larger than GPU memory.
    needs_full_graph = has_prepare or "full_batch" in (cfg.train.sampler, cfg.val.sampler)
    full_graph = _move_graph_to_device(graph) if needs_full_graph else graph
    if has_prepare:
        network.prepare(full_graph)

    sampler = SubgraphSampler(graph) if get_mini_batch_samplers() else None
    full_batch = _add_batch_attributes(full_graph)
    is_self_supervised = isinstance(network, SelfSupervised)
    # Stock GraphGym collates a new batch every epoch, so components may modify it in place.
    may_be_modified = cfg.mem.inplace or load_plugins().has_third_party_components()
    needs_clone = may_be_modified and not is_self_supervised

    def generate_full_batch() -> Iterator[Data]:
        yield full_batch.clone() if needs_clone else copy(full_batch)

    loaders: list[Iterable[Data]] = []
    for split in SPLITS[: count_splits(graph)]:
        sampler_name = cfg.train.sampler if split == "train" else cfg.val.sampler
        if sampler is not None and sampler_name in SAMPLERS:
            split_ranks = ranks if split == "train" else Ranks()  # every rank evaluates all nodes
            loaders.append(SAMPLERS[sampler_name](sampler, split, split_ranks))
        else:
            loaders.append(SplitLoader(split, 1, generate_full_batch, dataset=[full_batch]))
    if is_self_supervised and network.method.batch_size:
        loaders[0] = _build_node_index_loader(full_graph, network.method.batch_size, ranks)
    return loaders


def build_dataset_loaders(datasets: list[Any], network: Any, ranks: Ranks) -> list[Iterable[Data]]:
    """Return a loader for each split of a graph-level or link-level task."""
    train_dataset, *eval_datasets = datasets
    if not isinstance(network, SelfSupervised):
        train_shard = _shard_dataset(train_dataset, ranks)
        train_loader: Iterable[Data] = _build_graph_loader(train_shard, "train")
    elif len(train_dataset) == 1:
        train_loader = build_node_loaders(train_dataset[0], network, ranks)[0]
    else:
        raise InputError(f"model.type {cfg.model.type} predicts the links of one graph only.")

    loaders = [train_loader]
    for dataset, split in zip(eval_datasets, SPLITS[1:], strict=False):
        loaders.append(_build_graph_loader(dataset, split))
    return loaders


def _build_node_index_loader(graph: Data, batch_size: int, ranks: Ranks) -> SplitLoader:
    """Return a loader of shuffled node indices, as `batch.nodes`, sharded across the ranks."""
    node_index = torch.arange(graph.num_nodes, device=graph.x.device)
    batch_count = ranks.count_steps(graph.num_nodes, batch_size)

    def generate_batches() -> Iterator[Data]:
        for batch_index in ranks.shard_into_batches(node_index, batch_count):
            yield Data(nodes=batch_index)

    return SplitLoader("train", batch_count, generate_batches)


def _add_batch_attributes(graph: Data) -> Data:
    """Return a shallow copy of `graph` with the attributes of a `Batch` of one graph."""
    graph = copy(graph)
    if "batch" not in graph:
        graph.batch = torch.zeros(graph.num_nodes, dtype=torch.long, device=cfg.get("device"))
    graph.ptr = cumsum(graph.batch.bincount())
    graph.num_graphs = len(graph.ptr) - 1
    return graph


def _move_graph_to_device(graph: Data) -> Data:
    """Return a copy of `graph` on `cfg.device`.

    Runs on the same graph get the same tensors, so that they can share precomputed inputs.
    """
    graph_copy = copy(graph)
    for key in _CACHED_ATTRIBUTES:
        if key in graph and graph[key].device != torch.device(cfg.device):
            graph_copy[key] = _move_to_device_cached(graph[key], cfg.device)
    if "cold_start_graph" in graph:  # `to` would move the nested graph of cold-start nodes in place
        graph_copy.cold_start_graph = copy(graph.cold_start_graph)
    return graph_copy.to(cfg.device)


def _shard_dataset(dataset: Any, ranks: Ranks) -> Any:
    """Return this rank's graphs. The first graphs are repeated to make the shards equally long."""
    if ranks.world_size == 1:
        return dataset
    shard_size = math.ceil(len(dataset) / ranks.world_size)
    indices = range(ranks.rank, shard_size * ranks.world_size, ranks.world_size)
    return [dataset[index % len(dataset)] for index in indices]


def _build_graph_loader(dataset: Any, split: str) -> SplitLoader:
    batch_size = cfg.train.batch_size
    is_training = split == "train"
    ends_with_single_graph = len(dataset) > 1 and len(dataset) % batch_size == 1
    loader = DataLoader(
        dataset,
        batch_size,
        shuffle=is_training,
        drop_last=is_training and ends_with_single_graph,  # BatchNorm can't train on one graph
        num_workers=cfg.num_workers,
    )
    return SplitLoader(split, len(loader), lambda: loader, dataset)
