import random

import numpy as np
import pytest
import torch
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.transforms import RandomLinkSplit

from s3gcl_plugin.datasets import CSBMOptions, sample_csbm
from s3gcl_plugin.datasets.link_splits import resample_negative_pairs, split_links
from s3gcl_plugin.errors import InputError

RATIOS = (0.8, 0.1, 0.1)


@pytest.fixture
def graph():
    return sample_csbm(CSBMOptions(100, 3))


def test_the_split_equals_pygs_after_seed_everything(graph):
    _, val, test = split_links(graph, RATIOS, seed=3)
    seed_everything(3)
    transform = RandomLinkSplit(0.1, 0.1, is_undirected=True, add_negative_train_samples=False)
    _, expected_val, expected_test = transform(graph)
    assert val.val_edge_index.equal(expected_val.edge_label_index)
    assert test.test_edge_index.equal(expected_test.edge_label_index)
    assert "y" not in test


def test_the_global_generators_keep_their_state(graph):
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    torch_state = torch.get_rng_state()
    split_links(graph, RATIOS, seed=3)
    assert random.getstate() == python_state
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    assert torch.get_rng_state().equal(torch_state)


def test_resampling_replaces_only_the_negative_pairs(graph):
    train = split_links(graph, RATIOS, seed=0, negative_ratio=2.0)[0]
    resampled = resample_negative_pairs(train, 2.0)
    is_positive = train.train_edge_label == 1
    assert len(is_positive) == 3 * is_positive.sum()
    assert resampled.train_edge_label.equal(train.train_edge_label)
    assert resampled.train_edge_index[:, is_positive].equal(train.train_edge_index[:, is_positive])
    assert not resampled.train_edge_index.equal(train.train_edge_index)


def test_a_complete_graph_is_an_error():
    complete = Data(edge_index=torch.ones(10, 10).nonzero().T, num_nodes=10)
    with pytest.raises(InputError, match="complete"):
        split_links(complete, RATIOS, seed=0)
