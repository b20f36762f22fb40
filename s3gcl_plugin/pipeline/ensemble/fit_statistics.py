"""Computing the statistics of the training graph."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.graph.adjacency_rows import choose_adjacency_rank
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.methods.scaling import fit_mlp_scaler
from s3gcl_plugin.pipeline.ensemble.statistics import StoredScaler, TrainingStatistics
from s3gcl_plugin.tensors.blocks import Block
from s3gcl_plugin.tensors.columns import is_bag_of_words, is_mostly_zero
from s3gcl_plugin.tensors.sparse import Features, slice_columns

_MAX_PRINCIPAL_AXES = 64
_MAX_TABULAR_COLUMNS = 128
_MAX_SAMPLE_ROWS = 4096


def fit_statistics(node_inputs: NodeInputs, target: Target) -> TrainingStatistics:
    """Return the statistics of the training graph `node_inputs`, which must have labels."""
    graph = node_inputs.graph
    prior, label_rate = _fit_label_statistics(node_inputs, target)
    embedding_mean, principal_axes = _fit_principal_axes(node_inputs.z)
    scaler = None
    column_index = torch.arange(0)
    if graph.has_features:
        fitted_scaler = fit_mlp_scaler(graph.x, "auto", graph.blocks, min_tfidf_nodes=0)
        scaler = StoredScaler(**fitted_scaler.state_dict())
        column_index = _select_tabular_columns(graph.x, graph.blocks)

    return TrainingStatistics(
        scaler=scaler,
        column_index=column_index,
        embedding_mean=embedding_mean,
        principal_axes=principal_axes,
        prior=prior,
        label_rate=label_rate,
        connected_node_count=int(graph.degree.count_nonzero()),
        adjacency_rank=choose_adjacency_rank(graph.num_nodes),
    )


def refit_label_statistics(
    statistics: TrainingStatistics, node_inputs: NodeInputs, target: Target
) -> TrainingStatistics:
    """Return `statistics` for `node_inputs`, which is the same graph with other labels."""
    prior, label_rate = _fit_label_statistics(node_inputs, target)
    arguments = statistics.get_config()
    arguments.update(statistics.named_buffers(recurse=False), prior=prior, label_rate=label_rate)
    return TrainingStatistics(**arguments)


def is_wide_and_sparse(x: Features) -> bool:
    """Return whether `x` has many columns and is mostly zero, as a bag of words is."""
    return x.shape[1] > 4 * _MAX_TABULAR_COLUMNS and is_mostly_zero(x)


def _fit_label_statistics(node_inputs: NodeInputs, target: Target) -> tuple[Tensor, float]:
    """Return the mean encoded label [C], and the labelled fraction of the connected nodes."""
    assert node_inputs.y is not None
    labelled_mask = target.get_labelled_mask(node_inputs.y)
    encoded = target.encode(node_inputs.y[labelled_mask])
    # One pseudo-observation keeps the prior of every class above 0.
    pseudo_label = target.apply_inverse_link(encoded.new_zeros(target.width))
    prior = (encoded.sum(0) + pseudo_label) / (len(encoded) + 1)

    connected_mask = node_inputs.graph.degree > 0
    labelled_count = (labelled_mask & connected_mask).sum()
    label_rate = labelled_count.clamp(min=1) / connected_mask.sum().clamp(min=1)
    return prior, float(label_rate)


def _select_tabular_columns(x: Features, blocks: Sequence[Block]) -> Tensor:
    """Return the indices of the densest tabular columns.

    Trees gain nothing from single words or from the components of a vector column.
    """
    width = x.shape[1]
    if blocks:
        width = sum(block.width for block in blocks if block.kind == "columns")
    stride = math.ceil(len(x) / _MAX_SAMPLE_ROWS)
    sample = slice_columns(x[torch.arange(0, len(x), stride)], 0, width)
    if is_wide_and_sparse(sample) and is_bag_of_words(sample):
        return torch.arange(0)
    nonzero_counts = sample.to_dense().count_nonzero(0)
    return nonzero_counts.argsort(descending=True, stable=True)[:_MAX_TABULAR_COLUMNS]


def _fit_principal_axes(z: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the mean [D] and the principal axes [D, rank] of `z`, or empty tensors for `None`."""
    if z is None:
        return torch.zeros(0, dtype=torch.float32), torch.zeros(0, 0, dtype=torch.float32)
    stride = math.ceil(len(z) / _MAX_SAMPLE_ROWS)
    sample = z[::stride]
    mean = sample.mean(0)
    return mean, compute_singular_vectors(sample - mean, _MAX_PRINCIPAL_AXES)
