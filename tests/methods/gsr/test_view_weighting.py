import pytest
import torch
from torch_geometric.data import Data

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.graph.analysis import edge_homophily
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.gsr import GSR, GSROptions
from s3gcl_plugin.methods.gsr.view_weighting import NeighborScores, compute_neighbor_scores


def make_csbm(homophily, mu):
    return sample_csbm(CSBMOptions(num_nodes=600, num_features=40, homophily=homophily, mu=mu))


def compute_seeded_scores(data):
    torch.manual_seed(0)
    scores = compute_neighbor_scores(Graph(data.x, data.edge_index))
    return NeighborScores(*scores.tolist())


def test_informative_features_outweigh_random_edges():
    data = make_csbm(0.5, mu=200)
    scores = compute_seeded_scores(data)
    assert scores.edges == 0 < scores.features
    assert GSR()(data).num_edges == data.num_edges  # only labels can validate the features
    data.train_mask = torch.arange(data.num_nodes) % 2 == 0
    refined = GSR(remove_ratio=0)(data)
    assert refined.num_edges == 3 * data.num_edges
    assert edge_homophily(refined.edge_index, data.y) > 0.75


def test_homophilic_edges_score_above_the_features():
    scores = compute_seeded_scores(make_csbm(1.0, mu=100))
    assert scores.edges > scores.features > 0


@pytest.mark.parametrize("kind", ["noise", "one-hot", "identity", "flags", "categories"])
def test_features_with_independent_columns_add_no_edges(kind):
    data = make_csbm(0.9, mu=0)
    x = {
        "noise": data.x,
        "one-hot": torch.eye(6)[torch.arange(600) % 6],
        "identity": torch.eye(600),
        "flags": (torch.rand(600, 10) < 0.3).float(),
        "categories": torch.cat([data.x[:, :8], *torch.eye(5)[torch.randint(5, (2, 600))]], 1),
    }
    assert GSR()(Data(x=x[kind], edge_index=data.edge_index)).edge_index.equal(data.edge_index)


@pytest.mark.parametrize(
    ("edges", "features", "ratio", "weights"),
    [
        (0.3, 0.12, 2 / 7, [0.2, 0.2, 0.2 + 1 / 3, 0.4]),
        (0.1, 0.3, 0.75, [0, 0, 1 / 3, 1]),
        (0, 0.3, 0, [0, 0, 0, 1]),
        (0.3, 0, 0, [1 / 3, 1 / 3, 2 / 3, 0]),
        (0, 0, 0, [0.25] * 4),
    ],
)
def test_the_scores_set_the_ratio_and_the_view_weights(edges, features, ratio, weights):
    scores = NeighborScores(edges, features)
    assert scores.choose_add_ratio() == pytest.approx(ratio)
    assert scores.choose_view_weights(GSROptions()) == pytest.approx(weights)
    assert scores.choose_view_weights(GSROptions(fixed_views=())) == [0.5, 0.5]
