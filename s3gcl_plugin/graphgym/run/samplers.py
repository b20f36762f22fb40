"""`train.sampler` and `val.sampler`: the mini-batches of a supervised node task."""

from collections.abc import Iterator

import torch
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.graph.sampling import SubgraphSampler
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.run.batches import SplitLoader

_UNSUPPORTED_SAMPLERS = ("saint_node", "saint_edge", "saint_rw", "cluster")


def _build_neighbor_loader(sampler: SubgraphSampler, split: str, ranks: Ranks) -> SplitLoader:
    """Batch `train.batch_size` nodes of `split`, with `train.neighbor_sizes` neighbors per hop."""
    mask_key = f"{split}_mask"
    split_index = sampler.node_attributes[mask_key].nonzero().flatten()
    batch_count = ranks.count_steps(len(split_index), cfg.train.batch_size)

    def generate_batches() -> Iterator[Data]:
        generator = _create_generator(split)
        neighbor_sizes = cfg.train.neighbor_sizes[: cfg.gnn.layers_mp]
        for seed_nodes in ranks.shard_into_batches(split_index, batch_count, generator):
            batch = sampler.sample_neighborhood(seed_nodes, neighbor_sizes, generator)
            batch[mask_key][len(seed_nodes) :] = False  # only the seed nodes are scored
            yield batch

    return SplitLoader(split, batch_count, generate_batches)


def _build_random_node_loader(sampler: SubgraphSampler, split: str, ranks: Ranks) -> SplitLoader:
    """Batch the subgraphs induced by `train.batch_size` random nodes, some of them of `split`."""
    mask = sampler.node_attributes[f"{split}_mask"]
    split_index = mask.nonzero().flatten()
    other_index = (~mask).nonzero().flatten()
    max_batch_count = ranks.count_steps(len(split_index), batch_size=1)
    batch_count = min(ranks.count_steps(len(mask), cfg.train.batch_size), max_batch_count)

    def generate_batches() -> Iterator[Data]:
        generator = _create_generator(split)
        split_batches = ranks.shard_into_batches(split_index, batch_count, generator)
        other_batches = ranks.shard_into_batches(other_index, batch_count, generator)
        for split_nodes, other_nodes in zip(split_batches, other_batches, strict=True):
            yield sampler.induce_subgraph(torch.cat([split_nodes, other_nodes]))

    return SplitLoader(split, batch_count, generate_batches)


def _create_generator(split: str) -> torch.Generator | None:
    """Return a newly seeded generator for `val` and `test`, so that their batches never change."""
    return None if split == "train" else torch.Generator().manual_seed(cfg.seed)


SAMPLERS = {"neighbor": _build_neighbor_loader, "random_node": _build_random_node_loader}
"""The loader builders by sampler name. Each scores every node of a split once per epoch."""


def get_mini_batch_samplers() -> dict[str, str]:
    """Return the sampler keys whose value is not `full_batch`, with their values."""
    samplers = {"train.sampler": cfg.train.sampler, "val.sampler": cfg.val.sampler}
    return {key: name for key, name in samplers.items() if name != "full_batch"}


def check_samplers() -> None:
    """Raise :class:`InputError` for a sampler that can't run as configured."""
    for key, name in get_mini_batch_samplers().items():
        if name in _UNSUPPORTED_SAMPLERS:
            raise InputError(
                f"{key} {name} needs torch_sparse or pyg-lib, which this package "
                f"does not use. Choose {' or '.join(SAMPLERS)}, which need neither."
            )
        if name not in SAMPLERS:
            raise build_unknown_name_error(key, name, ["full_batch", *SAMPLERS])
        if cfg.dataset.task != "node":
            raise InputError(f"{key} {name} is for dataset.task node only.")
        if name == "neighbor":
            _check_neighbor_sizes()


def _check_neighbor_sizes() -> None:
    sizes = cfg.train.neighbor_sizes
    layer_count = cfg.gnn.layers_mp
    are_valid = all(type(size) is int and (size > 0 or size == -1) for size in sizes)
    if not are_valid or len(sizes) < layer_count:
        raise InputError(
            f"train.neighbor_sizes needs a positive count, or -1 for all, for each of "
            f"{layer_count} layers, but is {sizes}."
        )
