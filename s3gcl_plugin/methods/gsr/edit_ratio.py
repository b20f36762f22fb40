"""Edit-ratio selection: labels choose how many edges GSR adds and removes, but never which."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import build_adjacency, compute_median_weight
from s3gcl_plugin.graph.selection import encode_pairs
from s3gcl_plugin.methods.gsr.editing import EdgeEdits
from s3gcl_plugin.methods.gsr.pretraining import EdgeMasker
from s3gcl_plugin.methods.gsr.views import compute_lsa_view
from s3gcl_plugin.tensors.ridge import compute_leave_one_out_residuals
from s3gcl_plugin.tensors.sparse import SparseMatrix

ADD_FRACTIONS = (0.0, 0.125, 0.25, 0.5, 1.0)
"""The candidate numbers of additions, as fractions of the largest."""
REMOVE_RATIOS = (0.0, 0.3, 0.5, 0.75, 0.9)
"""The candidate values of `remove_ratio`."""

_MIN_LABELS = 30
_MAX_LABELS = 20_000
_MAX_CLASSES = 1000
_FEATURE_RANK = 128
_RIDGE_PENALTY = 0.3
_SOFTMAX_TEMPERATURE = 0.1
_MIN_STANDARD_ERRORS = 2.5
_MARGIN = 0.05  # the relative gain that is required for each unit of the two ratios


def has_enough_labels(y: Tensor) -> bool:
    """Return whether `y` [N], with -1 or NaN for no label, has enough labels, not all equal."""
    labels = y[_is_labeled(y)]
    return len(labels) >= _MIN_LABELS and bool((labels != labels[0]).any())


def select_edit_counts(
    graph: Graph,
    y: Tensor,
    edits: EdgeEdits,
    add_counts: Sequence[int],
    remove_counts: Sequence[int],
) -> tuple[int, int]:
    """Return the numbers of additions and removals with which a linear GCN predicts `y` best.

    That network is a ridge regression on Â²X (Wu et al. 2019), scored by leave-one-out
    cross-validation. A candidate must be significantly better than the one with the fewest edits.

    Args:
        graph: The input graph.
        y: The labels [N], with -1 or NaN for none.
        edits: The largest edits, in the order in which they are made.
        add_counts: The candidate numbers of `edits.added`, in ascending order.
        remove_counts: The candidate numbers of `edits.removed`, in ascending order.
    """
    nodes = _is_labeled(y).nonzero().flatten()
    stride = math.ceil(len(nodes) / _MAX_LABELS)
    nodes = nodes[::stride]
    x = compute_lsa_view(graph, _FEATURE_RANK)
    build_operator = _create_operator_factory(graph, edits)

    candidates = list(product(add_counts, remove_counts))
    candidate_errors = []
    for add_count, remove_count in candidates:
        operator = build_operator(add_count, remove_count)
        propagated = operator[nodes] @ (operator @ x)
        candidate_errors.append(_compute_errors(propagated, y[nodes]))

    errors = torch.stack(candidate_errors)
    deviation, gain = torch.std_mean(errors[0] - errors, 1)
    # Where the graph is informative, edits help this linear model even if they harm a GCN a little.
    baseline_error = errors[0].mean()
    chance_error = _compute_errors(x.new_zeros(len(nodes), 1), y[nodes]).mean()
    error_scale = baseline_error.minimum(chance_error - baseline_error).clamp(min=0)
    edit_counts = errors.new_tensor(candidates).sum(1)
    edit_ratios = (edit_counts - edit_counts[0]) / graph.edges.size(1)
    margin = _MARGIN * edit_ratios * error_scale
    is_eligible = gain > margin + _MIN_STANDARD_ERRORS * deviation / len(nodes) ** 0.5
    is_eligible[0] = True
    return candidates[int(gain.where(is_eligible, -1).argmax())]


def _create_operator_factory(graph: Graph, edits: EdgeEdits) -> Callable[[int, int], SparseMatrix]:
    """Return a function from the numbers of additions and removals to the GCN's operator."""
    num_nodes = graph.num_nodes
    edges, weights = edits.append_edges(graph.edges, graph.weights)
    assert weights is not None
    relative_weights = weights / compute_median_weight(graph.weights)
    masker = EdgeMasker(build_adjacency(edges, relative_weights, num_nodes))
    sorted_keys = encode_pairs(edges, num_nodes).sort().values
    added_index = torch.searchsorted(sorted_keys, encode_pairs(edits.added, num_nodes))
    removed_index = torch.searchsorted(sorted_keys, encode_pairs(edits.removed, num_nodes))

    def build_operator(add_count: int, remove_count: int) -> SparseMatrix:
        masked_edges = torch.cat([added_index[add_count:], removed_index[:remove_count]])
        return masker.build_operator(masked_edges)

    return build_operator


def _compute_errors(x: Tensor, y: Tensor) -> Tensor:
    """Return each row's leave-one-out error: squared for a number, and a soft 0-1 for a class."""
    if y.is_floating_point():
        residuals = compute_leave_one_out_residuals(x, y.double()[:, None], _RIDGE_PENALTY)
        return residuals.square().flatten()
    _, class_index = y.unique(return_inverse=True)
    targets = F.one_hot(class_index % _MAX_CLASSES).double()
    outputs = targets - compute_leave_one_out_residuals(x, targets, _RIDGE_PENALTY)
    probabilities = (outputs / _SOFTMAX_TEMPERATURE).softmax(1)
    return 1 - (probabilities * targets).sum(1)


def _is_labeled(y: Tensor) -> Tensor:
    return y.isfinite() if y.is_floating_point() else y >= 0
