from itertools import permutations

import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import add_self_loops, build_adjacency, normalize_symmetric
from s3gcl_plugin.graph.selection import score_pairs
from s3gcl_plugin.methods.gsr import GSROptions
from s3gcl_plugin.methods.gsr.pretraining import EdgeMasker, MultiViewContrast, pretrain_encoders
from s3gcl_plugin.methods.training.optimizers import Adam
from s3gcl_plugin.nn.gcn import GCN


@pytest.fixture
def graph(data):
    torch.manual_seed(0)
    data.edge_weight = 1.0 + data.edge_index.sum(0) % 3
    return Graph(data.x, data.edge_index, data.edge_weight)


@pytest.mark.parametrize("similarity", ["cosine", "dot"])
def test_the_loss_matches_the_papers_equation(graph, similarity):
    options = GSROptions(dim=4, queue_size=20, similarity=similarity, alpha=0.6, momentum=0.5)
    views = [graph.x, torch.randn(80, 3), torch.randn(80, 5)]
    model = MultiViewContrast([GCN([x.size(1), 4, 4]) for x in views], options)
    for encoder in model.view_encoders:
        encoder.query.weights[0].data.normal_()  # away from the key encoder
    operator = normalize_symmetric(add_self_loops(graph.adjacency))
    u, v = graph.edges[:, :6]
    queues = [encoder.queue.keys for encoder in model.view_encoders]
    loss = model(views, operator, torch.stack([u, v]))

    scale = F.normalize if similarity == "cosine" else torch.clone
    queries = []
    keys = []
    for encoder, x in zip(model.view_encoders, views, strict=True):
        queries.append(encoder.query(x, operator)[u])
        keys.append(scale(encoder.key(x, operator)[v]))

    def compute_moco_loss(query, view):
        query = scale(query)
        positive_logits = (query * keys[view]).sum(1, keepdim=True)
        logits = torch.cat([positive_logits, query @ queues[view].T], 1)
        return F.cross_entropy(logits / options.temperature, torch.zeros(6, dtype=torch.long))

    intra = sum(compute_moco_loss(queries[view], view) for view in range(3)) / 3
    inter = 0
    for decoder, (source, target) in zip(model.decoders, permutations(range(3), 2), strict=True):
        inter += compute_moco_loss(decoder(queries[source]), target) / 6
    torch.testing.assert_close(loss, 0.6 * intra + 0.4 * inter)
    for encoder, view_keys in zip(model.view_encoders, keys, strict=True):
        torch.testing.assert_close(encoder.queue.keys[-6:], view_keys)


def test_masked_edges_pass_no_message(graph):
    masked, kept = torch.randperm(graph.edges.size(1)).tensor_split([30])
    weights = graph.weights / graph.weights.median()
    adjacency = build_adjacency(graph.edges[:, kept], weights[kept], 80, self_loops=True)
    operator = EdgeMasker(graph.adjacency).build_operator(masked)
    torch.testing.assert_close(operator.to_dense(), normalize_symmetric(adjacency).to_dense())


def test_the_learning_rate_decays_quadratically_with_the_weight_decay_applied(graph, monkeypatch):
    steps = []
    monkeypatch.setattr(Adam, "step", lambda self, _, lr: steps.append((lr, self.weight_decay)))
    options = GSROptions(dim=4, steps=4, lr=1.0, decay_steps=2, weight_decay=0.25)
    pretrain_encoders(graph, [graph.x], options)
    assert steps == [(pytest.approx(lr), 0.25) for lr in (1, 0.325, 0.1, 0.1)]


def test_training_increases_the_similarity_of_neighbors(graph):
    def compute_margin(steps):
        torch.manual_seed(0)
        options = GSROptions(dim=16, start="random", steps=steps, lr=0.02, queue_size=128)
        ((z, _),) = pretrain_encoders(graph, [torch.randn(80, 40)], options)
        z = F.normalize(z)
        return score_pairs(z, graph.edges).mean() - (z @ z.T).mean()

    assert compute_margin(120) > 2 * compute_margin(1) > 0
