"""A base learner as a member of an ensemble."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from s3gcl_plugin.graph.propagation import compute_hop_means
from s3gcl_plugin.pipeline.ensemble.inputs import LearnerInputs, select_rows
from s3gcl_plugin.pipeline.ensemble.learners.base import BaseLearner
from s3gcl_plugin.pipeline.heads.stored import StoredModule

_ROW_CHUNK_SIZE = 2**16


class NamedLearner(StoredModule):
    """A fitted base learner, bound to the inputs that it reads.

    Args:
        name: The identifier of its learner spec.
        input_names: Keys of `INPUT_SPECS`. The learner reads those inputs, concatenated by column.
        learner: The base learner.
        hops: The means of its outputs over 1 to `hops` hops are further terms. Only a learner on
            one label-free input can have any.
    """

    def __init__(
        self, name: str, input_names: Sequence[str], learner: BaseLearner, hops: int = 0
    ) -> None:
        super().__init__()
        self.name = name
        self.input_names = list(input_names)
        self.learner = learner
        self.hops = hops

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "input_names": self.input_names,
            "learner": self.learner,
            "hops": self.hops,
        }

    @classmethod
    def average(cls, fits: Sequence[NamedLearner]) -> NamedLearner:
        """Return the mean of the `fits` of one learner spec on each fold."""
        first = fits[0]
        learner = first.learner.average([fit.learner for fit in fits])
        return cls(first.name, first.input_names, learner, first.hops)

    def with_hops(self, hops: int) -> NamedLearner:
        """Return the same base learner with another number of `hops`."""
        return NamedLearner(self.name, self.input_names, self.learner, hops)

    def forward(self, inputs: LearnerInputs, rows: Tensor | None = None) -> list[Tensor]:
        """Return the terms [rows, C] for `rows` of `inputs`, or for all rows."""
        if self.hops:
            outputs = self.learner(inputs.get_all_rows(*self.input_names))
            means = compute_hop_means(inputs.graph, outputs, self.hops)
            node_means = [select_rows(mean, inputs.nodes) for mean in means]
            return [select_rows(mean, rows) for mean in node_means]
        if rows is not None or len(self.input_names) == 1:
            return self._compute_terms(inputs, rows)

        # A concatenation of all rows would double the memory of the inputs.
        all_rows = torch.arange(len(inputs.get_matrix(self.input_names[0])))
        chunk_terms = [
            self._compute_terms(inputs, chunk) for chunk in all_rows.split(_ROW_CHUNK_SIZE)
        ]
        return [torch.cat(chunks) for chunks in zip(*chunk_terms, strict=True)]

    def _compute_terms(self, inputs: LearnerInputs, rows: Tensor | None) -> list[Tensor]:
        x = inputs.concatenate_matrices(self.input_names, rows)
        return self.learner.compute_terms(x, inputs.target, inputs.statistics.prior)
