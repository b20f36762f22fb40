"""Nearest neighbours by dot product: exact in blocks, or through an index on large graphs."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

from s3gcl_plugin.graph.index import FlatIndex, InvertedFileIndex
from s3gcl_plugin.graph.quantized_index import QuantizedIndex, is_faiss_supported
from s3gcl_plugin.tensors.linear import FrozenLinear

MAX_EXACT_ROWS = 30_000
"""The largest number of rows for which a CPU scores all pairs."""
_FAST_MAX_EXACT_ROWS = 12_000  # the same limit with `prefer_approximate`
_MAX_EXACT_QUERIES = 2_000  # for so few queries, building an index costs more than it saves
_MAX_APPROXIMATE_K = 500
_SCORE_CHUNK_SIZE = 2**23  # scores in one block
_MIN_BLOCK_ROWS = 128
_RECALL_SAMPLE_SIZE = 1_000

Search = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Maps queries [Q, D] to the scores and indices [Q, k] of their best rows, in descending order."""


def find_nearest_neighbors(
    x: Tensor, k: int, prefer_approximate: bool = False
) -> tuple[Tensor, Tensor]:
    """Return the scores and indices [N, k] of each row's nearest other rows, the nearest first.

    Args:
        x: The rows [N, D]. Pass rows of unit length for the cosine similarity. Above
            `MAX_EXACT_ROWS` rows, a CPU's search is approximate.
        k: The number of neighbours, which is capped at N - 1.
        prefer_approximate: Whether to search approximately wherever that is faster.
    """
    search = build_search(x, k + 1, len(x), prefer_approximate)
    scores, indices = search(x)
    return remove_self_matches(scores, indices, torch.arange(len(x), device=x.device))


def build_search(x: Tensor, k: int, num_queries: int, prefer_approximate: bool = False) -> Search:
    """Return a search for `k` rows of `x`, in near-linear time and with no recall guarantee."""
    max_exact_rows = _FAST_MAX_EXACT_ROWS if prefer_approximate else MAX_EXACT_ROWS
    if _should_search_exactly(x, k, num_queries, max_exact_rows):
        return partial(search_exact, x, k)
    index_class = _list_index_classes()[0]
    return partial(index_class(x).search, k)


def build_search_with_recall(x: Tensor, k: int, queries: Tensor, recall: float) -> Search:
    """Return the cheapest search for `k` rows of `x` that reaches `recall` on `queries`.

    The recall is measured on a sample of `queries`. If no index reaches it, the search is exact.
    """
    if _should_search_exactly(x, k, len(queries), MAX_EXACT_ROWS):
        return partial(search_exact, x, k)
    stride = len(queries) // _RECALL_SAMPLE_SIZE
    sample = queries[::stride]
    exact_scores, _ = search_exact(x, k, sample)
    for index_class in _list_index_classes():
        index = index_class(x)
        if index.tune_probe_count(k, sample, exact_scores[:, -1:], recall):
            return partial(index.search, k)
    return partial(search_exact, x, k)


def search_exact(x: Tensor, k: int, queries: Tensor) -> tuple[Tensor, Tensor]:
    """Return the scores and indices [Q, min(k, N)] of the best rows of `x` for `queries`."""
    k = min(k, len(x))
    scores = x.new_empty(len(queries), k)
    indices = torch.empty_like(scores, dtype=torch.long)
    for start, block in iterate_score_blocks(queries, x):
        rows = slice(start, start + len(block))
        scores[rows], indices[rows] = block.topk(k)
    return scores, indices


def remove_self_matches(
    scores: Tensor, indices: Tensor, query_index: Tensor
) -> tuple[Tensor, Tensor]:
    """Remove each query's own row from its results, or its last result if that row is absent.

    Args:
        scores: The scores of a search [Q, k + 1].
        indices: The row indices of the same search [Q, k + 1].
        query_index: Each query's own row index [Q].

    Returns:
        The remaining scores and indices [Q, k].
    """
    is_self = indices[:, :-1] == query_index[:, None]
    is_shifted = is_self.cumsum(1) > 0
    scores = torch.where(is_shifted, scores[:, 1:], scores[:, :-1])
    indices = torch.where(is_shifted, indices[:, 1:], indices[:, :-1])
    return scores, indices


def can_score_all_pairs(x: Tensor) -> bool:
    """Return whether `x` is small enough, or on a GPU, to score all pairs of its rows."""
    return len(x) <= MAX_EXACT_ROWS or not x.is_cpu


def iterate_score_blocks(queries: Tensor, x: Tensor) -> Iterator[tuple[int, Tensor]]:
    """Yield `queries @ x.T` in blocks of rows, each preceded by the index of its first row."""
    block_rows = max(_MIN_BLOCK_ROWS, _SCORE_CHUNK_SIZE // len(x))
    compute_scores = FrozenLinear(x.T)
    for start in range(0, len(queries), block_rows):
        yield start, compute_scores(queries[start : start + block_rows])


def _list_index_classes() -> list[type[InvertedFileIndex]]:
    """Return the indexes that this system supports, the fastest first."""
    return [QuantizedIndex, FlatIndex] if is_faiss_supported() else [FlatIndex]


def _should_search_exactly(x: Tensor, k: int, num_queries: int, max_exact_rows: int) -> bool:
    has_few_pairs = len(x) * num_queries <= max_exact_rows**2
    has_few_queries = num_queries <= _MAX_EXACT_QUERIES
    has_large_k = k > min(_MAX_APPROXIMATE_K, len(x) // 8)
    return has_few_pairs or has_few_queries or has_large_k or not x.is_cpu
