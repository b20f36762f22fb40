import pytest
import torch
import torch.nn.functional as F
from sklearn.feature_extraction.text import TfidfTransformer

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.s3gcl import S3GCL, S3GCLOptions
from s3gcl_plugin.methods.scaling import GCN_SCALINGS, fit_mlp_scaler, scale_for_gcn
from s3gcl_plugin.methods.training import remove_labels
from s3gcl_plugin.nn.feature_scaler import MAX_Z_SCORE, SCALINGS
from s3gcl_plugin.tensors.blocks import Block
from s3gcl_plugin.tensors.sparse import SparseMatrix

BLOCKS = (Block("columns", 1), Block("vector", 24), Block("vector", 120), Block("terms", 400))


def sample_counts(rows, width, density=0.03):
    return (torch.rand(rows, width) < density) * torch.randint(1, 4, (rows, width)).float()


def sample_mixed_features(rows):
    number = 1000 + 50 * torch.randn(rows, 1)
    terms = F.normalize(sample_counts(rows, 400))
    return torch.cat([number, 7 * torch.randn(rows, 24), sample_counts(rows, 120), terms], 1)


def scale_for_mlp(x, scaling, blocks=()):
    return fit_mlp_scaler(x, scaling, blocks)(x)


@pytest.mark.parametrize(
    ("scale", "name"),
    [(scale_for_gcn, name) for name in GCN_SCALINGS]
    + [(scale_for_mlp, name) for name in ("auto", *SCALINGS)],
)
def test_sparse_and_dense_layouts_agree(scale, name):
    x = torch.randn(20, 9) * (torch.rand(20, 9) < 0.2)
    x[3] = x[:, 4] = 0
    torch.testing.assert_close(scale(SparseMatrix.from_dense(x), name).to_dense(), scale(x, name))


def test_tf_idf_is_scikit_learns():
    x = sample_counts(30, 12, density=0.3)
    idf = torch.tensor(TfidfTransformer().fit(x.numpy()).idf_).float()
    torch.testing.assert_close(scale_for_mlp(x, "tfidf"), F.normalize(x * idf))
    torch.testing.assert_close(scale_for_gcn(x, "balanced"), F.normalize(x.log1p() * (idf - 1)))


def test_auto_depends_on_the_kind_of_features():
    words = sample_counts(1200, 100)
    for x, name in (words, "tfidf"), (words[:200], "unit"), (words - 1, "standard"):
        for blocks in (), [Block("columns", 100)]:
            assert scale_for_mlp(x, "auto", blocks).equal(scale_for_mlp(x, name))


def test_dense_columns_get_z_scores_and_a_constant_one_vanishes():
    x = torch.tensor([[100.0, 0.1], [300, 0.1]])
    assert scale_for_gcn(x, "balanced").tolist() == [[-1, 0], [1, 0]]


def test_an_outlier_does_not_change_the_other_z_scores():
    x = torch.randn(1000, 4) * 3 + 50
    x[:, 3] = torch.arange(1000) == 7  # a rare flag
    with_outlier = x.clone()
    with_outlier[0, :3] = 1e6
    for scaled in scale_for_gcn(with_outlier, "auto"), 2 * scale_for_mlp(with_outlier, "standard"):
        torch.testing.assert_close(scaled[1:], scale_for_gcn(x, "auto")[1:], atol=0.05, rtol=0.2)
        assert scaled[0, 0] == scaled[7, 3] == MAX_Z_SCORE


def test_blocks_get_equal_norms_and_terms_are_unchanged():
    x = sample_mixed_features(500)
    x[::5, 0] = 0  # not stored, but far from the mean
    scaled = scale_for_mlp(SparseMatrix.from_dense(x), "auto", BLOCKS)
    assert len(scaled.values) == 500 * 25 + x[:, 25:].count_nonzero()
    torch.testing.assert_close(scaled.to_dense(), scale_for_mlp(x, "auto", BLOCKS))

    number, *others = scaled.to_dense().split([block.width for block in BLOCKS], 1)
    assert others[-1].equal(x[:, -400:])
    assert [part.square().sum(1).mean() for part in others] == pytest.approx([1] * 3, abs=0.02)
    assert number.var() < 0.1


def test_sparse_features_train_and_embed_without_densifying(monkeypatch):
    x = sample_mixed_features(2100)
    with_rare = SparseMatrix.from_dense(torch.cat([x, sample_counts(2100, 9)], 1))
    edges = torch.randint(2100, (2, 4000))
    graph = remove_labels(Graph.from_arrays(with_rare, edges, blocks=(*BLOCKS, Block("rare", 9))))
    options = S3GCLOptions(
        hidden_channels=16, out_channels=8, skip_channels=4, rank=4, batch_size=700
    )
    widths = []
    to_dense = SparseMatrix.to_dense

    def record_to_dense(matrix):
        widths.append(matrix.shape[1])
        return to_dense(matrix)

    monkeypatch.setattr(SparseMatrix, "to_dense", record_to_dense)

    encoder = S3GCL(545, options).fit(graph, epochs=1).encoder
    for rows in slice(0), slice(3), slice(None):
        torch.testing.assert_close(encoder.embed(graph.x[rows]), encoder(x[rows]))
    assert widths == [1, 24]  # the blocks that are dense anyway


def test_rows_of_unit_sum_keep_their_signs_and_their_zeros():
    x = torch.tensor([[1.0, -3], [0, 0]])
    expected = torch.tensor([[0.25, -0.75], [0, 0]])
    for layout in x, SparseMatrix.from_dense(x):
        assert scale_for_gcn(layout, "sum").to_dense().equal(expected)
