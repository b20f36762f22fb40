import pickle

import pytest
import torch
from torch_geometric.data import InMemoryDataset
from torch_geometric.graphgym.config import cfg
from torch_geometric.loader import DataLoader
from torch_geometric.transforms import AddSelfLoops

from s3gcl_plugin.datasets import CSBM, CSBMOptions, sample_csbm
from s3gcl_plugin.datasets.splits import MASKS
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.analysis import edge_homophily


@pytest.mark.parametrize("num_classes", [2, 5])
@pytest.mark.parametrize("homophily", [0.0, 0.3, 1.0])
def test_degree_and_homophily_match_the_options(homophily, num_classes):
    data = sample_csbm(CSBMOptions(20_000, 4, homophily, degree=6, num_classes=num_classes))
    assert data.y.bincount().tolist() == [20_000 // num_classes] * num_classes
    assert data.num_edges / data.num_nodes == pytest.approx(6, rel=0.02)
    assert edge_homophily(data.edge_index, data.y) == pytest.approx(homophily, abs=0.01)
    assert data.is_undirected()
    assert not data.has_self_loops()


def test_two_classes_give_the_graph_of_release_0_3():
    data = sample_csbm(CSBMOptions(12, 2, homophily=0.7, degree=2, seed=3))
    row, col = data.edge_index
    assert data.y.tolist() == [0, 0, 1, 1, 0, 1, 1, 0, 0, 1, 0, 1]
    assert data.edge_index[:, row < col].tolist() == [[0, 3, 3, 5, 5, 6, 7], [7, 4, 5, 6, 11, 8, 8]]
    expected_features = [[0.1149741, -0.8808677], [0.0368992, 1.5332882], [1.4151658, -1.2317308]]
    torch.testing.assert_close(data.x[:3], torch.tensor(expected_features), rtol=0, atol=1e-6)


def test_all_pairs_of_classes_are_equally_distant_and_equally_connected():
    data = sample_csbm(CSBMOptions(4000, 1000, 0.1, degree=20, mu=4000, num_classes=4))
    means = torch.stack([data.x[data.y == label].mean(0) for label in range(4)])
    simplex_edge_length = (8 / 3) ** 0.5
    assert torch.pdist(means).tolist() == pytest.approx([simplex_edge_length] * 6, rel=0.1)

    source_class, target_class = data.y[data.edge_index]
    edge_counts = (4 * source_class + target_class).bincount().view(4, 4)
    expected = torch.full((4, 4), 6000.0).fill_diagonal_(2000)
    torch.testing.assert_close(edge_counts.float(), expected, rtol=0.1, atol=0)


def test_graphgym_trains_on_several_classes(run):
    results = run({"model.type": "smoothed", "csbm.num_classes": 4, "csbm.mu": 100})
    assert cfg.share.dim_out == 4
    assert results.best["test"]["accuracy"] > 0.7


def test_the_automatic_mu_gives_the_papers_bayes_accuracy_at_another_size():
    data = sample_csbm(CSBMOptions(20_000, 256))
    direction = data.x[data.y == 1].mean(0) - data.x[data.y == 0].mean(0)
    predicted = data.x @ direction > 0
    assert (predicted == data.y).float().mean() == pytest.approx(0.876, abs=0.03)


def test_minus_one_and_none_both_select_the_automatic_mu():
    assert CSBMOptions(mu=-1) == CSBMOptions(mu=None) == CSBMOptions()


def test_the_seed_determines_the_graph_and_the_split_is_independent_of_the_classes():
    data = CSBM(num_nodes=2000, num_features=4, split_ratios=(0.1, 0.1, 0.8))[0]
    same_seed = sample_csbm(CSBMOptions(2000, 4, seed=0))
    other_seed = sample_csbm(CSBMOptions(2000, 4, seed=1))
    assert data.x.equal(same_seed.x)
    assert data.edge_index.equal(same_seed.edge_index)
    assert not data.x.equal(other_seed.x)
    assert data.y[data.train_mask].float().mean() == pytest.approx(0.5, abs=0.1)


def test_the_dataset_holds_one_split_graph_and_has_no_side_effect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator_state = torch.get_rng_state()
    dataset = CSBM(num_nodes=100, num_features=3)
    assert torch.get_rng_state().equal(generator_state)
    assert not list(tmp_path.iterdir())

    assert isinstance(dataset, InMemoryDataset)
    assert (len(dataset), dataset.num_features, dataset.num_classes) == (1, 3, 2)
    (batch,) = DataLoader(pickle.loads(pickle.dumps(dataset)))
    assert [int(batch[key].sum()) for key in MASKS] == [60, 20, 20]


def test_the_dataset_applies_its_transform_and_split_seed():
    options = CSBMOptions(num_nodes=100, num_features=3)
    plain = CSBM(options)[0]
    dataset = CSBM(options, split_seed=1, transform=AddSelfLoops())
    assert [dataset[0].num_edges for _ in range(2)] == [plain.num_edges + 100] * 2
    assert not dataset[0].train_mask.equal(plain.train_mask)


def test_keywords_override_the_options_object():
    dataset = CSBM(CSBMOptions(num_nodes=100, num_features=3), num_nodes=50)
    assert repr(dataset) == "CSBM(num_nodes=50, num_features=3)"
    assert dataset[0].x.shape == (50, 3)


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"num_nodes": 10, "degree": 9}, InputError, r"csbm\.degree"),
        ({"num_nodes": 10**10}, InputError, r"GiB.*csbm\.num_nodes"),
        ({"num_classes": 1}, InputError, r"csbm\.num_classes must be at least 2"),
        ({"num_nodes": 9, "num_classes": 5}, InputError, "num_nodes must be at least 10"),
        ({"num_nodes": 20, "num_classes": 10}, InputError, r"csbm\.degree must be at most 2.5"),
        ({"mu": -0.5}, InputError, "mu must be at least 0"),
        ({"split_ratios": (1.0,)}, InputError, r"split ratios .* \[1.0\]"),
        ({"split_ratios": (1.2, -0.2)}, InputError, "non-negative"),
        ({"homophilly": 0.2}, TypeError, "Did you mean 'homophily'"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        CSBM(num_features=4, **arguments)


def test_pre_transform_runs_once():
    graphs = []

    def add_self_loops(graph):
        graphs.append(graph)
        return AddSelfLoops()(graph)

    dataset = CSBM(num_nodes=20, num_features=2, pre_transform=add_self_loops)
    assert dataset[0].has_self_loops()
    assert dataset[0].num_edges == graphs[0].num_edges + 20
    assert len(graphs) == 1
