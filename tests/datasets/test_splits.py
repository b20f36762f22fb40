import numpy as np
import pytest
import torch
from torch_geometric.data import Data, InMemoryDataset

from s3gcl_plugin.datasets import CSBMOptions, sample_csbm, splits
from s3gcl_plugin.datasets.cleaning import clean_graph
from s3gcl_plugin.datasets.single_graph import merge_graphs
from s3gcl_plugin.errors import InputError

RATIOS = (0.6, 0.2, 0.2)


def make_graph(num_nodes=100):
    return sample_csbm(CSBMOptions(num_nodes, 3))


def make_numbered_graphs(count):
    edge_index = torch.tensor([[0], [1]])
    return [Data(x=torch.ones(2, 1), edge_index=edge_index, y=i) for i in range(count)]


def count_split_nodes(data):
    return [int(data[key].sum()) for key in splits.MASKS]


@pytest.mark.parametrize("num_nodes", [183, 251, 2708, 7600, 7650])
def test_random_splits_follow_the_protocol(num_nodes):
    data = splits.split_randomly(make_graph(num_nodes), RATIOS, 3)
    permutation = np.random.default_rng(3).permutation(num_nodes)
    expected = np.split(permutation, [int(0.6 * num_nodes), int(0.8 * num_nodes)])
    for key, index in zip(splits.MASKS, expected, strict=True):
        assert data[key].nonzero().flatten().tolist() == sorted(index)


def test_unlabelled_nodes_are_in_no_split():
    data = make_graph()
    data.y[:50] = -1
    data = splits.split_randomly(data, RATIOS, 0)
    assert (data.train_mask | data.val_mask | data.test_mask).equal(data.y >= 0)


def test_the_index_of_a_predefined_split_wraps_around():
    data = make_graph()
    predefined = [splits.split_randomly(data, RATIOS, seed) for seed in range(3)]
    for key in splits.MASKS:
        data[key] = torch.stack([graph[key] for graph in predefined], 1)
    assert splits.select_predefined_split(data, RATIOS, 4).val_mask.equal(predefined[1].val_mask)


def test_a_missing_validation_mask_is_sampled_from_the_training_nodes():
    data = make_graph()
    data.test_mask = torch.arange(100) < 20
    data.train_mask = ~data.test_mask
    completed = splits.select_predefined_split(data, RATIOS, 0)
    assert count_split_nodes(completed) == [60, 20, 20]
    assert completed.test_mask.equal(data.test_mask)


def test_overlapping_masks_and_single_class_splits_are_errors():
    data = splits.split_randomly(make_graph(), RATIOS, 0)
    data.y[data.val_mask] = 0
    with pytest.raises(InputError, match="val split holds one class"):
        splits.check_split(data, is_classification=True)
    data.test_mask = data.train_mask
    with pytest.raises(InputError, match="test_mask shares nodes"):
        splits.select_predefined_split(data, RATIOS, 0)


def test_cold_start_removes_the_test_nodes_and_half_of_the_validation_nodes():
    data = splits.split_randomly(make_graph(), RATIOS, 0)
    subgraph, cold_start = splits.list_node_graphs(splits.hold_out_cold_start_nodes(data, 0))
    assert count_split_nodes(subgraph) == [60, 10, 0]
    assert count_split_nodes(cold_start) == [0, 10, 20]
    assert cold_start.x[cold_start.test_mask].equal(data.x[data.test_mask])
    assert subgraph.num_nodes == 70
    assert cold_start.num_edges == 0


def test_a_random_graph_split_partitions_the_graphs():
    subsets = splits.split_graphs(make_numbered_graphs(10), RATIOS, 3)
    assert [len(subset) for subset in subsets] == [6, 2, 2]
    labels = [graph.y for subset in subsets for graph in subset]
    assert labels == np.random.default_rng(3).permutation(10).tolist()


def test_a_predefined_graph_split_is_used_and_stays_in_the_dataset():
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(make_numbered_graphs(4))
    dataset._data.train_graph_index = torch.tensor([3, 0])
    dataset._data.val_graph_index = torch.tensor([2])
    subsets = splits.split_graphs(dataset, RATIOS, 0)
    assert [[int(graph.y) for graph in subset] for subset in subsets] == [[3, 0], [2]]
    assert "train_graph_index" in dataset._data


def test_merging_graphs_offsets_their_edges():
    merged = merge_graphs(make_numbered_graphs(2))
    assert merged.edge_index.tolist() == [[0, 2], [1, 3]]
    assert merged.batch.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("invalid_attributes", "message"),
    [
        ({"x": torch.tensor([[0.0], [torch.nan]])}, "Feature 0 of node 1"),
        ({"edge_index": torch.tensor([[0], [2]])}, "node 2"),
        ({"edge_weight": torch.tensor([-1.0])}, "edge_weight"),
        ({"x": None}, "needs features"),
    ],
)
def test_cleaning_names_the_invalid_attribute(invalid_attributes, message):
    valid_attributes = {"x": torch.ones(2, 1), "edge_index": torch.tensor([[0], [1]])}
    with pytest.raises(InputError, match=message):
        clean_graph(Data(**valid_attributes | invalid_attributes))
