import pytest
import torch
import torch.nn.functional as F

from s3gcl_plugin.nn import MLPEncoder
from s3gcl_plugin.nn.feature_scaler import SCALINGS
from s3gcl_plugin.pipeline.serving.model import Model


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("skip_channels", [0, 3])
@pytest.mark.parametrize("row_count", [0, 1, 129, 2049])
def test_embed_matches_the_unfused_layers(scaling, skip_channels, row_count):
    torch.manual_seed(row_count)
    x = torch.randn(2049, 6).relu()
    encoder = MLPEncoder(6, 8, 4, skip_channels)
    encoder.scaler.fit(x, scaling)
    for tensor in (encoder.skip, encoder.norm.weight.data, encoder.norm.bias.data):
        tensor.normal_()
    encoder(x)  # updates BatchNorm's running statistics
    encoder.eval()

    scaled = encoder.scaler(x[:row_count])
    mlp_output = encoder.output(encoder.norm(scaled @ encoder.weight).relu())
    skip_output = scaled @ encoder.skip
    if scaling in ("unit", "tfidf"):
        skip_output = F.normalize(skip_output)
    expected = torch.cat([F.normalize(mlp_output), skip_output], 1)
    with torch.inference_mode():
        torch.testing.assert_close(encoder.embed(x[:row_count]), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_gradient_of_the_features_matches_finite_differences(scaling):
    x = torch.randn(5, 6)
    encoder = MLPEncoder(6, 8, 4, skip_channels=2).eval()
    encoder.scaler.fit(x, scaling)
    encoder.skip.normal_()
    assert torch.autograd.gradcheck(encoder.double(), x.double().requires_grad_(), fast_mode=True)


def test_reset_parameters_preserves_the_fitted_scaler_and_skip_projection():
    x = torch.randn(5, 6)
    encoder = MLPEncoder(6, 8, 4, skip_channels=2)
    encoder.scaler.fit(x, "standard")
    encoder.skip.normal_()
    expected = encoder(x)[:, 4:]
    encoder.reset_parameters()
    assert encoder(x)[:, 4:].equal(expected)


def test_loading_a_model_does_not_advance_the_global_generator(pytestconfig):
    state = torch.get_rng_state()
    Model.load(pytestconfig.rootpath / "tests/fixtures/model_v1/model")
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_torch_sparse_features_give_the_dense_result(layout):
    x = torch.randn(200, 6).relu()
    encoder = MLPEncoder(6, 8, 4).eval()
    sparse = x.to_sparse(layout=layout)
    assert encoder(sparse).equal(encoder(x))
    assert encoder.embed(sparse).equal(encoder.embed(x))
