"""Label-free reweighting, which weakens the edges that the rest of the graph does not support."""

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.sparse import SparseMatrix

_ENTRY_CHUNK_SIZE = 2**13
_MIN_MEAN_SIMILARITY = 1e-6


def reweight_edges(adjacency: SparseMatrix, x: Tensor, rounds: int) -> SparseMatrix:
    """Return `adjacency` with each weight multiplied by its edge's confidence, from 0 to 1.

    Propagation makes the endpoints of any edge similar, even those of a random one. So each round
    compares the endpoints' two-hop contexts in the features `x` [N, D] without the edge itself.
    The confidence is the square of that cosine's ratio to the mean over all edges, up to 1.
    """
    reweighted = adjacency
    for _ in range(rounds):
        similarity = _compute_context_similarity(reweighted, x).clamp_(min=0)
        mean_similarity = similarity.mean().clamp(min=_MIN_MEAN_SIMILARITY)
        confidence = (similarity / mean_similarity).clamp_(max=1).square_()
        reweighted = adjacency.with_values(adjacency.values * confidence)
    return reweighted


def _compute_context_similarity(adjacency: SparseMatrix, x: Tensor) -> Tensor:
    """Return, for each entry (u, v), the cosine of u's context without v and v's without u."""
    messages = normalize_rows(x + adjacency @ x)
    contexts = x + adjacency @ messages
    similarities = []
    for start in range(0, len(adjacency.values), _ENTRY_CHUNK_SIZE):
        entries = slice(start, start + _ENTRY_CHUNK_SIZE)
        source = adjacency.pattern.row[entries]
        target = adjacency.pattern.col[entries]
        weights = adjacency.values[entries, None]
        source_contexts = contexts[source] - weights * messages[target]
        target_contexts = contexts[target] - weights * messages[source]
        similarities.append(F.cosine_similarity(source_contexts, target_contexts))
    return torch.cat(similarities)
