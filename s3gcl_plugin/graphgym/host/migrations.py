"""Translation of the config keys of release 0.3, which its saved configs contain."""

from typing import Any

_RENAMED_KEYS = {
    "bgrl.channels": "gnn.dim_inner",
    "dgi.channels": "gnn.dim_inner",
    "grace.channels": "gnn.dim_inner",
    "grace.activation": "gnn.act",
}


def migrate_key(key: str, model_type: str) -> str:
    """Return the current name of `key`. A former key of another network keeps its name."""
    return _RENAMED_KEYS.get(key, key) if key.startswith(f"{model_type}.") else key


def migrate_settings(settings: dict[str, Any], model_type: str) -> dict[str, Any]:
    """Return `settings`, by dotted key, with the former keys renamed or dropped."""
    renamed = {migrate_key(key, model_type): value for key, value in settings.items()}
    return {key: value for key, value in renamed.items() if key not in _RENAMED_KEYS}


def migrate_file_settings(settings: dict[str, Any], model_type: str) -> dict[str, Any]:
    """Migrate a config file. If its baseline has a former key, that baseline read no `gnn.*`."""
    if any(migrate_key(key, model_type) != key for key in settings):
        settings = {key: value for key, value in settings.items() if not key.startswith("gnn.")}
    return migrate_settings(settings, model_type)
