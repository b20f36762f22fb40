"""Ridge regression on adjacency rows, solved from the labels that are given at prediction time.

Its weights would have a row for each node, so no model stores them.
"""

from collections.abc import Iterator, Sequence
from itertools import batched, islice

import torch
from torch import Tensor

from s3gcl_plugin.graph.adjacency_rows import build_adjacency_rows
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.ensemble.statistics import TrainingStatistics
from s3gcl_plugin.tensors.ridge import iterate_ridge

_L2_PENALTY = 1.0  # for rows of unit length
_STEPS = 10
_ELEMENT_CHUNK_SIZE = 2**23


def predict_from_adjacency_rows(
    graph: Graph, encoded: Tensor, masks: Sequence[Tensor], statistics: TrainingStatistics
) -> Iterator[Tensor]:
    """Yield for each of `masks` [N] the outputs [N, C] of a regression on the labels in it.

    The regression's targets are `encoded` [N, C] minus the prior.
    """
    rows = build_adjacency_rows(graph)
    train_nodes = torch.stack(list(masks)).any(0).nonzero().flatten()
    train_rows = rows[train_nodes]
    residuals = encoded[train_nodes] - statistics.prior
    zero_mean = encoded.new_zeros(graph.num_nodes)
    chunk_size = max(_ELEMENT_CHUNK_SIZE // encoded.numel(), 1)
    for mask_chunk in batched(masks, chunk_size, strict=False):
        train_mask = torch.stack(mask_chunk, 1)[train_nodes].float()
        train_mask = train_mask.repeat_interleave(encoded.size(1), 1)
        targets = residuals.repeat(1, len(mask_chunk))
        iterates = iterate_ridge(train_rows, zero_mean, targets, train_mask, _L2_PENALTY)
        weights, _ = next(islice(iterates, _STEPS - 1, None))
        outputs = rows @ weights
        yield from outputs.chunk(len(mask_chunk), 1)
