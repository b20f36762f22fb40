"""The base learners' out-of-fold predictions, on which the meta-learner is fitted."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.branch import Branch
from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs
from s3gcl_plugin.pipeline.ensemble.meta_learner import MetaLearner
from s3gcl_plugin.pipeline.ensemble.named_learner import NamedLearner

type FoldFits = Mapping[str, Sequence[NamedLearner]]
"""Each base learner's fit on each fold, by the learner's name."""

_MIN_RELATIVE_SHARE = 0.05  # of the largest share


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """Base learners, with their predictions for the nodes that each fit was not trained on.

    Attributes:
        targets: The targets of the n predicted nodes.
        fits: Each learner's fit on each fold.
        terms: Each learner's out-of-fold terms [its term count, n, C], in the order of `fits`.
        val_rows: The rows of further nodes, which the average of the fits predicts, or `None`.
            Their terms follow those of the n nodes.
        val_values: Their encoded labels.
    """

    targets: FoldTargets
    fits: FoldFits
    terms: Mapping[str, Tensor]
    val_rows: Tensor | None = None
    val_values: Tensor | None = None

    @classmethod
    def compute(
        cls, fits: FoldFits, inputs: LearnerInputs, targets: FoldTargets
    ) -> OutOfFoldPredictions:
        """Predict each node of `targets` by the fits that exclude its fold."""
        terms = {name: _predict_out_of_fold(fits[name], inputs, targets) for name in fits}
        return cls(targets, fits, terms)

    @property
    def stacked_terms(self) -> Tensor:
        """The terms [T, n, C] of all learners."""
        return torch.cat(list(self.terms.values()))

    def with_learners(self, fits: FoldFits, inputs: LearnerInputs) -> OutOfFoldPredictions:
        """Return a copy with the predictions of `fits` on `inputs` added or, by name, replaced."""
        terms = dict(self.terms)
        for name in fits:
            terms[name] = _predict_out_of_fold(fits[name], inputs, self.targets)
            if self.val_rows is not None:
                terms[name] = _append_averaged_terms(terms[name], fits[name], inputs, self.val_rows)
        return replace(self, fits={**self.fits, **fits}, terms=terms)

    def with_validation(self, inputs: LearnerInputs, val_y: Tensor) -> OutOfFoldPredictions:
        """Return a copy that also predicts the nodes of `inputs` with a label in `val_y` [N]."""
        labels = val_y[inputs.nodes]
        rows = inputs.target.get_labelled_mask(labels).nonzero().flatten()
        if len(rows) == 0:
            return self
        terms = {
            name: _append_averaged_terms(self.terms[name], fits, inputs, rows)
            for name, fits in self.fits.items()
        }
        values = inputs.target.encode(labels[rows])
        return replace(self, terms=terms, val_rows=rows, val_values=values)

    def with_zero_inputs(
        self, input_names: Collection[str], inputs: LearnerInputs
    ) -> OutOfFoldPredictions:
        """Return a copy in which the learners read zeros for the inputs `input_names`."""
        zeros = {name: torch.zeros_like(inputs.get_dense_matrix(name)) for name in input_names}
        return self.with_learners(self._find_readers(input_names), inputs.with_matrices(zeros))

    def without_readers(self, input_name: str) -> OutOfFoldPredictions:
        """Return a copy in which the learners that read the input `input_name` predict zeros."""
        readers = self._find_readers([input_name])
        zeros = {name: torch.zeros_like(self.terms[name]) for name in readers}
        return replace(self, terms={**self.terms, **zeros})

    def prune_learners(self) -> OutOfFoldPredictions:
        """Return a copy without the learners whose share is too small to justify their latency."""
        shares = self.compute_shares(self.fit_meta_learner())
        min_share = _MIN_RELATIVE_SHARE * max(shares.values())
        names = [name for name, share in shares.items() if share >= min_share]
        fits = {name: self.fits[name] for name in names}
        terms = {name: self.terms[name] for name in names}
        return replace(self, fits=fits, terms=terms)

    def fit_meta_learner(self) -> MetaLearner:
        """Fit a meta-learner on the n nodes and the validation nodes."""
        targets = self.targets
        expected = targets.out_of_fold_values
        if self.val_values is not None:
            expected = torch.cat([expected, self.val_values])
        return MetaLearner.fit(self.stacked_terms, expected, targets.target, targets.prior)

    def compute_shares(self, meta_learner: MetaLearner) -> dict[str, float]:
        """Return each learner's share of the importance in `meta_learner`."""
        term_shares = self._split_by_learner(meta_learner.shares)
        return {name: float(shares.sum()) for name, shares in term_shares.items()}

    def build_branch(self, meta_learners: Sequence[MetaLearner], fold: int | None = None) -> Branch:
        """Return a branch of the learners that have a non-zero weight, or else of the first.

        Args:
            meta_learners: The meta-learner of each input regime.
            fold: The fold whose fits to use, or `None` for the average of all folds.
        """
        all_weights = torch.stack([meta_learner.weights for meta_learner in meta_learners])
        weights = self._split_by_learner(all_weights)
        names = [name for name in weights if weights[name].any()] or list(weights)[:1]
        if fold is None:
            members = [NamedLearner.average(self.fits[name]) for name in names]
        else:
            members = [self.fits[name][fold] for name in names]
        return Branch(
            members,
            term_counts=[len(self.terms[name]) for name in names],
            weights=torch.cat([weights[name] for name in names], 1),
            bias=torch.stack([meta_learner.bias for meta_learner in meta_learners]),
        )

    def _find_readers(self, input_names: Collection[str]) -> FoldFits:
        return {
            name: fits
            for name, fits in self.fits.items()
            if any(input_name in input_names for input_name in fits[0].input_names)
        }

    def _split_by_learner(self, values: Tensor) -> dict[str, Tensor]:
        """Split the last dimension of `values` [..., T] by learner."""
        term_counts = [len(terms) for terms in self.terms.values()]
        return dict(zip(self.terms, values.split(term_counts, -1), strict=True))


def _predict_out_of_fold(
    fits: Sequence[NamedLearner], inputs: LearnerInputs, targets: FoldTargets
) -> Tensor:
    """Return the out-of-fold terms [term count, n, C] of one learner."""
    fold_terms = []
    for fold, fit in enumerate(fits):
        test_rows = targets.rows[targets.fold == fold]
        fold_terms.append(torch.stack(fit(inputs, test_rows)))
    fold_order = targets.fold.argsort(stable=True)
    return torch.cat(fold_terms, 1)[:, fold_order.argsort()]


def _append_averaged_terms(
    terms: Tensor, fits: Sequence[NamedLearner], inputs: LearnerInputs, rows: Tensor
) -> Tensor:
    """Return `terms` [term count, n, C], followed by those of the average of `fits` for `rows`."""
    learner = NamedLearner.average(fits)
    return torch.cat([terms, torch.stack(learner(inputs, rows))], 1)
