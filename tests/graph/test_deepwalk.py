import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.graph.deepwalk import compute_deepwalk_embedding, sample_random_walks


def test_walks_follow_edges_by_weight_and_stay_at_isolated_nodes():
    edge_index = torch.tensor([[0, 0], [1, 2]])
    edge_weight = torch.tensor([1.0, 3.0])
    walks = sample_random_walks(edge_index, edge_weight, 4, walks_per_node=2000, walk_length=2)
    assert (walks[0, :, 0] == 2).float().mean() == pytest.approx(0.75, abs=0.03)
    assert (walks[0, :, 1] == 0).all()
    assert (walks[1, :, 0] == 0).all()
    assert (walks[3] == 3).all()


def test_embedding_factorizes_the_positive_pmi():
    walks = torch.randint(9, (9, 4, 3))
    counts = F.one_hot(walks.flatten(1), 9).sum(1).float()
    independent_counts = counts.sum(0) * counts.sum(1, keepdim=True) / counts.sum()
    pmi = (counts / independent_counts).log().clamp(min=0)
    z = compute_deepwalk_embedding(walks, 64)
    torch.testing.assert_close(z @ z.T, pmi @ pmi.T, atol=1e-4, rtol=0)
