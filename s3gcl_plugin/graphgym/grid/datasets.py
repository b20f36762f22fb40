"""Grouping the points of a grid by data set. Only the scores within a group are comparable."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_TASK_KEYS = (
    "dataset.format",
    "dataset.name",
    "dataset.task",
    "dataset.task_type",
    "dataset.split_mode",
    "probe.cold_start",
)


class DatasetId(NamedTuple):
    """A data set, with its split and its perturbation.

    Attributes:
        name: `dataset.name`, or CSBM.
        conditions: The config keys and values that distinguish it from others of that name.
    """

    name: str
    conditions: tuple[tuple[str, Any], ...]

    def __str__(self) -> str:
        return ", ".join([self.name, *(f"{key} {value}" for key, value in self.conditions)])


def identify_datasets(configs: Sequence[Mapping[str, Any]]) -> list[DatasetId]:
    """Return the data set of each of `configs`, which have dotted keys."""
    all_keys = {key for settings in configs for key in settings}
    # The results of an earlier release lack the keys that were added since.
    common_keys = sorted(all_keys.intersection(*configs))
    dataset_ids = [_build_dataset_id(settings, common_keys) for settings in configs]

    distinct_values = defaultdict(set)
    for name, conditions in dataset_ids:
        for key, value in conditions:
            distinct_values[name, key].add(value)

    def drop_constant_conditions(dataset_id: DatasetId) -> DatasetId:
        name, conditions = dataset_id
        varied = [(key, value) for key, value in conditions if len(distinct_values[name, key]) > 1]
        return DatasetId(name, tuple(varied))

    return list(map(drop_constant_conditions, dataset_ids))


def _build_dataset_id(settings: Mapping[str, Any], keys: list[str]) -> DatasetId:
    conditions = []
    for key in keys:
        if _is_dataset_key(key, settings):
            value = settings[key]
            conditions.append((key, value if isinstance(value, int | float) else str(value)))
    is_synthetic = settings["dataset.format"] == "CSBM"
    return DatasetId("CSBM" if is_synthetic else settings["dataset.name"], tuple(conditions))


def _is_dataset_key(key: str, settings: Mapping[str, Any]) -> bool:
    if key == "dataset.dir":
        return settings["dataset.format"] == "Files"
    if key == "dataset.split":
        return settings["dataset.split_mode"] != "standard"
    if key.startswith("csbm."):
        return settings["dataset.format"] == "CSBM"
    return key in _TASK_KEYS or key.startswith("perturb.")
