"""The nodes that an ensemble is fitted on, with their inputs and their folds."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor

from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.fit_statistics import fit_statistics, refit_label_statistics
from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs
from s3gcl_plugin.pipeline.ensemble.label_inputs import LABEL_FUNCTIONS, compute_out_of_group
from s3gcl_plugin.tensors.randomness import sample_permutation

FOLD_COUNT = 5
"""The number of times that each base learner of a saved ensemble is fitted."""

_GROUPS_PER_FOLD = 2  # for label propagation
_MAX_TARGET_ELEMENTS = 4_000_000  # training nodes × outputs


class TrainingSet(NamedTuple):
    """Training nodes, the labelled ones first.

    Attributes:
        inputs: Their inputs.
        all_targets: Their targets, which are zero for the unlabelled ones.
        targets: The targets of the labelled ones.
        val_y: Validation labels [N], which only a meta-learner is fitted on, or `None`.
    """

    inputs: LearnerInputs
    all_targets: FoldTargets
    targets: FoldTargets
    val_y: Tensor | None

    @classmethod
    def sample(
        cls, node_inputs: NodeInputs, target: Target, max_nodes: int, val_y: Tensor | None = None
    ) -> TrainingSet:
        """Sample up to `max_nodes` nodes: those with training, then validation, then no labels."""
        y = node_inputs.y
        assert y is not None
        priority = 2 * target.get_labelled_mask(y).long()
        if val_y is not None:
            val_y = target.mask_labels(val_y, target.get_labelled_mask(y))
            priority += target.get_labelled_mask(val_y)
        shuffled = sample_permutation(len(y), y.device)
        order = priority[shuffled].argsort(descending=True, stable=True)
        node_limit = min(max_nodes, _MAX_TARGET_ELEMENTS // target.width)
        nodes = shuffled[order[:node_limit]]
        inputs = LearnerInputs(node_inputs, fit_statistics(node_inputs, target), target, nodes)
        training_set, _ = cls._assign_folds(inputs, FOLD_COUNT, val_y)
        return training_set

    @property
    def nodes(self) -> Tensor:
        """The indices of the training nodes."""
        assert self.inputs.nodes is not None
        return self.inputs.nodes

    def hold_out(self, mask: Tensor, fold_count: int) -> tuple[TrainingSet, LearnerInputs]:
        """Split off the nodes in `mask` [N]. Neither result depends on their labels.

        Returns:
            The other training nodes, in `fold_count` new folds, and the held-out nodes' inputs.
        """
        inputs = self.inputs
        target = inputs.target
        assert inputs.node_inputs.y is not None
        y = target.mask_labels(inputs.node_inputs.y, mask)
        node_inputs = replace(inputs.node_inputs, y=y)
        statistics = refit_label_statistics(inputs.statistics, node_inputs, target)

        is_held_out = mask[self.nodes]
        rows = self.all_targets.rows
        train_inputs = inputs.select_relabelled(rows[~is_held_out], node_inputs, statistics)
        test_inputs = inputs.select_relabelled(rows[is_held_out], node_inputs, statistics)
        training_set, label_inputs = self._assign_folds(train_inputs, fold_count, self.val_y)
        test_rows = {name: matrix[test_inputs.nodes] for name, matrix in label_inputs.items()}
        return training_set, test_inputs.with_matrices(test_rows)

    @classmethod
    def _assign_folds(
        cls, inputs: LearnerInputs, fold_count: int, val_y: Tensor | None
    ) -> tuple[TrainingSet, dict[str, Tensor]]:
        """Return the training set of `inputs`, and the label inputs of all N nodes."""
        target = inputs.target
        statistics = inputs.statistics
        nodes = inputs.nodes
        y = inputs.node_inputs.y
        assert y is not None and nodes is not None
        group = target.assign_folds(y, _GROUPS_PER_FOLD * fold_count)
        labelled_mask = target.get_labelled_mask(y)
        encoded = target.encode(y)

        values = encoded[nodes, None].expand(-1, fold_count, -1)
        all_targets = FoldTargets(target, statistics.prior, group[nodes] % fold_count, values)
        targets = all_targets.truncate(int(labelled_mask[nodes].sum()))

        label_group = group.where(labelled_mask, -1)
        label_inputs = {
            name: compute_out_of_group(name, inputs.graph, encoded, label_group, statistics)
            for name in LABEL_FUNCTIONS
        }
        train_rows = {name: matrix[nodes] for name, matrix in label_inputs.items()}
        return cls(inputs.with_matrices(train_rows), all_targets, targets, val_y), label_inputs
