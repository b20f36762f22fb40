"""GSR's pre-training: link prediction by momentum contrast, within and between views."""

import math
from collections.abc import Sequence
from itertools import permutations
from typing import cast

import torch
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import add_self_loops, normalize_symmetric
from s3gcl_plugin.graph.selection import encode_pairs
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.losses.contrastive import info_nce
from s3gcl_plugin.methods.gsr.options import GSROptions
from s3gcl_plugin.methods.training.optimizers import Adam
from s3gcl_plugin.nn.gcn import GCN
from s3gcl_plugin.nn.momentum import MomentumEncoder
from s3gcl_plugin.nn.queue import KeyQueue
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.precision import autocast
from s3gcl_plugin.tensors.randomness import generator_for, sample_permutation, sample_uniform
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix


class ViewEncoder(nn.Module):
    """One view's query encoder, its momentum key encoder, and its queue of past keys."""

    def __init__(self, encoder: GCN, options: GSROptions) -> None:
        super().__init__()
        self.options = options
        self.query = encoder
        self.key = MomentumEncoder(encoder, options.momentum)
        self.queue = KeyQueue(options.queue_size, options.dim)

    def forward(self, x: Features, operator: SparseMatrix, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the queries of the source nodes of `pairs` [2, B], and the targets' keys."""
        source, target = pairs
        self.key.update_weights(self.query)
        keys = self._scale_for_similarity(self.key(x, operator)[target])
        queries = self.query(x, operator).index_select(0, source)
        return queries, keys

    def compute_loss(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Return the InfoNCE loss of `queries` and their `keys`, with the queue as negatives."""
        queries = self._scale_for_similarity(queries)
        temperature = self.options.temperature
        return info_nce(queries, keys, self.queue.keys, temperature, positive_in_denominator=True)

    def _scale_for_similarity(self, z: Tensor) -> Tensor:
        return normalize_rows(z.float()) if self.options.similarity == "cosine" else z.float()


class MultiViewContrast(nn.Module):
    r"""A :class:`ViewEncoder` for each view, and a decoder for each ordered pair of views.

    For an edge :math:`(u, v)`, and :math:`\ell` the InfoNCE loss (Zhao et al. 2023):

    .. math::
        L = \alpha \operatorname{mean}_s \ell(q^s_u, k^s_v, Q^s) + (1 - \alpha)
        \operatorname{mean}_{s \ne t} \ell(g_{s \to t}(q^s_u), k^t_v, Q^t)

    Args:
        encoders: Each view's query encoder.
        options: The sizes and the loss's settings.
    """

    def __init__(self, encoders: Sequence[GCN], options: GSROptions) -> None:
        super().__init__()
        self.alpha = options.alpha
        self.view_encoders = nn.ModuleList(ViewEncoder(encoder, options) for encoder in encoders)
        has_inter_view_loss = options.alpha < 1
        self.view_pairs = list(permutations(range(len(encoders)), 2)) if has_inter_view_loss else []
        self.decoders = nn.ModuleList(_build_decoder(options) for _ in self.view_pairs)

    def forward(self, views: Sequence[Features], operator: SparseMatrix, pairs: Tensor) -> Tensor:
        """Return the loss on `pairs` [2, B], and update the key encoders and the queues."""
        encoders = cast(list[ViewEncoder], self.view_encoders)
        outputs = [encoder(x, operator, pairs) for encoder, x in zip(encoders, views, strict=True)]
        queries, keys = zip(*outputs, strict=True)

        intra_view_losses = [
            encoder.compute_loss(queries[view], keys[view]) for view, encoder in enumerate(encoders)
        ]
        loss = torch.stack(intra_view_losses).mean()
        inter_view_losses = []
        for decoder, (source, target) in zip(self.decoders, self.view_pairs, strict=True):
            decoded = decoder(queries[source])
            inter_view_losses.append(encoders[target].compute_loss(decoded, keys[target]))
        if inter_view_losses:
            loss = self.alpha * loss + (1 - self.alpha) * torch.stack(inter_view_losses).mean()

        for encoder, view_keys in zip(encoders, keys, strict=True):
            encoder.queue.push(view_keys)
        return loss


def _build_decoder(options: GSROptions) -> nn.Module:
    return nn.Sequential(
        Linear(options.dim, options.decoder_dim),
        nn.ELU(),
        Linear(options.decoder_dim, options.dim),
    )


class EdgeMasker:
    """Builds a graph's GCN operator with some edges masked, without sorting the edges again."""

    def __init__(self, adjacency: SparseMatrix) -> None:
        num_nodes = len(adjacency)
        self.adjacency = add_self_loops(adjacency)
        row = self.adjacency.pattern.row
        col = self.adjacency.pattern.col
        pair_keys = encode_pairs(torch.stack([row, col]), num_nodes)
        pair_keys = pair_keys.where(row != col, num_nodes**2)  # sorts the self-loops last
        # For each edge, the indices of its two directions among the matrix's entries.
        self.entry_index = pair_keys.argsort()[: len(adjacency.values)].view(-1, 2)

    def build_operator(self, masked_edges: Tensor) -> SparseMatrix:
        """Return the operator without `masked_edges`, which index the sorted undirected edges."""
        masked_entries = self.entry_index[masked_edges].flatten()
        values = self.adjacency.values.index_fill(0, masked_entries, 0)
        return normalize_symmetric(self.adjacency.with_values(values))


@torch.no_grad()
def initialize_spectrally(encoder: GCN, x: Features, operator: SparseMatrix) -> None:
    """Initialise `encoder` to output the leading components of the propagated features.

    A short pre-training changes random initial weights little, so they add noise to every score.
    """
    first_weight, second_weight = encoder.weights
    hidden_channels = first_weight.size(1)
    rank = hidden_channels // 2
    basis = compute_singular_vectors(x, 8 * rank + 1)
    propagated = operator @ (operator @ (x @ basis))
    basis = basis @ compute_singular_vectors(propagated, rank + 1)
    # ReLU would zero a component's negative values, so each is included with both signs.
    signed_basis = torch.stack([basis, -basis], 2).flatten(1)
    signed_basis = signed_basis[:, :hidden_channels]
    first_weight[:, : signed_basis.size(1)] = signed_basis
    nn.init.orthogonal_(second_weight, generator=generator_for(second_weight.device))


@torch.enable_grad()
def pretrain_encoders(
    graph: Graph, views: Sequence[Features], options: GSROptions
) -> list[tuple[Tensor, GCN]]:
    """Return each view's embedding [N, dim], and its query encoder."""
    device = graph.x.device
    masker = EdgeMasker(graph.adjacency)
    operator = normalize_symmetric(masker.adjacency)
    encoders = [GCN([x.shape[1], options.dim, options.dim]).to(device) for x in views]
    if options.start == "spectral":
        for encoder, x in zip(encoders, views, strict=True):
            initialize_spectrally(encoder, x, operator)
    model = MultiViewContrast(encoders, options).to(device)
    optimizer = Adam(model, options.weight_decay, fused=True)

    edge_count = graph.edges.size(1)
    batch_size = min(options.batch_size, math.ceil(edge_count / 2))
    decay_steps = options.decay_steps or options.steps
    for step in range(options.steps):
        batch = sample_permutation(edge_count, device)[:batch_size]
        pairs = graph.edges[:, batch]
        keeps_direction = sample_uniform(batch_size, device) < 0.5
        pairs = pairs.where(keeps_direction, pairs.flip(0))
        with autocast(device):
            loss = model(views, masker.build_operator(batch), pairs)
        remaining_fraction = max(1 - step / decay_steps, 0)
        learning_rate = options.lr * (0.1 + 0.9 * remaining_fraction**2)
        optimizer.step(loss, learning_rate)

    if not loss.isfinite():
        raise InputError("GSR's pre-training diverged. Try a lower gsr.lr, or another gsr.scaling.")

    model.requires_grad_(False)
    return [(encoder(x, operator), encoder) for encoder, x in zip(encoders, views, strict=True)]
