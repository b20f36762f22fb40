"""Deep Graph Infomax (Veličković et al. 2019)."""

import math

import torch
from torch import Tensor, nn
from torch_geometric.nn import DeepGraphInfomax

from s3gcl_plugin.methods.baselines.base import Baseline, View, build_default_optim
from s3gcl_plugin.methods.baselines.encoder import EncoderOptions
from s3gcl_plugin.options import Options
from s3gcl_plugin.tensors.randomness import generator_for, sample_permutation
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix


class DGI(Baseline[Options]):
    """Discriminates a graph's embeddings from those of a copy with shuffled features.

    From `"Deep Graph Infomax" <https://arxiv.org/abs/1809.10341>`_ (Veličković et al., ICLR 2019).
    It uses the loss of PyG's `DeepGraphInfomax`, and has no options but the encoder's.
    """

    default_encoder = EncoderOptions(layers_mp=1, act="prelu")
    default_optim = build_default_optim(base_lr=0.001, weight_decay=0, max_epoch=300)

    def _build_heads(self, channels: int) -> None:
        self.infomax = _Infomax(channels, self.encoder, _compute_summary, _shuffle_features)

    def _compute_loss(self) -> Tensor:
        outputs = self.infomax(self.features, self.adjacency)
        positive, negative, summary = (output.to(self._dtype) for output in outputs)
        with torch.autocast(positive.device.type, enabled=False):
            return self.infomax.loss(positive, negative, summary)


class _Infomax(DeepGraphInfomax):
    def reset_parameters(self) -> None:
        """Initialise only the discriminator, as PyG does, but from the generator of `use_seed`."""
        bound = 1 / math.sqrt(self.hidden_channels)
        nn.init.uniform_(self.weight, -bound, bound, generator_for(self.weight.device))


def _compute_summary(z: Tensor, *inputs: object) -> Tensor:
    return z.mean(0).sigmoid()


def _shuffle_features(x: Features, adjacency: SparseMatrix) -> View:
    return x[sample_permutation(len(x), x.device)], adjacency
