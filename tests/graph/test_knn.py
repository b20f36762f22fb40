import sys

import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.graph import knn
from s3gcl_plugin.graph.index import FlatIndex
from s3gcl_plugin.graph.quantized_index import QuantizedIndex, is_faiss_supported
from s3gcl_plugin.tensors.threads import limit_threads

requires_faiss = pytest.mark.skipif(not is_faiss_supported(), reason="faiss is used only on Linux")


@pytest.fixture(params=[pytest.param("faiss", marks=requires_faiss), "torch"])
def index_backend(request, monkeypatch):
    """Make small searches approximate. With the backend `torch`, an import of faiss fails."""
    monkeypatch.setattr(knn, "MAX_EXACT_ROWS", 100)
    if request.param == "torch":
        monkeypatch.setattr(knn, "is_faiss_supported", lambda: False)
        monkeypatch.setitem(sys.modules, "faiss", None)


def find_dense_neighbors(x, k):
    return (x @ x.T).fill_diagonal_(-torch.inf).topk(k)


@pytest.mark.parametrize(("row_count", "k"), [(2, 1), (40, 5), (600, 3)])
def test_blocked_search_matches_the_dense_search(monkeypatch, row_count, k):
    monkeypatch.setattr(knn, "_SCORE_CHUNK_SIZE", 1)
    generator = torch.Generator().manual_seed(row_count)
    x = torch.randn(row_count, 6, generator=generator, dtype=torch.double)
    torch.testing.assert_close(knn.find_nearest_neighbors(x, k), tuple(find_dense_neighbors(x, k)))


def test_k_is_capped_at_the_number_of_other_rows():
    _, indices = knn.find_nearest_neighbors(torch.eye(3), 10)
    assert indices.sort().values.tolist() == [[1, 2], [0, 2], [0, 1]]


def make_low_rank_rows(row_count, width=48):
    torch.manual_seed(0)
    return F.normalize(torch.randn(row_count, 8) @ torch.randn(8, width))


def compute_recall(indices, expected):
    is_correct = (indices[:, :, None] == expected[:, None]).any(2)
    return is_correct.float().mean()


def test_index_finds_most_true_neighbors(index_backend):
    x = make_low_rank_rows(4000)
    scores, indices = knn.find_nearest_neighbors(x, 5)
    assert 0.8 < compute_recall(indices, find_dense_neighbors(x, 5).indices) < 1
    torch.testing.assert_close(scores, (x[:, None] * x[indices]).sum(2))
    assert (scores.diff() <= 0).all()


@pytest.mark.parametrize("k", [1, 7, 90])
@pytest.mark.parametrize("make_rows", [torch.randn, torch.zeros, torch.ones])
def test_index_returns_k_distinct_other_rows(index_backend, make_rows, k):
    torch.manual_seed(0)
    scores, indices = knn.find_nearest_neighbors(make_rows(2203, 3), k)
    with_self = torch.cat([indices, torch.arange(2203)[:, None]], 1)
    assert (with_self.sort().values.diff() > 0).all()
    assert indices.min() >= 0
    assert scores.shape == (2203, k)
    assert scores.isfinite().all()


@pytest.mark.parametrize(
    "make_rows",
    [
        lambda: make_low_rank_rows(6000, 200),
        lambda: torch.randn(6000, 40),
        lambda: (
            torch.randn(6000, 3) @ torch.randn(3, 150) + 20
        ),  # too similar for the compressed index
    ],
)
def test_tuned_search_reaches_the_target_recall_on_all_queries(index_backend, make_rows):
    torch.manual_seed(0)
    x = F.normalize(make_rows())
    scores, _ = knn.build_search_with_recall(x, 10, x, 0.965)(x)
    kth_scores = (x @ x.T).topk(10).values[:, -1:]
    assert (scores >= kth_scores - 1e-6).float().mean() > 0.95


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_faiss_is_not_used_outside_linux(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    assert not is_faiss_supported()


def test_flat_index_equals_the_exact_search_if_it_scans_all_cells():
    x = make_low_rank_rows(1500).double()
    index = FlatIndex(x)
    index.probe_count = index.cell_count
    torch.testing.assert_close(index.search(60, x[:200]), knn.search_exact(x, 60, x[:200]))


def test_flat_index_scans_more_cells_if_they_have_fewer_than_k_rows():
    x = make_low_rank_rows(1500)
    scores, indices = FlatIndex(x).search(900, x[:20])
    assert (indices.sort().values.diff() > 0).all()
    torch.testing.assert_close(scores, (x[:20] @ x.T).gather(1, indices))


def test_flat_index_splits_a_cluster_of_duplicate_rows():
    cells = FlatIndex(torch.ones(4000, 3)).cells
    assert max(map(len, cells)) < 400
    assert torch.cat(cells).sort().values.equal(torch.arange(4000))


@pytest.mark.parametrize(
    "index_class", [FlatIndex, pytest.param(QuantizedIndex, marks=requires_faiss)]
)
def test_index_is_deterministic_and_preserves_the_global_generator(index_class):
    x = make_low_rank_rows(3000)
    state = torch.get_rng_state()
    _, first_indices = index_class(x).search(5, x)
    _, second_indices = index_class(x).search(5, x)
    assert first_indices.equal(second_indices)
    assert torch.get_rng_state().equal(state)


@requires_faiss
def test_quantized_index_preserves_the_thread_count_of_faiss():
    import faiss

    x = make_low_rank_rows(500)
    thread_count = faiss.omp_get_max_threads()
    with limit_threads(1):
        QuantizedIndex(x).search(5, x)
    assert faiss.omp_get_max_threads() == thread_count
