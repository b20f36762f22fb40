"""The JSON form of a feature, which saved models store and the deployment guide documents."""

from dataclasses import fields
from typing import Any

from s3gcl_plugin.tables.features.kinds import (
    Boolean,
    Category,
    Code,
    Date,
    Feature,
    Number,
    Plain,
    Vector,
)
from s3gcl_plugin.tables.features.sentences import Sentence
from s3gcl_plugin.tables.features.text import Text

FEATURE_CLASSES: dict[str, type[Feature]] = {
    feature_class.kind: feature_class
    for feature_class in (Plain, Number, Boolean, Date, Category, Code, Vector, Sentence, Text)
}
"""The feature classes, by their stored `kind`."""

# Every other field is stored under its own name.
_JSON_KEY_BY_FIELD = {
    "has_missing_indicator": "marks_gaps",
    "date_order": "order",
    "common_term_count": "common",
    "reference_embedding": "probe",
}
_FIELD_BY_JSON_KEY = {json_key: name for name, json_key in _JSON_KEY_BY_FIELD.items()}


def serialize_feature(feature: Feature) -> dict[str, Any]:
    """Return the JSON object of `feature`."""
    saved: dict[str, Any] = {"kind": feature.kind}
    for spec in fields(feature):
        json_key = _JSON_KEY_BY_FIELD.get(spec.name, spec.name)
        saved[json_key] = getattr(feature, spec.name)
    if not saved.get("bounds"):
        saved.pop("bounds", None)
    return saved


def deserialize_feature(saved: dict[str, Any]) -> Feature:
    """Return the feature of a JSON object.

    Raises:
        KeyError: `kind` is missing or unknown.
        TypeError: Another key is missing or unknown.
        ValueError: A value is invalid.
    """
    values = dict(saved)
    feature_class = FEATURE_CLASSES[values.pop("kind")]
    arguments = {_FIELD_BY_JSON_KEY.get(key, key): value for key, value in values.items()}
    return feature_class(**arguments)
