import pytest
from scipy.sparse.csgraph import shortest_path
from torch_geometric.utils import to_dense_adj

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.report.embeddings import sample_node_pairs


@pytest.mark.parametrize("degree", [3.0, 8.0, 30.0])
def test_sampled_pairs_have_the_shortest_path_length_of_their_kind(degree):
    graph = sample_csbm(CSBMOptions(num_nodes=300, num_features=1, degree=degree))
    adjacency = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[0]
    distance_matrix = shortest_path(adjacency.numpy(), unweighted=True)

    distances = {}
    for kind, pairs in sample_node_pairs(graph).items():
        source, target = pairs.numpy()
        distances[kind] = set(distance_matrix[source, target])

    assert distances["One hop"] == {1}
    assert distances["Two hops"] == {2}
    assert 0 not in distances["Random"]
    assert max(distances["Random"]) > 2
