"""An inverted file of product-quantized codes. This is the only module that imports faiss."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.graph.index import (
    KMEANS_ITERATIONS,
    RETRY_PROBE_FACTOR,
    ROW_CHUNK_SIZE,
    InvertedFileIndex,
    score_candidates,
)
from s3gcl_plugin.graph.svd import compute_singular_vectors
from s3gcl_plugin.tensors.randomness import sample_normal

_MAX_CODE_DIM = 128  # dimensions of a compressed row, at four bits each
_DEFAULT_EXTRA_CANDIDATES = 32


def is_faiss_supported() -> bool:
    """Return whether this is Linux, the only system on which faiss is a dependency.

    On macOS, the OpenMP runtimes of faiss and torch can crash a process that loads both.
    """
    return sys.platform == "linux"


class QuantizedIndex(InvertedFileIndex):
    """An inverted file that scans four-bit codes, and then reranks the best candidates exactly.

    It is faster than :class:`~.index.FlatIndex`, but cannot separate near-duplicate rows.

    Attributes:
        extra_candidates: The number of candidates beyond `k` that are reranked.
    """

    extra_candidates = _DEFAULT_EXTRA_CANDIDATES

    def tune_probe_count(
        self, k: int, queries: Tensor, kth_scores: Tensor, target_recall: float
    ) -> bool:
        self.extra_candidates = 3 * k + 2 * _DEFAULT_EXTRA_CANDIDATES
        return super().tune_probe_count(k, queries, kth_scores, target_recall)

    def _build_cells(self, training_rows: Tensor) -> None:
        self.basis = _compute_balanced_basis(training_rows)
        dim = self.basis.size(1)
        with _use_faiss() as faiss:
            description = f"IVF{self.cell_count},PQ{dim}x4fs"
            self.faiss_index = faiss.index_factory(dim, description, faiss.METRIC_INNER_PRODUCT)
            for clustering in (self.faiss_index.cp, self.faiss_index.pq.cp):
                clustering.niter = KMEANS_ITERATIONS
                clustering.min_points_per_centroid = 1
            self.faiss_index.train(self._project_rows(training_rows))
            for rows in self.x.split(ROW_CHUNK_SIZE):
                self.faiss_index.add(self._project_rows(rows))

    def _scan_cells(self, k: int, queries: Tensor, probe_count: int) -> tuple[Tensor, Tensor]:
        candidate_count = min(k + self.extra_candidates, len(self.x))
        candidates = self._find_candidates(queries, candidate_count, probe_count)
        candidate_scores = score_candidates(queries[:, None], self.x, candidates)[:, 0]
        best = candidate_scores.topk(k)
        return best.values, candidates.gather(1, best.indices)

    def _find_candidates(self, queries: Tensor, count: int, probe_count: int) -> Tensor:
        """Return `count` distinct row indices for each query."""
        with _use_faiss() as faiss:
            parameters = faiss.SearchParametersIVF(nprobe=probe_count)
            _, indices = self.faiss_index.search(
                self._project_rows(queries), count, params=parameters
            )
        candidates = torch.from_numpy(indices)
        # faiss pads with -1 if the scanned cells have too few rows, or the query is zero.
        is_incomplete = candidates[:, -1] < 0
        if not is_incomplete.any():
            return candidates
        retried_queries = queries[is_incomplete]
        if probe_count < self.cell_count and retried_queries.any():
            candidates[is_incomplete] = self._find_candidates(
                retried_queries, count, RETRY_PROBE_FACTOR * probe_count
            )
        else:
            candidates[is_incomplete] = torch.arange(count)
        return candidates

    def _project_rows(self, rows: Tensor) -> np.ndarray:
        return (rows @ self.basis).contiguous().numpy()


def _compute_balanced_basis(rows: Tensor) -> Tensor:
    """Return the leading singular vectors of `rows`, rotated at random to equalise variances."""
    singular_vectors = compute_singular_vectors(rows, _MAX_CODE_DIM)
    dim = singular_vectors.size(1)
    rotation = torch.linalg.qr(sample_normal(dim, dim, like=rows)).Q
    return singular_vectors @ rotation


@contextmanager
def _use_faiss() -> Iterator[Any]:
    """Import and yield faiss, with torch's thread count within the block."""
    import faiss

    previous_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(torch.get_num_threads())
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(previous_count)
