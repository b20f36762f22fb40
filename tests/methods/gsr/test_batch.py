import pytest
import torch
from torch_geometric.data import Batch, Data

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.transforms import GSR

TRANSFORM = GSR(steps=2, dim=8, add_ratio=1.0, remove_ratio=0.2, added_weight=0.5)


def make_graph(num_nodes, edge_index):
    edge_attr = torch.randn(edge_index.size(1), 2)
    x = torch.randn(num_nodes, 5)
    return Data(x=x, edge_index=edge_index, edge_attr=edge_attr, y=torch.tensor([num_nodes]))


@pytest.fixture
def graphs():
    return [make_graph(count, torch.randint(count, (2, 2 * count))) for count in (20, 30)]


def test_each_graph_is_refined_on_its_own(graphs):
    batch = Batch.from_data_list(graphs, follow_batch=["edge_attr"])
    batch.name = "two graphs"
    refined = TRANSFORM(batch)
    assert batch.num_edges == 100 < refined.num_edges
    assert refined.name == "two graphs"
    assert refined.edge_attr_batch.equal(refined.batch[refined.edge_index[0]])
    for actual, graph in zip(refined.to_data_list(), graphs, strict=True):
        torch.testing.assert_close(actual.to_dict(), TRANSFORM(graph).to_dict(), rtol=0, atol=0)


def test_a_batch_may_contain_edgeless_and_complete_graphs(graphs):
    edgeless = make_graph(3, torch.empty(2, 0, dtype=torch.long))
    self_loop = make_graph(1, torch.tensor([[0], [0]]))
    complete = make_graph(2, torch.tensor([[0], [1]]))
    path = make_graph(3, torch.tensor([[0, 1], [1, 2]]))
    batch = Batch.from_data_list([edgeless, self_loop, complete, path, graphs[0]])
    refined = TRANSFORM(batch).to_data_list()
    assert [graph.edge_weight.tolist() for graph in refined[:4]] == [[], [1], [1], [1, 1, 0.5, 0.5]]
    assert [graph.y.tolist() for graph in refined] == [[3], [1], [2], [3], [20]]
    assert refined[4].edge_index.equal(TRANSFORM(graphs[0]).edge_index)


def test_edge_attributes_set_after_collation_are_rejected(graphs):
    batch = Batch.from_data_list(graphs)
    batch.edge_weight = torch.ones(batch.num_edges)
    with pytest.raises(InputError, match="changed after it was collated"):
        TRANSFORM(batch)


def test_finetune_rejects_several_graphs(graphs):
    with pytest.raises(InputError, match="the Batch has 2 graphs"):
        GSR(finetune=True)(Batch.from_data_list(graphs))
