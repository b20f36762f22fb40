"""Approximate maximum inner product search, with an inverted file (IVF) index."""

import math
from abc import ABC, abstractmethod

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.tensors.randomness import sample_permutation, use_seed

KMEANS_ITERATIONS = 6
ROW_CHUNK_SIZE = 2**14
RETRY_PROBE_FACTOR = 4
"""The growth of the probe count for a query whose cells have too few rows."""
_TRAINING_ROWS_PER_CELL = 40
_DEFAULT_PROBE_COUNT = 10
_PROBE_GROWTH_FACTOR = 1.15
_MIN_RECALL_GAIN = 0.001
_MAX_CELL_IMBALANCE = 8  # the largest cell's size, relative to the mean
_RESULT_CHUNK_SIZE = 2**23  # results of single cells that are held before they are merged
_GATHER_CHUNK_SIZE = 2**19  # values in one gather, which fits the CPU's cache
_SCORE_TOLERANCE = 1e-6


class InvertedFileIndex(ABC):
    """Clusters the rows of `x` into cells, so that a query scans only its nearest cells.

    Args:
        x: The rows [N, D], on the CPU.

    Attributes:
        cell_count: The number of cells.
        probe_count: The number of cells that a query scans.
    """

    def __init__(self, x: Tensor) -> None:
        self.x = x
        self.probe_count = _DEFAULT_PROBE_COUNT
        max_cell_count = max(len(x) // _TRAINING_ROWS_PER_CELL, 1)
        self.cell_count = min(round(2 * len(x) ** 0.5), max_cell_count)
        with use_seed(0):
            permutation = sample_permutation(len(x), x.device)
            self._build_cells(x[permutation[: self.cell_count * _TRAINING_ROWS_PER_CELL]])

    def search(self, k: int, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scores and indices [Q, k] of the best rows found for `queries` [Q, D]."""
        scores = queries.new_empty(len(queries), k)
        indices = torch.empty_like(scores, dtype=torch.long)
        chunk_size = _RESULT_CHUNK_SIZE // (k * self.probe_count)
        chunk_size = min(max(chunk_size, 1), ROW_CHUNK_SIZE)
        with torch.autocast("cpu", enabled=False):
            for start in range(0, len(queries), chunk_size):
                rows = slice(start, start + chunk_size)
                scores[rows], indices[rows] = self._scan_cells(k, queries[rows], self.probe_count)
        return scores, indices

    def tune_probe_count(
        self, k: int, queries: Tensor, kth_scores: Tensor, target_recall: float
    ) -> bool:
        """Raise `probe_count` until `target_recall` is reached, and return whether it was.

        Args:
            k: The number of results of each query.
            queries: Sample queries [Q, D].
            kth_scores: The exact `k`-th best score [Q, 1] of each query.
            target_recall: The fraction of results that must reach `kth_scores`.
        """
        previous_recall = -1.0
        while self.probe_count <= self.cell_count / 2:
            scores, _ = self.search(k, queries)
            recall = float((scores >= kth_scores - _SCORE_TOLERANCE).float().mean())
            if recall >= target_recall:
                return True
            if recall < previous_recall + _MIN_RECALL_GAIN:
                return False
            previous_recall = recall
            self.probe_count = math.ceil(self.probe_count * _PROBE_GROWTH_FACTOR)
        return False

    @abstractmethod
    def _build_cells(self, training_rows: Tensor) -> None:
        """Cluster `training_rows`, a random sample of `x`, and assign each row of `x` to a cell."""

    @abstractmethod
    def _scan_cells(self, k: int, queries: Tensor, probe_count: int) -> tuple[Tensor, Tensor]:
        """Return the result of :meth:`search`, from at least `probe_count` cells for each query."""


class FlatIndex(InvertedFileIndex):
    """An inverted file that scores every row of a scanned cell exactly. It needs only torch."""

    def _build_cells(self, training_rows: Tensor) -> None:
        centroids = _compute_centroids(training_rows, self.cell_count)
        assignment = _assign_to_centroids(self.x, centroids)
        cluster_sizes = assignment.bincount().tolist()
        clusters = assignment.argsort(stable=True).split(cluster_sizes)

        # Duplicate rows form one large cluster, which would make the search quadratic.
        max_cell_size = _MAX_CELL_IMBALANCE * math.ceil(len(self.x) / self.cell_count)
        self.cells: list[Tensor] = []
        centroid_index = []
        for cluster_index, cluster in enumerate(clusters):
            for start in range(0, len(cluster), max_cell_size):
                self.cells.append(cluster[start : start + max_cell_size])
                centroid_index.append(cluster_index)
        self.centroids = centroids[centroid_index]
        self.cell_count = len(self.cells)

    def _scan_cells(self, k: int, queries: Tensor, probe_count: int) -> tuple[Tensor, Tensor]:
        probe_count = min(probe_count, self.cell_count)
        centroid_scores = queries @ self.centroids.T
        probed_cells = centroid_scores.topk(probe_count, sorted=False).indices.flatten()
        probes_per_cell = probed_cells.bincount(minlength=self.cell_count).tolist()
        probe_groups = probed_cells.argsort(stable=True).split(probes_per_cell)

        # A probe is a pair of a query and a cell. One product scores all probes of a cell.
        probe_scores = queries.new_full((len(probed_cells), k), -torch.inf)
        probe_indices = torch.full_like(probe_scores, -1, dtype=torch.long)
        for cell, probes in zip(self.cells, probe_groups, strict=True):
            if not len(probes):
                continue
            cell_queries = queries.index_select(0, probes // probe_count)
            cell_scores = cell_queries @ self.x.index_select(0, cell).T
            result_count = min(k, len(cell))
            cell_best = cell_scores.topk(result_count, sorted=False)
            probe_scores[probes, :result_count] = cell_best.values
            probe_indices[probes, :result_count] = cell[cell_best.indices]

        scores, best_index = probe_scores.view(len(queries), -1).topk(k)
        indices = probe_indices.view(len(queries), -1).gather(1, best_index)
        is_incomplete = indices[:, -1] < 0
        if is_incomplete.any() and probe_count < self.cell_count:
            scores[is_incomplete], indices[is_incomplete] = self._scan_cells(
                k, queries[is_incomplete], RETRY_PROBE_FACTOR * probe_count
            )
        return scores, indices


def score_candidates(queries: Tensor, x: Tensor, candidates: Tensor) -> Tensor:
    """Return the dot products [Q, V, C] of `queries` [Q, V, D] with `x[candidates]` [Q, C, D]."""
    candidate_count = candidates.size(1)
    dim = x.size(1)
    scores = queries.new_empty(*queries.shape[:2], candidate_count)
    values_per_query = max(candidate_count * dim, 1)
    chunk_size = max(_GATHER_CHUNK_SIZE // values_per_query, 1)
    for start in range(0, len(queries), chunk_size):
        rows = slice(start, start + chunk_size)
        indices = candidates[rows]
        gathered = x.index_select(0, indices.flatten()).view(*indices.shape, dim)
        torch.bmm(queries[rows], gathered.mT, out=scores[rows])
    return scores


def _compute_centroids(rows: Tensor, count: int) -> Tensor:
    """Return `count` unit vectors from spherical k-means on `rows`, which are in random order."""
    centroids = F.normalize(rows[:count])
    for _ in range(KMEANS_ITERATIONS):
        assignment = _assign_to_centroids(rows, centroids)
        sums = torch.zeros_like(centroids).index_add_(0, assignment, rows)
        has_rows = sums.any(1, keepdim=True)
        centroids = torch.where(has_rows, F.normalize(sums), centroids)
    return centroids


def _assign_to_centroids(rows: Tensor, centroids: Tensor) -> Tensor:
    return torch.cat([(chunk @ centroids.T).argmax(1) for chunk in rows.split(ROW_CHUNK_SIZE)])
