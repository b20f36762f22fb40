"""Converting a prediction head to and from JSON and a `state_dict`."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from s3gcl_plugin.pipeline.ensemble.branch import Branch
from s3gcl_plugin.pipeline.ensemble.learners import LEARNER_CLASSES
from s3gcl_plugin.pipeline.ensemble.named_learner import NamedLearner
from s3gcl_plugin.pipeline.ensemble.stacking import StackingEnsemble
from s3gcl_plugin.pipeline.ensemble.statistics import StoredScaler, TrainingStatistics
from s3gcl_plugin.pipeline.heads.linear import LinearHead
from s3gcl_plugin.pipeline.heads.stored import StoredModule

MODULE_CLASSES: dict[str, type[StoredModule]] = {
    "linear_head": LinearHead,
    "stacking_ensemble": StackingEnsemble,
    "training_statistics": TrainingStatistics,
    "feature_scaler": StoredScaler,
    "branch": Branch,
    "named_learner": NamedLearner,
    **LEARNER_CLASSES,
}
"""Every class that a head is built from, by its `kind` in a manifest."""

_MODULE_KINDS = {module_class: kind for kind, module_class in MODULE_CLASSES.items()}


def serialize_config(value: Any) -> Any:
    """Return `value` as JSON. A stored module becomes its `kind` and its non-tensor arguments."""
    if isinstance(value, list):
        return [serialize_config(element) for element in value]
    if not isinstance(value, StoredModule):
        return value
    arguments = {name: serialize_config(child) for name, child in value.get_config().items()}
    return {"kind": _MODULE_KINDS[type(value)], **arguments}


def deserialize_config(config: Any, state: Mapping[str, Tensor]) -> Any:
    """Invert :func:`serialize_config`, taking tensor arguments from the `state_dict` `state`."""
    if isinstance(config, list):
        return [
            deserialize_config(element, select_submodule_state(state, str(index)))
            for index, element in enumerate(config)
        ]
    if not isinstance(config, dict):
        return config
    arguments = {
        name: deserialize_config(child, select_submodule_state(state, name))
        for name, child in config.items()
        if name != "kind"
    }
    tensors = {name: tensor for name, tensor in state.items() if "." not in name}
    return MODULE_CLASSES[config["kind"]](**arguments, **tensors)


def select_submodule_state(state: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """Return the `state_dict` of the submodule `name`, from its parent's `state`."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)}
