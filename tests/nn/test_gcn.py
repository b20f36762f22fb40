import pytest
import torch
from torch_geometric.nn import GCNConv
from torch_geometric.utils import erdos_renyi_graph

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric
from s3gcl_plugin.nn.gcn import GCN
from s3gcl_plugin.tensors.sparse import SparseMatrix


@pytest.mark.parametrize("convert_features", [torch.clone, SparseMatrix.from_dense])
def test_output_matches_gcnconv_on_a_weighted_graph(convert_features):
    x = torch.randn(15, 6)
    edge_index = erdos_renyi_graph(15, 0.2)
    edge_weight = 1.0 + edge_index.sum(0)
    gcn = GCN([6, 5, 4, 3], dropout=0.5, input_dropout=0.5).eval()

    hidden = x
    for weight, bias in zip(gcn.weights, gcn.biases, strict=True):
        bias.data.normal_()
        conv = GCNConv(*weight.shape)
        conv.load_state_dict({"lin.weight": weight.T, "bias": bias})
        expected = conv(hidden, edge_index, edge_weight)
        hidden = expected.relu()

    operator = normalize_symmetric(build_adjacency(edge_index, edge_weight, 15, self_loops=True))
    torch.testing.assert_close(gcn(convert_features(x), operator), expected)


def test_pretrained_weight_of_another_shape_is_rejected():
    with pytest.raises(InputError, match=r"is \[6, 1\], but this network's is \[6, 5\]"):
        GCN([6, 5, 2]).load_first_layer(torch.ones(6, 1))
