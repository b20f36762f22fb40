"""Makes PyG 2.8's layers work on Python 3.15. Importing this module applies the patch.

PyG's `inspector.eval_type` calls `typing._eval_type` without `type_params`, which Python 3.15
requires, so every `MessagePassing` layer fails in its constructor. Delete this module when the
project requires PyG 2.9.
"""

import sys
import typing
from typing import Any

from torch_geometric import inspector
from torch_geometric.nn import sequential


def eval_type(value: Any, _globals: dict[str, Any]) -> Any:
    """Return the type that the annotation `value` names in the namespace `_globals`."""
    if isinstance(value, str):
        value = typing.ForwardRef(value)
    return typing._eval_type(value, _globals, None, type_params=())  # type: ignore[attr-defined]


if sys.version_info >= (3, 15):
    inspector.eval_type = eval_type
    sequential.eval_type = eval_type  # this module imports the function by name
