"""The inputs that are computed from known labels, of which no node receives its own."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.ensemble.adjacency_ridge import predict_from_adjacency_rows
from s3gcl_plugin.pipeline.ensemble.label_propagation import propagate_labels
from s3gcl_plugin.pipeline.ensemble.statistics import TrainingStatistics

GROUP_COUNT = 10
"""The labelled nodes form this many groups. A node receives no label from its own group."""

type LabelFunction = Callable[
    [Graph, Tensor, Sequence[Tensor], TrainingStatistics], Iterator[Tensor]
]
"""From encoded labels [N, C] and masks [N], it yields a matrix for the labels in each mask."""

LABEL_FUNCTIONS: dict[str, LabelFunction] = {
    "propagated_labels": propagate_labels,
    "adjacency_ridge": predict_from_adjacency_rows,
}
"""The function of each such input, by its identifier. Without labels, each gives zeros."""


def compute_out_of_group(
    name: str, graph: Graph, encoded: Tensor, group: Tensor, statistics: TrainingStatistics
) -> Tensor:
    """Return the input `name` from all labels, except those of each node's own group.

    Otherwise a node's label would return to it over a cycle. `group` [N] is -1 for an unlabelled
    node, which receives every label.
    """
    labelled_mask = group >= 0
    group_masks = [group == index for index in group[labelled_mask].unique()]
    source_masks = [labelled_mask & ~group_mask for group_mask in group_masks]
    results = LABEL_FUNCTIONS[name](graph, encoded, [labelled_mask, *source_masks], statistics)
    matrix = next(results).contiguous()
    for group_mask, result in zip(group_masks, results, strict=True):
        matrix[group_mask] = result[group_mask]
    return matrix
