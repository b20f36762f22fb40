"""A branch of the ensemble: a weighted sum of base learners."""

from collections.abc import Sequence
from typing import Any, cast

from torch import Tensor, nn

from s3gcl_plugin.pipeline.ensemble.inputs import INPUT_SPECS, LearnerInputs
from s3gcl_plugin.pipeline.ensemble.named_learner import NamedLearner
from s3gcl_plugin.pipeline.heads.stored import StoredModule


class Branch(StoredModule):
    """Base learners, with a weight for each of their T terms in each of R input regimes.

    Args:
        members: The base learners.
        term_counts: The number of terms of each.
        weights: The non-negative weights [R, T].
        bias: The bias [R, C].
    """

    weights: Tensor
    bias: Tensor

    def __init__(
        self,
        members: Sequence[NamedLearner],
        term_counts: list[int],
        weights: Tensor,
        bias: Tensor,
    ) -> None:
        super().__init__()
        self.members = cast(Sequence[NamedLearner], nn.ModuleList(members))
        self.term_counts = term_counts
        self.register_tensors(weights=weights, bias=bias)

    def get_config(self) -> dict[str, Any]:
        return {"members": list(self.members), "term_counts": self.term_counts}

    def get_required_inputs(self) -> set[str]:
        """Return which of the node inputs `z` and `y` its members read."""
        names = {name for member in self.members for name in member.input_names}
        return {field for name in names for field in INPUT_SPECS[name].required_inputs}

    def forward(
        self,
        inputs: LearnerInputs,
        rows: Tensor | None = None,
        regime_weights: Tensor | None = None,
    ) -> Tensor:
        """Return the outputs [rows, C].

        Args:
            inputs: The learners' inputs.
            rows: The rows of `inputs` to predict, or `None` for all.
            regime_weights: Each row's mixture [rows, R] of regimes, or `None` for the last regime.
        """
        if regime_weights is None:
            weights = self.weights[-1:]
            outputs = self.bias[-1]
        else:
            weights = regime_weights @ self.weights
            outputs = regime_weights @ self.bias

        weights_by_member = weights.split(self.term_counts, 1)
        for member, member_weights in zip(self.members, weights_by_member, strict=True):
            if regime_weights is not None and not member_weights.any():
                continue
            term_weights = member_weights[:, :, None].unbind(1)
            for weight, term in zip(term_weights, member(inputs, rows), strict=True):
                outputs = outputs + weight * term
        return outputs
