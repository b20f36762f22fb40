"""The ONNX export against torch."""

import json
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import ClassificationTarget
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.nn.mlp_encoder import MLPEncoder
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.pipeline.heads.linear import LinearHead
from s3gcl_plugin.pipeline.serving import onnx
from s3gcl_plugin.pipeline.serving.model import Model


def make_model(hops=0):
    torch.manual_seed(0)
    encoder = MLPEncoder(200, 128, 32, 8)
    x = torch.rand(50, 200).round()
    encoder.scaler.fit(x, "tfidf")
    encoder.skip.normal_()
    encoder(x)  # updates the running statistics of the batch norm
    readout = Readout(hops)
    layer = nn.Linear(readout.get_out_channels(encoder.out_channels), 3)
    head = LinearHead(hops, layer.weight, layer.bias, readout.rank)
    return Model(encoder, readout, head, ClassificationTarget((0, 1, 2)))


def test_outputs_match_torch_at_any_batch_size(tmp_path):
    model = make_model()
    path = tmp_path / "model.onnx"
    assert onnx.export_onnx(model, path) == ["embedding", "probabilities"]
    session = onnxruntime.InferenceSession(path)
    for x in torch.rand(1, 200), torch.zeros(3, 200), torch.randn(300, 200):
        expected_z = model(x).detach()
        expected_probabilities = model.predict(NodeInputs(Graph.from_features(x), expected_z))
        z, probabilities = session.run(None, {"features": x.numpy()})
        np.testing.assert_allclose(z, expected_z, atol=1e-5)
        np.testing.assert_allclose(probabilities, expected_probabilities, atol=1e-5)

    metadata = json.loads(session.get_modelmeta().custom_metadata_map["s3gcl"])
    assert set(metadata) == {"encoder", "readout", "label", "classes", "encoding"}
    assert metadata["classes"] == [0, 1, 2]
    assert b"s3gcl_plugin" not in path.read_bytes()


def test_int8_export_of_a_graph_readout_is_a_small_encoder(tmp_path):
    model = make_model(hops=1)
    path = tmp_path / "model.onnx"
    assert onnx.export_onnx(model, path, int8=True) == ["embedding"]
    session = onnxruntime.InferenceSession(path)
    x = torch.rand(9, 200).round()
    [z] = session.run(None, {"features": x.numpy()})
    np.testing.assert_allclose(z, model.encoder.embed(x), atol=0.03)
    parameter_count = sum(parameter.numel() for parameter in model.parameters())
    assert path.stat().st_size < 2 * parameter_count
    assert "s3gcl" in session.get_modelmeta().custom_metadata_map


def test_export_outside_the_tolerance_writes_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx, "_INT8_TOLERANCE", 1e-6)
    with pytest.raises(InputError, match="Nothing was saved"):
        onnx.export_onnx(make_model(), tmp_path / "model.onnx", int8=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("python_version", "missing", "cause"),
    [
        ((3, 14), "onnxruntime", "needs onnxruntime. To install"),
        ((3, 15), "onnxruntime", "has no Python 3.15 build yet"),
        ((3, 15), "onnxscript", "needs onnxscript. To install"),
    ],
)
def test_missing_package_error_gives_the_cause(
    python_version, missing, cause, tmp_path, monkeypatch
):
    monkeypatch.setattr(onnx, "sys", SimpleNamespace(version_info=python_version))
    monkeypatch.setattr(onnx, "find_spec", lambda name: None if name == missing else name)
    with pytest.raises(InputError, match=cause) as raised:
        onnx.export_onnx(make_model(), tmp_path / "model.onnx")
    assert 'pip install ".[onnx]"' in str(raised.value)
