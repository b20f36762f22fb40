"""The learner specs: which base learners are fitted, on which inputs, and when."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from s3gcl_plugin.pipeline.ensemble.fit_statistics import is_wide_and_sparse
from s3gcl_plugin.pipeline.ensemble.fold_targets import FoldTargets
from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.pipeline.ensemble.learners.boosted_trees import BoostedTreesLearner
from s3gcl_plugin.pipeline.ensemble.learners.extra_trees import ExtraTreesLearner
from s3gcl_plugin.pipeline.ensemble.learners.identity import IdentityLearner
from s3gcl_plugin.pipeline.ensemble.learners.kernel_ridge import KernelRidgeLearner
from s3gcl_plugin.pipeline.ensemble.learners.label_propagation import LabelPropagationLearner
from s3gcl_plugin.pipeline.ensemble.learners.ridge import RidgeLearner
from s3gcl_plugin.pipeline.ensemble.learners.word_pairs import WordPairLearner
from s3gcl_plugin.pipeline.ensemble.named_learner import NamedLearner
from s3gcl_plugin.progress import progress_logger
from s3gcl_plugin.tensors.sparse import Features

_MAX_CLASSES = 50
_MIN_TREE_ROWS = 50


class LearnerSpec(NamedTuple):
    """The specification of one member of the ensemble.

    Attributes:
        name: Its identifier in a saved model.
        display_name: Its name in printed output and reports.
        fit: The `fit` of a base learner.
        input_names: The keys in `INPUT_SPECS` of the inputs that it reads.
        conditions: It is fitted only if all of these predicates hold.
        min_rows: It is fitted only on at least this many rows.
        hops: The argument of :class:`NamedLearner`.
    """

    name: str
    display_name: str
    fit: Callable[[Features, FoldTargets], Sequence[BaseLearner]]
    input_names: tuple[str, ...]
    conditions: tuple[Callable[[LearnerInputs], bool], ...] = ()
    min_rows: int = 0
    hops: int = 0


def has_few_classes(inputs: LearnerInputs) -> bool:
    """Return whether learners are affordable whose cost grows with the number of classes."""
    return inputs.target.width <= _MAX_CLASSES


def _has_features(inputs: LearnerInputs) -> bool:
    return inputs.graph.has_features


def _has_embedding(inputs: LearnerInputs) -> bool:
    return inputs.node_inputs.z is not None


def _has_columns(inputs: LearnerInputs) -> bool:
    return len(inputs.statistics.column_index) > 0


def _has_no_columns(inputs: LearnerInputs) -> bool:
    return not _has_columns(inputs)


def _has_words(inputs: LearnerInputs) -> bool:
    has_character_ngrams = any(block.has_character_ngrams for block in inputs.graph.blocks)
    return is_wide_and_sparse(inputs.graph.x) and not has_character_ngrams


GRAPH_BRANCH_SPECS = (
    LearnerSpec(
        "label_propagation",
        "label propagation",
        LabelPropagationLearner.fit,
        ("propagated_labels",),
    ),
    LearnerSpec(
        "adjacency_ridge",
        "ridge on adjacency rows",
        IdentityLearner.fit,
        ("adjacency_ridge",),
    ),
    LearnerSpec(
        "adjacency_embedding_ridge",
        "ridge on adjacency embedding",
        RidgeLearner.fit,
        ("adjacency_embedding",),
        hops=2,
    ),
    LearnerSpec(
        "label_kernel_ridge",
        "kernel ridge on propagated labels",
        KernelRidgeLearner.fit,
        ("neighborhood", "propagated_labels"),
        (has_few_classes,),
    ),
    LearnerSpec(
        "diffusion_ridge",
        "ridge on diffused embeddings",
        RidgeLearner.fit,
        ("components", "embedding_diffusion"),
        (_has_embedding,),
    ),
    LearnerSpec(
        "role_forest",
        "forest on roles",
        ExtraTreesLearner.fit,
        ("roles",),
        (_has_no_columns, has_few_classes),  # with columns, the boosted trees read the roles
        _MIN_TREE_ROWS,
    ),
    LearnerSpec(
        "role_embedding_forest",
        "forest on roles and embeddings",
        ExtraTreesLearner.fit,
        ("roles", "leading_components"),
        (_has_embedding, has_few_classes),
        _MIN_TREE_ROWS,
    ),
    LearnerSpec(
        "neighborhood_trees",
        "trees on neighbourhoods",
        BoostedTreesLearner.fit,
        ("neighborhood", "propagated_labels", "roles"),
        (_has_columns, has_few_classes),
        _MIN_TREE_ROWS,
    ),
    LearnerSpec(
        "feature_ridge",
        "ridge on features",
        RidgeLearner.fit,
        ("features",),
        (_has_features,),
    ),
)
"""The learners of the graph branch, which are fitted on the labels."""

FEATURE_BRANCH_SPECS = (
    LearnerSpec(
        "distilled_feature_ridge",
        "distilled ridge on features",
        RidgeLearner.fit,
        ("features",),
        (_has_features,),
    ),
    LearnerSpec(
        "distilled_word_pairs",
        "distilled ridge on word pairs",
        WordPairLearner.fit,
        ("features",),
        (_has_words,),
    ),
    LearnerSpec(
        "distilled_kernel_ridge",
        "distilled kernel ridge",
        partial(KernelRidgeLearner.fit, frequency_scale=2.0),
        ("columns",),
        (_has_columns,),
    ),
    LearnerSpec(
        "distilled_trees",
        "distilled trees",
        BoostedTreesLearner.fit,
        ("columns",),
        (_has_columns, has_few_classes),
        _MIN_TREE_ROWS,
    ),
)
"""The learners of the feature branch, which are distilled from the graph branch."""

EMBEDDING_SPEC = LearnerSpec(
    "distilled_embedding_ridge",
    "distilled ridge on embeddings",
    RidgeLearner.fit,
    ("embedding",),
    (_has_embedding,),
)
"""A further learner of the feature branch, whose weight is fitted on cold-start nodes."""

LEARNER_DISPLAY_NAMES = {
    spec.name: spec.display_name
    for spec in (*GRAPH_BRANCH_SPECS, *FEATURE_BRANCH_SPECS, EMBEDDING_SPEC)
} | {  # only earlier saved models have these
    "embedding_hops_ridge": "ridge on embedding hops",
    "positional_ridge": "ridge on positional encoding",
    "neighborhood_kernel_ridge": "kernel ridge on neighbourhoods",
}
"""The display name of each learner spec, by its identifier."""


def fit_learners(
    specs: Iterable[LearnerSpec], inputs: LearnerInputs, targets: FoldTargets
) -> dict[str, list[NamedLearner]]:
    """Fit each of `specs` whose conditions hold, and return its fit on each fold by its name."""
    fits = {}
    for spec in specs:
        is_applicable = all(condition(inputs) for condition in spec.conditions)
        if not is_applicable or len(targets) < spec.min_rows:
            continue
        progress_logger.info(f"Fitting the base learner '{spec.display_name}'.")
        x = inputs.concatenate_matrices(spec.input_names, targets.rows)
        learners = spec.fit(x, targets)
        fits[spec.name] = [
            NamedLearner(spec.name, spec.input_names, fit, spec.hops) for fit in learners
        ]
    return fits
