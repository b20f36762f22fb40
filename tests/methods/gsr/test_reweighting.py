import torch
import torch.nn.functional as F

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.gsr import reweighting


def reweight_densely(adjacency, x, rounds):
    weights = adjacency
    for _ in range(rounds):
        messages = F.normalize(x + weights @ x)
        similarity = torch.zeros_like(adjacency)
        for u, v in adjacency.nonzero().tolist():
            masked = weights.clone()
            masked[u, v] = masked[v, u] = 0
            contexts = x + masked @ messages
            similarity[u, v] = F.cosine_similarity(contexts[u], contexts[v], dim=0).clamp(min=0)
        relative_similarity = similarity / similarity[adjacency > 0].mean()
        weights = adjacency * relative_similarity.clamp(max=1) ** 2
    return weights


def test_reweighting_matches_a_dense_reference(data, monkeypatch):
    monkeypatch.setattr(reweighting, "_ENTRY_CHUNK_SIZE", 50)
    adjacency = Graph(data.x, data.edge_index, 1.0 + data.edge_index.sum(0) % 3).adjacency
    x = F.normalize(data.x)
    result = reweighting.reweight_edges(adjacency, x, rounds=2).to_dense()
    torch.testing.assert_close(result, reweight_densely(adjacency.to_dense(), x, rounds=2))


def test_zero_features_give_finite_weights(data):
    adjacency = Graph(data.x, data.edge_index).adjacency
    assert reweighting.reweight_edges(adjacency, data.x * 0, rounds=2).values.isfinite().all()
