"""The error for settings of the older, stand-alone GraphGym, which was built on DeepSNAP."""

from typing import Any

from s3gcl_plugin.errors import InputError

_KEY_PREFIXES = ("dataset.augment_", "gnn.flow", "share.num_task")
_VALUES = {
    "dataset.format": ("nx", "NetworkX"),
    "dataset.transform": ("ego", "edge", "path"),
    "gnn.layer_type": ("idconv", "gcnidconv", "sageidconv", "gatidconv", "ginidconv"),
}


def reject_legacy_setting(key: str, value: Any) -> None:
    """Raise :class:`InputError` if an unknown `key` or `value` belongs to the older GraphGym."""
    if key == "device":
        advice = "Set accelerator instead."
    elif key.startswith(_KEY_PREFIXES) or value in _VALUES.get(key, ()):
        advice = "Remove it, or add a plugin."
    else:
        return
    raise InputError(
        f"{key} {value} is a setting of the older, DeepSNAP GraphGym, and PyG's GraphGym does not "
        f"have it. {advice}"
    )
