"""The base learner that predicts a node's propagated labels."""

from torch import Tensor

from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.label_propagation import split_by_operator
from s3gcl_plugin.pipeline.ensemble.learners.identity import IdentityLearner
from s3gcl_plugin.tensors.sparse import Features


class LabelPropagationLearner(IdentityLearner):
    """Passes the input `propagated_labels` to the meta-learner. It has no parameters."""

    def compute_terms(self, x: Features, target: Target, prior: Tensor) -> list[Tensor]:
        """Return each operator's mean label minus the prior, then the same on the link scale."""
        residuals = list(split_by_operator(x.to_dense()).values())
        prior_outputs = target.apply_link(prior)
        linked = [target.apply_link(residual + prior) - prior_outputs for residual in residuals]
        return [*residuals, *linked]
