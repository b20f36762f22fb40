"""The linear probe: a linear classifier on a readout of frozen embeddings."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.block_weights import MAX_PARTS, list_weight_factors
from s3gcl_plugin.evaluation.linear_classifier import Examples, fit_linear_classifier
from s3gcl_plugin.evaluation.metrics import compute_classification_metrics
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.options import ProbeOptions
from s3gcl_plugin.evaluation.targets import ClassificationTarget, Target
from s3gcl_plugin.evaluation.validation import (
    validate_classes,
    validate_embeddings,
    validate_masks,
)
from s3gcl_plugin.graph.adjacency_rows import choose_adjacency_rank
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.tensors.precision import autocast

if TYPE_CHECKING:
    from torch_geometric.data import Data


@torch.no_grad()
def evaluate_linear_probe(
    z: Tensor,
    data: Data,
    *,
    split: int = 0,
    parts: Sequence[int] | None = None,
    hops: int = 0,
    max_nodes: int = ProbeOptions.max_nodes,
) -> dict[str, float]:
    """Fit a linear classifier on frozen node embeddings, and return its test metrics.

    This is the linear evaluation protocol of the `S3GCL paper
    <https://proceedings.mlr.press/v235/wan24g.html>`_, with the probe of `probe.head linear`.
    Ridge and logistic regressions are fitted on `train_mask`. The five with the lowest
    cross-entropy on `val_mask` are averaged. The labels in `test_mask` only enter the metrics.
    The result is deterministic, and no gradient flows to `z`.

    Args:
        z: The embeddings [N, D].
        data: The graph, with classes `y` [N], and `train_mask`, `val_mask` and `test_mask`, each
            [N] or [N, splits]. A negative class or NaN is a missing label.
        split: The column of the masks that are [N, splits].
        parts: The widths of two parts of an embedding, such as a method's `parts`. Their relative
            weight is then selected on `val_mask`. By default `z` is one part.
        hops: If positive, the probe reads the :class:`~s3gcl_plugin.nn.Readout` of `z` in `data`,
            with this many hops. The weights of its blocks are selected on `val_mask`.
        max_nodes: The probe is fitted and selected on samples of at most this many nodes.

    Returns:
        The test `accuracy` and the macro-averaged `f1`, as fractions. With two classes, `f1` is
        that of the greater class, and its `precision`, `recall` and ROC `auc` are added.

    Raises:
        InputError: `z` is not finite, a shape is wrong, or a mask is missing, empty or overlaps
            another.

    Example:
        >>> from s3gcl_plugin.datasets import CSBM
        >>> from s3gcl_plugin.evaluation import evaluate_linear_probe
        >>> data = CSBM(num_nodes=300, num_features=16, mu=500.0)[0]
        >>> metrics = evaluate_linear_probe(data.x, data)
        >>> sorted(metrics)
        ['accuracy', 'auc', 'f1', 'precision', 'recall']
        >>> metrics["accuracy"] > 0.9
        True
    """
    max_nodes = ProbeOptions(max_nodes=max_nodes).max_nodes
    z = validate_embeddings(z)
    readout = Readout(hops, choose_adjacency_rank(len(z)))
    y = validate_classes(data, len(z)).to(z.device)
    train_mask, val_mask, test_mask = validate_masks(data, y, split)
    parts = _validate_parts(parts, z.size(1))
    graph = _build_readout_graph(z, data, hops)
    if len(y[train_mask].unique()) < 2:
        raise InputError("data.train_mask must select at least 2 classes, but selects 1.")

    fitted_classes = y[train_mask | val_mask].unique()
    target = ClassificationTarget(tuple(fitted_classes.tolist()))
    class_index = torch.searchsorted(fitted_classes, y.contiguous())
    train = NodeInputs(graph, z, target.mask_labels(class_index, ~train_mask))
    val = NodeInputs(graph, z, target.mask_labels(class_index, ~val_mask))
    with autocast(z.device, "fp32"):
        weight, bias = fit_linear_probe(train, val, target, parts, readout, max_nodes)
        logits = readout.apply_linear(z, graph, weight, bias)
    return _compute_test_metrics(y[test_mask], logits[test_mask], fitted_classes)


def fit_linear_probe(
    train: NodeInputs,
    val: NodeInputs,
    target: Target,
    parts: Sequence[int],
    readout: Readout,
    max_nodes: int,
) -> tuple[Tensor, Tensor]:
    """Return the weight and the bias of a linear layer on `readout`.

    Args:
        train: Embeddings, with the labels that the probe is fitted on.
        val: The same or other nodes, with the labels that select the hyperparameters.
        target: The classes.
        parts: The widths of the one or two parts of an embedding, such as learned and skip.
        readout: The readout of the embeddings.
        max_nodes: The maximum number of training labels, and of validation labels.
    """
    assert train.y is not None and val.y is not None
    train_index = _sample_nodes(target.get_labelled_mask(train.y), max_nodes)
    val_index = _sample_nodes(target.get_labelled_mask(val.y), max_nodes)
    if train.graph is val.graph and train.z is val.z:
        rows = readout(train.z, train.graph, torch.cat([train_index, val_index]))
        train_rows, val_rows = rows.split([len(train_index), len(val_index)])
    else:
        train_rows = readout(train.z, train.graph, train_index)
        val_rows = readout(val.z, val.graph, val_index)
    blocks = readout.list_blocks(parts)
    return fit_linear_classifier(
        Examples(train_rows, train.y[train_index]),
        Examples(val_rows, val.y[val_index]),
        num_classes=target.width,
        block_widths=[block.width for block in blocks],
        weight_factors=list_weight_factors(blocks),
    )


def _sample_nodes(mask: Tensor, max_nodes: int) -> Tensor:
    """Return the indices of at most `max_nodes` nodes in `mask`, the same ones at every call."""
    node_index = mask.nonzero().squeeze(1)
    if len(node_index) <= max_nodes:
        return node_index
    generator = torch.Generator().manual_seed(0)
    permutation = torch.randperm(len(node_index), generator=generator)
    return node_index[permutation[:max_nodes]]


def _validate_parts(parts: Sequence[int] | None, num_channels: int) -> Sequence[int]:
    if parts is None:
        return [num_channels]
    if not 1 <= len(parts) <= MAX_PARTS or min(parts) < 0 or sum(parts) != num_channels:
        raise InputError(
            f"parts must be one or two widths whose sum is {num_channels}, the width of z, "
            f"but is {list(parts)}."
        )
    return parts


def _build_readout_graph(z: Tensor, data: Data, hops: int) -> Graph:
    if hops == 0:
        return Graph.from_features(z)
    if getattr(data, "edge_index", None) is None:
        raise InputError(f"hops={hops} needs data.edge_index, which is missing.")
    x = z if getattr(data, "x", None) is None else data.x
    graph = Graph.from_raw_arrays(x, data.edge_index, getattr(data, "edge_weight", None))
    return graph.to(z.device)


def _compute_test_metrics(y: Tensor, logits: Tensor, fitted_classes: Tensor) -> dict[str, float]:
    """Score `logits` of `fitted_classes`. A class that only `y` has is never predicted."""
    all_classes = torch.cat([fitted_classes, y]).unique()
    all_logits = logits.new_full((len(y), len(all_classes)), -torch.inf)
    all_logits[:, torch.isin(all_classes, fitted_classes)] = logits
    return compute_classification_metrics(torch.searchsorted(all_classes, y), all_logits)
