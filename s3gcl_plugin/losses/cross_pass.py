"""S3GCL's cross-pass loss, which contrasts the MLP's view with the two filtered views."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from s3gcl_plugin.graph.positives import PositiveSet
from s3gcl_plugin.losses.contrastive import check_temperature, info_nce
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.randomness import sample_permutation
from s3gcl_plugin.tensors.sparse import SparseMatrix

DEFAULT_LOW_PASS_WEIGHT = 0.75
"""The weight α of the low-pass term, where the graph's homophily is unknown."""


class Views(NamedTuple):
    """The three embeddings of N anchor nodes that :class:`CrossPassLoss` contrasts.

    A filtered view starts with the same N nodes as `full`. In a mini-batch, the rows of their
    positives follow.

    Args:
        full: The full-pass view [N, D], which is the MLP's output.
        low: The low-pass view [N or more, D].
        high: The high-pass view [N or more, D].

    Example:
        >>> import torch
        >>> from s3gcl_plugin.losses import Views
        >>> views = Views(full=torch.randn(4, 8), low=torch.randn(4, 8), high=torch.randn(4, 8))
        >>> views.low.shape
        torch.Size([4, 8])
    """

    full: Tensor
    low: Tensor
    high: Tensor


class Positives(NamedTuple):
    """Each anchor's positives in the two filtered views.

    Args:
        structural: The positives among the rows of the low-pass view: graph neighbours.
        semantic: The positives among the rows of the high-pass view: feature neighbours.
        low_pass_weight: The weight of the low-pass term, for a loss with `alpha=None`.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.positives import semantic_positives, structural_positives
        >>> from s3gcl_plugin.losses import Positives
        >>> structural = structural_positives(torch.tensor([[0, 2], [1, 3]]), None, num_nodes=4)
        >>> semantic = semantic_positives(torch.randn(4, 8), k=2)
        >>> Positives(structural, semantic).low_pass_weight
        0.75
    """

    structural: PositiveSet
    semantic: PositiveSet
    low_pass_weight: float = DEFAULT_LOW_PASS_WEIGHT


class Loss(NamedTuple):
    """A loss and its terms.

    Args:
        value: The scalar to minimise.
        terms: Scalars for the training log, by name.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.losses import Loss
        >>> terms = {"loss_low": torch.tensor(1.0), "loss_high": torch.tensor(2.0)}
        >>> Loss(terms["loss_low"] + terms["loss_high"], terms).value
        tensor(3.)
    """

    value: Tensor
    terms: dict[str, Tensor]


class CrossPassLoss(nn.Module):
    r"""The loss of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_ (Eq. 9 to 12).

    It is :math:`\alpha L_{fl} + (1 - \alpha) L_{fh}`, where

    .. math::
        L_{fl} = -\operatorname*{mean}_i \operatorname*{mean}_{p \in P(i)} \log
        \frac{\exp(\cos(z^f_i, z^l_p) / \tau)}{\sum_{q \ne i} \exp(\cos(z^f_i, z^l_q) / \tau)}

    with the structural positives :math:`P(i)`. :math:`L_{fh}` is the same with the high-pass view
    and the semantic positives. :func:`cross_pass_loss` takes plain tensors instead.

    Args:
        alpha: The weight of the low-pass term, or `None` for `Positives.low_pass_weight`.
        temperature: The softmax temperature :math:`\tau`.
        negatives: The number of nodes that are sampled for the denominator, or 0 for all. A
            sampled sum is rescaled to estimate the exact sum.
        exclude_positives: Whether an anchor's denominator omits its one-hop positives, as in the
            authors' code. By default it omits the anchor alone, as in the paper.
        structural: Whether to use the structural positives. If not, each anchor is its own
            positive in the low-pass view (Eq. 9).
        semantic: The same for the semantic positives and the high-pass view.

    Shapes:
        - **input:** :class:`Views` of N anchors, and their :class:`Positives`
        - **output:** a :class:`Loss` with the terms `loss_low` and `loss_high`. A term whose
          weight is 0 is not computed.

    Example:
        >>> import torch
        >>> from s3gcl_plugin.graph.positives import semantic_positives, structural_positives
        >>> from s3gcl_plugin.losses import CrossPassLoss, Positives, Views
        >>> z = torch.eye(4)
        >>> structural = structural_positives(torch.tensor([[0, 2], [1, 3]]), None, num_nodes=4)
        >>> positives = Positives(structural, semantic_positives(z, k=1))
        >>> loss = CrossPassLoss(alpha=0.5)(Views(z, z, z), positives)
        >>> loss.value
        tensor(-0.4014)
        >>> loss.terms
        {'loss_low': tensor(0.0986), 'loss_high': tensor(-0.9014)}
    """

    def __init__(
        self,
        alpha: float | None = None,
        temperature: float = 0.5,
        negatives: int = 0,
        exclude_positives: bool = False,
        structural: bool = True,
        semantic: bool = True,
    ) -> None:
        super().__init__()
        if alpha is not None and not 0 <= alpha <= 1:
            raise ValueError(f"alpha must be between 0 and 1, but is {alpha}.")
        if negatives < 0:
            raise ValueError(f"negatives must be at least 0, but is {negatives}.")
        check_temperature(temperature)
        self.alpha = alpha
        self.temperature = temperature
        self.negatives = negatives
        self.exclude_positives = exclude_positives
        self.structural = structural
        self.semantic = semantic

    def forward(self, views: Views, positives: Positives) -> Loss:
        """Return the weighted loss and its terms."""
        anchors = normalize_rows(views.full)
        filtered_views = {"low": views.low, "high": views.high}
        total = anchors.new_zeros(())
        terms = {}
        for name, weight, positive_set in self._iterate_terms(positives):
            view = normalize_rows(filtered_views[name])
            term = self._compute_term(anchors, view, positive_set)
            terms[f"loss_{name}"] = term
            total = total + weight * term
        return Loss(total, terms)

    def compute_attraction(
        self, get_unit_view: Callable[[str], Tensor], positives: Positives, anchors: Tensor
    ) -> Tensor:
        """Return the target of each anchor in the numerator: the weighted mean of its positives.

        Args:
            get_unit_view: Returns the view `low` or `high` with rows of unit length. Only one
                view is in memory at a time.
            positives: The positives of all nodes.
            anchors: Node indices [A].

        Returns:
            The targets [A, D].
        """

        def average_positives(name: str, positive_set: PositiveSet | None) -> Tensor:
            view = get_unit_view(name)
            return view[anchors] if positive_set is None else positive_set.mean(view, anchors)

        weighted_means = (
            weight * average_positives(name, positive_set)
            for name, weight, positive_set in self._iterate_terms(positives)
        )
        return reduce(Tensor.add_, weighted_means)

    def get_view_weights(self, low_pass_weight: float) -> dict[str, float]:
        """Return the non-zero weights of the views `low` and `high`, by name.

        `low_pass_weight` applies if `alpha` is `None`.
        """
        alpha = low_pass_weight if self.alpha is None else self.alpha
        weights = {"low": alpha, "high": 1 - alpha}
        return {name: weight for name, weight in weights.items() if weight > 0}

    def extra_repr(self) -> str:
        return (
            f"alpha={self.alpha}, temperature={self.temperature}, negatives={self.negatives}, "
            f"exclude_positives={self.exclude_positives}, structural={self.structural}, "
            f"semantic={self.semantic}"
        )

    def _iterate_terms(
        self, positives: Positives
    ) -> Iterator[tuple[str, float, PositiveSet | None]]:
        """Yield the view's name, the weight and the positives of each term."""
        positive_sets = {
            "low": positives.structural if self.structural else None,
            "high": positives.semantic if self.semantic else None,
        }
        for name, weight in self.get_view_weights(positives.low_pass_weight).items():
            yield name, weight, positive_sets[name]

    def _compute_term(
        self, anchors: Tensor, view: Tensor, positive_set: PositiveSet | None
    ) -> Tensor:
        anchor_count = len(anchors)
        negative_index = self._sample_negatives(anchor_count, anchors.device)
        negative_count = len(negative_index)

        if self.exclude_positives and positive_set is not None:
            excluded = positive_set.step.T[negative_index].T
        else:
            columns = torch.arange(negative_count, device=anchors.device)
            shape = (anchor_count, negative_count)
            excluded = SparseMatrix.from_entries(negative_index, columns, None, shape)

        positives = view[:anchor_count] if positive_set is None else positive_set.mean(view)
        negatives = view.index_select(0, negative_index)
        loss = info_nce(anchors, positives, negatives, self.temperature, excluded)
        sampling_correction = math.log(anchor_count / negative_count)
        return loss + sampling_correction

    def _sample_negatives(self, anchor_count: int, device: torch.device) -> Tensor:
        if 0 < self.negatives < anchor_count:
            return sample_permutation(anchor_count, device)[: self.negatives]
        return torch.arange(anchor_count, device=device)
