"""The state dicts of the GraphGym components."""

import pytest
import torch
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.model_builder import create_model
from torch_geometric.graphgym.models.layer import LayerConfig

from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.registry import get_component
from tests.graphs import build_dense_laplacian, make_irregular_graph


@pytest.fixture
def model(tiny):
    load_config("s3gcl_csbm", tiny)
    cfg.accelerator = "cpu"
    return create_model(to_device=False, dim_in=16, dim_out=3)


def test_a_release_0_1_checkpoint_loads_without_its_probe(model):
    expected = {key: torch.ones_like(value) for key, value in model.state_dict().items()}
    saved_probe = {
        "model.classifier.probe.weight": torch.ones(3, 32),
        "model.classifier.probe.bias": torch.ones(3),
    }
    model.load_state_dict(expected | saved_probe, strict=True)
    torch.testing.assert_close(dict(model.state_dict()), expected)


def test_the_checkpoint_migration_accepts_no_other_unexpected_key(model):
    state_dict = model.state_dict() | {"model.method.classifier.weight": torch.ones(3)}
    with pytest.raises(RuntimeError, match=r"Unexpected key.*method\.classifier\.weight"):
        model.load_state_dict(state_dict)


@pytest.mark.parametrize("name", ["cheb_low", "cheb_high_free"])
def test_a_filter_layer_matches_the_dense_spectral_filter(tiny, name):
    load_config("s3gcl_csbm", tiny)
    layer = get_component("layer", name)(LayerConfig(dim_in=6, dim_out=3, has_bias=True))
    assert set(layer.state_dict()) == {
        "filter.coefficients",
        "filter.magnitudes",
        "filter.signs",
        "linear.bias",
        "linear.weight",
    }

    data = make_irregular_graph(seed=5)
    eigenvalues, eigenvectors = torch.linalg.eigh(build_dense_laplacian(data))
    response = layer.filter.compute_response(eigenvalues)
    expected = layer.linear(eigenvectors @ response.diag() @ eigenvectors.T @ data.x)
    torch.testing.assert_close(layer(data).x, expected, atol=1e-4, rtol=0)
