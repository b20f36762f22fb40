"""Saving and loading a model in the current format."""

import json

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.targets import ClassificationTarget
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.nn.mlp_encoder import MLPEncoder
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.pipeline.heads.linear import LinearHead
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.features.kinds import Category, Number

ENCODING = Encoding("id", (Number("größe", 1.5, 2.0, False), Category("city", ["", "Oslo"])))
CLASSES = ("007", "NA")


def make_model(hops=0):
    encoder = MLPEncoder(3, 8, 4, 2)
    for tensor in filter(torch.is_floating_point, encoder.state_dict().values()):
        tensor.uniform_(0.1, 1)
    readout = Readout(hops)
    weight = torch.randn(2, readout.get_out_channels(encoder.out_channels))
    head = LinearHead(hops, weight, torch.randn(2), readout.rank)
    return Model(encoder, readout, head, ClassificationTarget(CLASSES), ENCODING)


@pytest.fixture
def model_directory(tmp_path):
    make_model().save(tmp_path / "model")
    return tmp_path / "model"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("hops", [0, 1])
def test_loaded_model_equals_the_saved_one(hops, tmp_path):
    model = make_model(hops)
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert loaded.encoding == ENCODING
    assert loaded.classes == CLASSES
    assert loaded.needs_edges == bool(hops)

    x = torch.randn(5, 3)
    graph = Graph(x, torch.tensor([[0, 1], [1, 4]]))
    z = model(x, graph)
    assert loaded(x, graph).equal(z)
    expected = F.linear(z, model.head.weight, model.head.bias).softmax(1)
    torch.testing.assert_close(loaded.predict(NodeInputs(graph, loaded.encoder(x))), expected)


def test_repr_shows_the_sizes_and_the_head():
    assert repr(make_model(hops=1)) == "Model(3, 471, hops=1, head=LinearHead)"


def test_directory_holds_only_json_and_safetensors(model_directory):
    file_names = sorted(path.name for path in model_directory.iterdir())
    assert file_names == ["manifest.json", "weights.safetensors"]
    assert json.loads((model_directory / "manifest.json").read_text())["version"] == 3
    assert "head.weight" in safetensors.torch.load_file(model_directory / "weights.safetensors")


def test_model_without_a_head_cannot_predict(tmp_path):
    Model(MLPEncoder(3, 8, 4), Readout()).save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    with pytest.raises(InputError, match="fitted without labels"):
        loaded.predict(NodeInputs(Graph.from_features(torch.randn(1, 3))))


def test_replacing_a_model_requires_overwrite(model_directory, tmp_path):
    before = read_files(tmp_path)
    replacement = make_model(hops=1)
    with pytest.raises(InputError, match="overwrite=True"):
        replacement.save(model_directory)
    assert read_files(tmp_path) == before
    replacement.save(model_directory, overwrite=True)
    assert Model.load(model_directory).needs_edges
    assert list(tmp_path.iterdir()) == [model_directory]


def test_overwrite_never_replaces_other_files(model_directory):
    notes = model_directory / "notes.txt"
    notes.write_text("user data")
    before = read_files(model_directory)
    for path in model_directory, notes:
        with pytest.raises(InputError, match="something other than a model"):
            make_model().save(path, overwrite=True)
    assert read_files(model_directory) == before


def test_failed_save_preserves_the_existing_model(model_directory, tmp_path, monkeypatch):
    def raise_disk_full(*args, **kwargs):
        raise OSError("No space left on device")

    before = read_files(tmp_path)
    monkeypatch.setattr("pathlib.Path.write_text", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        make_model().save(model_directory, overwrite=True)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("file_name", ["manifest.json", "weights.safetensors"])
def test_error_names_a_truncated_or_missing_file(file_name, model_directory):
    path = model_directory / file_name
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match=f"{file_name} is truncated"):
        Model.load(model_directory)
    path.unlink()
    with pytest.raises(InputError, match=f"has no {file_name}"):
        Model.load(model_directory)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"center": 1.5', '"center": 9.5', "is damaged: its checksum"),
        ('"007",\n  "NA"', '"NA",\n  "007"', "is damaged: its checksum"),
        ('"label": ""', '"label": "other"', "is damaged: its checksum"),
        ('"hops": 0', '"hops": 1', "is damaged: its checksum"),
        ('"scores": null', '"scores": {}', "is damaged: its checksum"),
        ('"manifest_sha256"', '"other"', "is damaged: its checksum"),
        ('"version": 3', '"version": 1', "is damaged: its checksum"),
        ('"version": 3', '"version": 0', "is damaged: there is no version 0"),
        ('"version": 3', '"version": 4', "has version 4, which is newer"),
        ('"s3gcl-model"', '"other"', "is not the manifest"),
    ],
)
def test_modified_manifest_is_rejected(old, new, message, model_directory):
    path = model_directory / "manifest.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"manifest\.json {message}"):
        Model.load(model_directory)


def test_reformatted_manifest_is_accepted(model_directory):
    path = model_directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()), sort_keys=True))
    assert Model.load(model_directory).encoding == ENCODING


def test_unexpected_error_is_not_reported_as_a_damaged_file(model_directory, monkeypatch):
    def raise_out_of_memory(*args, **kwargs):
        raise RuntimeError("can't allocate memory")

    monkeypatch.setattr(MLPEncoder, "load_state_dict", raise_out_of_memory)
    with pytest.raises(RuntimeError, match="allocate memory"):
        Model.load(model_directory)
