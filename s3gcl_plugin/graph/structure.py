"""Positional encodings and structural features that stay comparable as a graph grows.

Each node has a fixed pseudo-random code, which is the hash of its id. The expected code at the end
of a short random walk is similar for the nodes of one community. An inductive node that is given
with its edges therefore gets features in the space on which a model was trained.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.graph.operators import build_adjacency
from s3gcl_plugin.tensors.sparse import SparseMatrix

_HASH_BITS = 128
_SKETCH_BITS = 32
_WALK_LENGTHS = (3, 10)
_DEGREE_BINS = 16


def hash_ids(ids: Iterable[object]) -> Tensor:
    """Return the hash of each id's string form, as bits [N, 128]."""
    digest_size = _HASH_BITS // 8
    digests = (blake2b(str(node_id).encode(), digest_size=digest_size).digest() for node_id in ids)
    digest_bytes = np.frombuffer(b"".join(digests), np.uint8)
    return torch.from_numpy(np.unpackbits(digest_bytes)).view(-1, _HASH_BITS)


def expand_hashes(id_hashes: Tensor, width: int) -> Tensor:
    """Return codes [N, `width`] of ±1. Each column is the parity of another pair of bits."""
    column = torch.arange(width)
    first_bit = column % _HASH_BITS
    second_bit = (column + 1 + column // _HASH_BITS) % _HASH_BITS
    return _convert_to_signs(id_hashes[:, first_bit] ^ id_hashes[:, second_bit])


def compute_structural_features(id_hashes: Tensor, edge_index: Tensor) -> Tensor:
    """Return features [N, 288] for a graph that has none.

    They are :func:`compute_positional_encoding`, a one-hot encoding of the log2 degree, and that
    encoding's mean over the neighbourhood.
    """
    transition = _build_transition_matrix(edge_index, len(id_hashes))
    degree = transition.pattern.row_start.diff()
    degree_bin = degree.double().log2().long().clamp(max=_DEGREE_BINS - 1)
    degree_encoding = torch.eye(_DEGREE_BINS, dtype=torch.float32)[degree_bin]
    positional_encoding = _diffuse_hashes(id_hashes, transition)
    return torch.cat([positional_encoding, degree_encoding, transition @ degree_encoding], 1)


def compute_positional_encoding(id_hashes: Tensor, edge_index: Tensor) -> Tensor:
    """Return the expected codes [N, 256] after 3 and 10 steps, each with a mean square of 1."""
    transition = _build_transition_matrix(edge_index, len(id_hashes))
    return _diffuse_hashes(id_hashes, transition)


def compute_edge_sketch(id_hashes: Tensor, edge_index: Tensor) -> Tensor:
    """Return a sketch [32, 32]: the sum over edges of the outer product of their endpoints' codes.

    It stores no individual edge, but :func:`estimate_edge_overlap` can compare two graphs by it.
    """
    signs = _convert_to_signs(id_hashes[:, :_SKETCH_BITS])
    adjacency = build_adjacency(edge_index, None, len(id_hashes))
    return signs.T @ (adjacency @ signs)


def estimate_edge_overlap(sketch: Tensor, other: Tensor) -> tuple[float, float]:
    """Return the estimated fraction of the edges of `sketch` in `other`, and its standard error."""
    squared_norm = sketch.square().sum().clamp(min=1)
    overlap = (sketch * other).sum() / squared_norm
    relative_residual = (other - overlap * sketch).square().sum() / squared_norm
    variance = 2 * relative_residual / sketch.numel()
    return float(overlap), float(variance) ** 0.5


def _diffuse_hashes(id_hashes: Tensor, transition: SparseMatrix) -> Tensor:
    codes = _convert_to_signs(id_hashes)
    encoding = codes.new_empty(len(codes), len(_WALK_LENGTHS), _HASH_BITS)
    for length in range(1, max(_WALK_LENGTHS) + 1):
        codes = transition @ codes
        if length in _WALK_LENGTHS:
            norms = torch.linalg.vector_norm(codes, dim=1, keepdim=True)
            root_mean_square = (norms / _HASH_BITS**0.5).clamp_(min=1e-12)
            torch.div(codes, root_mean_square, out=encoding[:, _WALK_LENGTHS.index(length)])
    return encoding.flatten(1)


def _build_transition_matrix(edge_index: Tensor, num_nodes: int) -> SparseMatrix:
    return build_adjacency(edge_index, None, num_nodes, self_loops=True).normalize_row_sums()


def _convert_to_signs(bits: Tensor) -> Tensor:
    return bits.float().mul_(2).sub_(1)
