from collections import Counter
from itertools import combinations

import pytest
import torch
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import ToSparseTensor
from torch_geometric.utils import is_undirected, to_undirected

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.transforms import PerturbEdges


def make_ring(num_nodes):
    nodes = torch.arange(num_nodes)
    edge_index = to_undirected(torch.stack([nodes, nodes.roll(1)]))
    return Data(edge_index=edge_index, num_nodes=num_nodes)


def to_pair_set(data):
    return {(min(u, v), max(u, v)) for u, v in data.edge_index.T.tolist()}


def test_the_ratios_set_the_counts_and_the_input_is_unchanged():
    data = make_ring(40)
    perturbed = PerturbEdges(add_ratio=0.5, remove_ratio=0.25)(data)
    before = to_pair_set(data)
    after = to_pair_set(perturbed)
    assert (len(before), len(after - before), len(before - after)) == (40, 20, 10)
    assert perturbed.num_edges == 2 * len(after)
    assert is_undirected(perturbed.edge_index)


def test_too_many_additions_give_the_complete_graph():
    perturbed = PerturbEdges(add_ratio=100)(make_ring(9))
    assert to_pair_set(perturbed) == set(combinations(range(9), 2))
    assert perturbed.num_edges == 72


def test_every_pair_is_equally_likely():
    data = make_ring(5)
    before = to_pair_set(data)
    counts = Counter()
    for seed in range(300):
        counts.update(before ^ to_pair_set(PerturbEdges(0.4, 0.4, seed)(data)))
    assert len(counts) == 10
    # Each count is binomial, with mean 120 and standard deviation 8.5.
    assert all(abs(count - 120) < 35 for count in counts.values())


def test_the_seed_determines_the_result():
    data = make_ring(40)
    rng_state = torch.get_rng_state()
    transform = PerturbEdges(0.5, 0.5, seed=3)
    assert transform(data).edge_index.equal(transform(data).edge_index)
    assert to_pair_set(transform(data)) != to_pair_set(PerturbEdges(0.5, 0.5, seed=4)(data))
    assert torch.get_rng_state().equal(rng_state)

    unseeded = PerturbEdges(0.5, 0.5, seed=None)
    first = to_pair_set(unseeded(data))
    assert to_pair_set(unseeded(data)) != first
    torch.set_rng_state(rng_state)
    assert to_pair_set(unseeded(data)) == first


def test_attributes_follow_their_edges():
    data = make_ring(21)
    data.edge_attr = data.edge_index.T + 1
    data.edge_weight = 1.0 + data.edge_index.sum(0)
    perturbed = PerturbEdges(add_ratio=1, remove_ratio=1 / 3)(data)
    kept_edges = perturbed.edge_index[:, :28]
    assert perturbed.edge_attr[:28].equal(kept_edges.T + 1)
    assert perturbed.edge_weight[:28].equal(1.0 + kept_edges.sum(0))
    assert perturbed.edge_attr[28:].tolist() == [[0, 0]] * 42
    assert perturbed.edge_weight[28:].tolist() == [data.edge_weight.median()] * 42


def test_each_graph_of_a_batch_is_perturbed_on_its_own():
    edgeless = Data(edge_index=torch.empty(2, 0, dtype=torch.long), num_nodes=4)
    graphs = [make_ring(10), edgeless, make_ring(3), make_ring(20)]
    transform = PerturbEdges(add_ratio=0.5, remove_ratio=0.3)
    perturbed = transform(Batch.from_data_list(graphs)).to_data_list()
    for actual, graph in zip(perturbed, graphs, strict=True):
        assert actual.edge_index.equal(transform(graph).edge_index)


@pytest.mark.parametrize("arguments", [{"add_ratio": -1}, {"remove_ratio": 1.5}, {"seed": -1}])
def test_invalid_arguments_are_named(arguments):
    (name,) = arguments
    with pytest.raises(InputError, match=name):
        PerturbEdges(**arguments)


def test_an_adj_t_that_would_become_stale_is_rejected():
    data = ToSparseTensor(remove_edge_index=False, layout=torch.sparse_coo)(make_ring(6))
    with pytest.raises(InputError, match="adj_t would keep the old edges"):
        PerturbEdges(add_ratio=0.5)(data)
