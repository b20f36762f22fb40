"""Migrating a saved model from an earlier version of the format to the current one.

Each migration spells out the names of its two versions, so that it does not depend on the classes.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from s3gcl_plugin.pipeline.serving.manifest import VERSION, compute_json_checksum

type _Json = dict[str, Any]
type _Weights = dict[str, Tensor]

# Each of these tables maps names of version 2 to those of version 3.
_KINDS = {
    "linear": "linear_head",
    "blend": "stacking_ensemble",
    "statistics": "training_statistics",
    "scaling": "feature_scaler",
    "side": "branch",
    "learned": "named_learner",
    "affine": "ridge",
    "smooth": "kernel_ridge",
    "paired": "word_pairs",
    "forest": "boosted_trees",
}
_ARGUMENTS = {
    "graph_side": "graph_branch",
    "own_side": "feature_branch",
    "columns": "column_index",
    "center": "embedding_mean",
    "directions": "principal_axes",
    "density": "label_rate",
    "linked": "connected_node_count",
    "experts": "members",
    "terms": "term_counts",
    "reads": "input_names",
    "predictor": "learner",
    "affine": "ridge",
    "words": "word_count",
    "slot": "bucket_to_row",
    "turns": "leaf_paths",
    "value": "leaf_values",
    "output": "output_weights",
}
_LEARNERS = {
    "spread labels": "label_propagation",
    "patterns of labels": "label_kernel_ridge",
    "embedding with its hops": "embedding_hops_ridge",
    "place in the graph": "positional_ridge",
    "curves on neighbours": "neighborhood_kernel_ridge",
    "trees on neighbours": "neighborhood_trees",
    "features": "feature_ridge",
    "taught features": "distilled_feature_ridge",
    "pairs of words": "distilled_word_pairs",
    "curves": "distilled_kernel_ridge",
    "trees": "distilled_trees",
    "embedding": "distilled_embedding_ridge",
}
_INPUTS = {
    "features": "features",
    "columns": "columns",
    "embedding": "embedding",
    "hops": "embedding_hops",
    "neighborhood": "neighborhood",
    "place": "positional_encoding",
    "labels": "propagated_labels",
}
_SCORE_ROWS = {
    "this model": "model",
    "this model, on the test mask": "model_test",
    "label propagation": "label_propagation",
    "trees on neighbour means": "neighbor_mean_trees",
    "columns alone": "features_only",
    "majority class": "majority_class",
    "mean": "mean",
}
_SETTINGS = {"seen nodes": "transductive", "new nodes": "cold_start"}


def migrate_model(manifest: _Json, weights: _Weights) -> tuple[_Json, _Weights]:
    """Return `manifest` and `weights` in the current version of the format."""
    for version in range(manifest["version"], VERSION):
        manifest, weights = _MIGRATIONS[version](manifest, weights)
    return manifest, weights


def _migrate_version_1(manifest: _Json, weights: _Weights) -> tuple[_Json, _Weights]:
    """Turn the linear `classifier` into a head. Version 1 has no label name and no scores."""
    head = {"kind": "linear", **manifest["readout"]} if manifest["classes"] else None
    parts = {"head": head, "scores": None}
    changes = {"version": 2, "label": "", **parts, "parts_sha256": compute_json_checksum(parts)}
    weights = {key.replace("classifier.", "head."): tensor for key, tensor in weights.items()}
    return manifest | changes, weights


def _migrate_version_2(manifest: _Json, weights: _Weights) -> tuple[_Json, _Weights]:
    """Verify the checksum of the head and the scores, and replace display names by identifiers."""
    manifest = dict(manifest)
    parts = {"head": manifest["head"], "scores": manifest["scores"]}
    if manifest.pop("parts_sha256") != compute_json_checksum(parts):
        raise ValueError("the checksum of 'head' and 'scores' does not match")

    manifest["version"] = 3
    # Version 2 does not record how the edges were read, so it reads any weights that it gets.
    manifest["edge_schema"] = {
        "source": "",
        "target": "",
        "weight": "",
        "is_weighted": None,
        "node_types": [],
    }
    manifest["head"] = _migrate_config(manifest["head"])
    if manifest["scores"] is not None:
        manifest["scores"] = _migrate_scores(manifest["scores"])
    return manifest, {_migrate_tensor_key(key): tensor for key, tensor in weights.items()}


def _migrate_config(config: Any) -> Any:
    if isinstance(config, list):
        return [_migrate_config(element) for element in config]
    if not isinstance(config, dict):
        return config
    if config["kind"] == "spread labels":
        return {
            "kind": "named_learner",
            "name": "label_propagation",
            "input_names": ["propagated_labels"],
            "learner": {"kind": "label_propagation"},
            "hops": 0,
        }

    migrated = {
        _ARGUMENTS.get(name, name): _migrate_config(value)
        for name, value in config.items()
        if name != "waves"  # this submodule has only tensors, which move to its parent
    }
    migrated["kind"] = _KINDS[config["kind"]]
    if config["kind"] == "learned":
        migrated["name"] = _LEARNERS[config["name"]]
        migrated["input_names"] = [_INPUTS[name] for name in config["reads"]]
    return migrated


def _migrate_tensor_key(key: str) -> str:
    if key == "sketch":
        return "edge_sketch"
    if not key.startswith("head."):
        return key
    names = [name for name in key.split(".") if name != "waves"]
    return ".".join(_ARGUMENTS.get(name, name) for name in names)


def _migrate_scores(scores: _Json) -> _Json:
    score_fields = "value", "low", "high", "node_count"
    rows = {}
    for row_name, row in scores["rows"].items():
        rows[_SCORE_ROWS[row_name]] = {
            _SETTINGS[setting]: dict(zip(score_fields, score, strict=True))
            for setting, score in row.items()
        }

    learner_shares = {}
    for setting, shares in scores["experts"].items():
        learner_shares[_SETTINGS[setting]] = {_LEARNERS[name]: shares[name] for name in shares}

    rare_fields = "name", "share", "average_precision", "recall"
    rare_classes = [dict(zip(rare_fields, entry, strict=True)) for entry in scores["rare"]]
    return {
        "metric": scores["metric"],
        "rows": rows,
        "other_metrics": scores["others"],
        "rare_classes": rare_classes,
        "learner_shares": learner_shares,
        "confusion_labels": scores["groups"],
        "confusion": scores["confusion"],
        "is_chance": scores["is_chance"],
    }


_MIGRATIONS: dict[int, Callable[[_Json, _Weights], tuple[_Json, _Weights]]] = {
    1: _migrate_version_1,
    2: _migrate_version_2,
}
