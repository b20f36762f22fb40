"""Models in earlier versions of the format keep their predictions, scores and checks."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from s3gcl_plugin import InputError, Model, S3GCLEstimator
from s3gcl_plugin.pipeline.ensemble.inputs import INPUT_SPECS
from s3gcl_plugin.pipeline.ensemble.scores import ROW_NAMES, Scores
from s3gcl_plugin.pipeline.ensemble.specs import LEARNER_DISPLAY_NAMES
from s3gcl_plugin.pipeline.serving import migrations
from s3gcl_plugin.pipeline.serving.serialization import MODULE_CLASSES

FIXTURES = Path(__file__).parents[2] / "fixtures"


def read_manifest(model_directory):
    return json.loads((model_directory / "manifest.json").read_text())


@pytest.mark.parametrize("name", sorted(path.name for path in FIXTURES.glob("model_v*")))
def test_migrated_model_predicts_the_same_before_and_after_saving(name, tmp_path):
    fixture = FIXTURES / name
    edges = fixture / "edges.csv" if (fixture / "edges.csv").exists() else None
    expected = pd.read_csv(fixture / "predictions.csv").select_dtypes("float")
    Model.load(fixture / "model").save(tmp_path / "model")
    for directory in fixture / "model", tmp_path / "model":
        actual = S3GCLEstimator.load(directory).predict_frame(fixture / "nodes.csv", edges=edges)
        np.testing.assert_allclose(actual.select_dtypes("floating"), expected, atol=1e-4)


@pytest.mark.parametrize("name", ["model_v2_classes", "model_v2_number", "model_v2_text"])
def test_version_2_scores_keep_their_values(name):
    saved = read_manifest(FIXTURES / name / "model")["scores"]
    scores = Scores.from_json(Model.load(FIXTURES / name / "model").scores)
    assert list(scores.rows) == list(saved["rows"])
    for old_setting, setting in ("seen nodes", "transductive"), ("new nodes", "cold_start"):
        for row_name, row in scores.rows.items():
            assert list(row.get(setting, ())) == saved["rows"][row_name].get(old_setting, [])
        shares = scores.learner_shares[setting]
        assert list(shares.values()) == list(saved["experts"][old_setting].values())
    assert scores.other_metrics == saved["others"]
    assert scores.confusion_labels == saved["groups"]
    assert scores.confusion == saved["confusion"]
    assert "Base learners for cold-start nodes: distilled" in str(scores)


def test_version_2_rare_classes_are_migrated():
    saved = read_manifest(FIXTURES / "model_v2_classes/model")["scores"]
    saved["rare"] = [["fraud", 0.01, 0.6, 0.4]]
    [rare_class] = Scores.from_json(migrations._migrate_scores(saved)).rare_classes
    expected = {"name": "fraud", "share": 0.01, "average_precision": 0.6, "recall": 0.4}
    assert rare_class._asdict() == expected


def test_version_2_edge_sketch_is_migrated():
    assert Model.load(FIXTURES / "model_v2_classes/model").edge_sketch.any()


def test_every_version_2_name_maps_to_a_registered_identifier():
    assert set(migrations._KINDS.values()) <= set(MODULE_CLASSES)
    assert set(migrations._LEARNERS.values()) <= set(LEARNER_DISPLAY_NAMES)
    assert set(migrations._INPUTS.values()) <= set(INPUT_SPECS)
    assert set(migrations._SCORE_ROWS.values()) <= set(ROW_NAMES)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("model_v1", {"readout": {"hops": 1}}, "the head's weights don't match"),
        ("model_v1", {"readout": {}}, ".* missing .* 'hops'"),
        ("model_v1", {"classes": ["one"]}, "the head has 3 outputs, and the target 1"),
        ("model_v2_linear", {"head": None}, "the checksum of 'head'"),
        ("model_v2_linear", {"readout": {"hops": -1}}, "hops must be"),
        ("model_v2_linear", {"encoder": {"in_channels": 10**12}}, "the encoder's sizes"),
        ("model_v2_linear", {"classes": ["a", None, "c"]}, "'classes' must be"),
        ("model_v2_linear", {"label": 5}, "'label' must be"),
        ("model_v2_classes", {"scores": None}, "the checksum of 'head'"),
        ("model_v2_classes", {"classes": ["a", "b"]}, "the head has 3 outputs"),
        ("model_v2_number", {"encoding": {"id_column": "id", "columns": []}}, "the encoding gives"),
    ],
)
def test_inconsistent_manifest_of_an_earlier_version_is_rejected(name, change, message, tmp_path):
    directory = shutil.copytree(FIXTURES / name / "model", tmp_path / "model")
    (directory / "manifest.json").write_text(json.dumps(read_manifest(directory) | change))
    with pytest.raises(InputError, match=rf"manifest\.json is damaged: {message}"):
        Model.load(directory)
