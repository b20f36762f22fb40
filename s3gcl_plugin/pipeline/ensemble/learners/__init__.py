"""The base learners. Each is one class, with `fit`, `forward` and its saved state."""

from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.pipeline.ensemble.learners.boosted_trees import BoostedTreesLearner
from s3gcl_plugin.pipeline.ensemble.learners.extra_trees import ExtraTreesLearner
from s3gcl_plugin.pipeline.ensemble.learners.identity import IdentityLearner
from s3gcl_plugin.pipeline.ensemble.learners.kernel_ridge import KernelRidgeLearner
from s3gcl_plugin.pipeline.ensemble.learners.label_propagation import LabelPropagationLearner
from s3gcl_plugin.pipeline.ensemble.learners.ridge import RidgeLearner
from s3gcl_plugin.pipeline.ensemble.learners.word_pairs import WordPairLearner

LEARNER_CLASSES: dict[str, type[BaseLearner]] = {
    "boosted_trees": BoostedTreesLearner,
    "extra_trees": ExtraTreesLearner,
    "identity": IdentityLearner,
    "kernel_ridge": KernelRidgeLearner,
    "label_propagation": LabelPropagationLearner,
    "ridge": RidgeLearner,
    "word_pairs": WordPairLearner,
}
"""The base learners, by their `kind` in a saved model."""
