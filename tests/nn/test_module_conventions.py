"""The conventions of torch and PyG that every module follows."""

import pytest
import torch

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.losses import CrossPassLoss
from s3gcl_plugin.nn import CosineChebConv, MLPEncoder
from s3gcl_plugin.nn.chebyshev_filter import build_cosine_filter
from s3gcl_plugin.nn.feature_scaler import FeatureScaler
from s3gcl_plugin.nn.gcn import GCN
from s3gcl_plugin.nn.momentum import MomentumEncoder
from s3gcl_plugin.nn.queue import KeyQueue
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.tensors.randomness import use_seed
from tests.graphs import make_irregular_graph

DATA = make_irregular_graph(5)
X = DATA.x.double()
OPERATOR = Graph(DATA.x, DATA.edge_index).mean_operator


def build_gcn():
    return GCN([6, 4, 2], batch_norm=True)


# Each case has a constructor, the arguments of `forward`, and a substring of the repr.
CASES = {
    "conv": (lambda: CosineChebConv(6, 4, K=2), (X, DATA.edge_index), "(6, 4, K=2, high_pass="),
    "filter": (lambda: build_cosine_filter(3, True), (X, DATA.edge_index), "K=3"),
    "encoder": (lambda: MLPEncoder(6, 8, 4, 2), (X,), "hidden_channels=8"),
    "scaler": (lambda: FeatureScaler(6), (X,), "channels=6"),
    "gcn": (build_gcn, (X, OPERATOR), "widths=[6, 4, 2]"),
    "momentum": (lambda: MomentumEncoder(build_gcn(), 0.9), (X, OPERATOR), "momentum=0.9"),
    "queue": (lambda: KeyQueue(5, 4), (), "size=5, dim=4"),
    "readout": (lambda: Readout(2), (X, DATA), "hops=2"),
}


@pytest.mark.parametrize("name", CASES)
def test_to_converts_all_state_and_the_output(name):
    build_module, inputs, _ = CASES[name]
    module = build_module().to(torch.double)
    assert module(*inputs).dtype == torch.double
    for submodule in module.modules():
        assert not any(isinstance(value, torch.Tensor) for value in vars(submodule).values())


@pytest.mark.parametrize("name", CASES)
def test_repr_shows_the_constructor_arguments(name):
    build_module, _, expected = CASES[name]
    assert expected in repr(build_module())


def test_loss_repr_shows_its_options():
    assert "alpha=0.3, temperature=0.2" in repr(CrossPassLoss(0.3, 0.2))


@pytest.mark.parametrize("name", ["filter", "encoder", "gcn", "momentum"])
def test_reset_parameters_repeats_the_draws_of_the_constructor(name):
    build_module, _, _ = CASES[name]
    with use_seed(1):
        expected = build_module().state_dict()
    module = build_module()
    for parameter in module.parameters():
        parameter.data.fill_(7)
    with use_seed(1):
        module.reset_parameters()
    torch.testing.assert_close(module.state_dict(), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["conv", "scaler", "queue"])
def test_reset_parameters_overwrites_all_mutable_state(name):
    build_module, _, _ = CASES[name]
    module = build_module()
    constant_keys = {"filter.coefficients", "filter.signs"}
    keys = module.state_dict().keys() - constant_keys
    for key in keys:
        module.state_dict()[key].fill_(7)
    module.reset_parameters()
    for key in keys:
        assert (module.state_dict()[key] != 7).all()


def test_state_dict_keys_match_stored_checkpoints():
    assert list(GCN([6, 4, 2]).state_dict()) == ["weights.0", "weights.1", "biases.0", "biases.1"]
