"""Converting a target to and from the entries of a manifest."""

from collections.abc import Mapping
from typing import Any

from s3gcl_plugin.evaluation.targets import ClassificationTarget, RegressionTarget, Target


def serialize_target(target: Target) -> dict[str, Any]:
    """Return the manifest entries `label`, and `number` for regression or else `classes`."""
    if not isinstance(target, RegressionTarget):
        return {"label": target.name, "classes": list(target.classes or ())}
    number = {
        "center": target.center,
        "scale": target.scale,
        "limit": target.limit,
        "is_amount": target.is_non_negative,
    }
    return {"label": target.name, "number": number}


def deserialize_target(manifest: Mapping[str, Any]) -> Target | None:
    """Return the target of `manifest`, or `None` for a model that was fitted without labels."""
    name = manifest.get("label", "")
    if not isinstance(name, str):
        raise TypeError(f"'label' must be a string, but is {name!r}")
    if "number" in manifest:
        number = manifest["number"]
        return RegressionTarget(
            number["center"], number["scale"], number["limit"], number["is_amount"], name
        )
    classes = manifest["classes"]
    if not isinstance(classes, list) or len(set(map(type, classes))) > 1:
        raise TypeError("'classes' must be a list of values of one type")
    return ClassificationTarget(tuple(classes), name) if classes else None
