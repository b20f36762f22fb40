"""Graph Group Discrimination (Zheng et al. 2022)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.graph.operators import normalize_symmetric
from s3gcl_plugin.methods.baselines.base import Baseline, build_default_optim
from s3gcl_plugin.methods.baselines.encoder import EncoderOptions
from s3gcl_plugin.options import Options, option
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.randomness import sample_permutation
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix


@dataclass(frozen=True)
class GGDOptions(Options):
    """The options of :class:`GGD`, and of `model.type ggd`, with its authors' values for Cora.

    Example:
        >>> from s3gcl_plugin.methods import GGD, GGDOptions
        >>> GGD(8, GGDOptions(power=10))
        GGD(8, dim_inner=512)
    """

    group = "ggd"

    drop_features: float = option(
        0.2, "The fraction of features that each step drops.", at_least=0, below=1
    )
    power: int = option(5, "The number of hops n of the global embedding.", at_least=0)


class GGD(Baseline[GGDOptions]):
    r"""Classifies each node as one of the graph, or as one of a copy with shuffled features.

    From `"Rethinking and Scaling Up Graph Contrastive Learning: An Extremely Efficient Approach
    with Group Discrimination" <https://arxiv.org/abs/2206.01535>`_ (Zheng et al., NeurIPS 2022).
    A node's logit is the sum of its projected embedding. For the encoder's output :math:`H`, the
    embeddings are :math:`H + \hat{A}^n H`.
    """

    options_class = GGDOptions
    default_encoder = EncoderOptions(layers_mp=1, act="prelu")
    default_optim = build_default_optim(base_lr=0.001, weight_decay=0, max_epoch=200)
    normalizes_word_counts = True

    def _build_heads(self, channels: int) -> None:
        self.projector = Linear(channels, channels)

    def _compute_loss(self) -> Tensor:
        x, adjacency = self.sample_view(0, self.options.drop_features)
        shuffled = x[sample_permutation(len(x), x.device)]
        # Summing the projector's rows first gives the same logits with a vector product.
        weight = self.projector.weight.sum(0)
        scores = torch.cat(
            [self.encoder(features, adjacency) @ weight for features in (x, shuffled)]
        )
        logits = scores.to(self._dtype) + self.projector.bias.sum()
        is_original = torch.arange(len(logits), device=x.device) < len(x)
        return F.binary_cross_entropy_with_logits(logits, is_original.to(self._dtype))

    def _embed_view(self, x: Features, adjacency: SparseMatrix) -> Tensor:
        operator = normalize_symmetric(adjacency)
        local_embeddings = self.encoder(x, adjacency)
        global_embeddings = local_embeddings
        for _ in range(self.options.power):
            global_embeddings = operator @ global_embeddings
        return local_embeddings + global_embeddings
