"""Looking up and validating the named arrays of a graph."""

import contextlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Column, Origin
from s3gcl_plugin.tables.encoding import STRUCTURAL_WIDTH
from s3gcl_plugin.tables.limits import check_memory
from s3gcl_plugin.tables.messages import quote_values
from s3gcl_plugin.tables.parsing.edge_weights import parse_weights
from s3gcl_plugin.tables.parsing.ids import Ids
from s3gcl_plugin.tables.parsing.label_arguments import align_labels, to_label_column
from s3gcl_plugin.tables.sources.array_files import NPZ_ERRORS
from s3gcl_plugin.tables.sources.positional_columns import has_positional_names

# Each array has PyG's name, or the name in the files of Platonov et al. (2023).
_FEATURE_KEYS = ("x", "node_features")
_LABEL_KEYS = ("y", "node_labels")
_EDGE_KEYS = ("edge_index", "edges")
_WEIGHT_KEYS = ("edge_weight", "edge_weights")
_FALLBACK_WEIGHT_KEYS = ("weight", "edge_attr")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GraphArrays:
    """Validated access to a graph's named arrays, which are never modified.

    Attributes:
        origin: The graph's name in messages, and its options.
        arrays: Arrays, tensors, data frames or lists by name, or an open `.npz` file.
    """

    origin: Origin
    arrays: Mapping[str, Any]

    @property
    def has_features(self) -> bool:
        return self._find_key(_FEATURE_KEYS) is not None

    @property
    def has_edges(self) -> bool:
        return self._find_key(_EDGE_KEYS) is not None

    @cached_property
    def features(self) -> np.ndarray:
        """The feature matrix [N, F], in its stored numeric type."""
        key = self._require_key(_FEATURE_KEYS)
        x = self._load_array(key)
        if x.dtype == object:
            with contextlib.suppress(TypeError, ValueError):
                x = x.astype(np.float64)
        frame = self._get_python_object(_FEATURE_KEYS)
        if isinstance(frame, pd.DataFrame) and self.named_features is None:
            x = x[:, np.argsort(frame.columns.astype(int))]
        if x.ndim != 2 or x.dtype.kind not in "biuf" or not x.size:
            raise self._build_shape_error(key, x, "numbers [nodes, features]")
        return x

    @property
    def named_features(self) -> pd.DataFrame | None:
        """The features if they are a data frame whose column names are not positions."""
        frame = self._get_python_object(_FEATURE_KEYS)
        if not isinstance(frame, pd.DataFrame):
            return None
        return None if has_positional_names(list(map(str, frame.columns))) else frame

    def count_nodes(self) -> int:
        """Return the number of nodes, from the features, `num_nodes`, the labels or the edges."""
        if self.has_features:
            frame = self.named_features
            return len(self.features if frame is None else frame)
        label_key = self._find_key(_LABEL_KEYS)
        if "num_nodes" in self.arrays:
            num_nodes = int(self._load_array("num_nodes"))
        elif label_key:
            num_nodes = len(self._load_array(label_key))
        else:
            num_nodes = int(self.load_edge_index().max(initial=0)) + 1
        description = f"The {num_nodes:,} nodes of {self.origin.name}"
        check_memory(4 * num_nodes * STRUCTURAL_WIDTH, description)
        return num_nodes

    def load_edge_index(self) -> np.ndarray:
        """Return a copy of the edges as int64 [2, E]."""
        key = self._require_key(_EDGE_KEYS)
        edges = self._load_array(key)
        if not edges.size:
            return np.empty((2, 0), np.int64)
        if edges.ndim != 2 or 2 not in edges.shape or edges.dtype.kind not in "iu":
            raise self._build_shape_error(key, edges, "integers [2, edges] or [edges, 2]")
        # The layout of a [2, 2] array is ambiguous, so its key decides.
        has_one_edge_per_row = edges.shape[1] == 2 and (len(edges) != 2 or key == "edges")
        return np.array(edges.T if has_one_edge_per_row else edges, np.int64, order="C")

    def load_weights(self, num_edges: int) -> np.ndarray | None:
        """Return the edge weights as float64 [E], or None if there are none."""
        requested_key = self.origin.options.weight
        is_standard_key = requested_key in (*_WEIGHT_KEYS, *_FALLBACK_WEIGHT_KEYS)
        if requested_key in self.arrays and not is_standard_key:
            raise InputError(
                f"{self.origin.name}: to use '{requested_key}' as weights, name it 'edge_weight'."
            )
        weight_key = self._find_key(_WEIGHT_KEYS)
        if weight_key:
            return parse_weights(self._load_column(weight_key, num_edges))
        for key in _FALLBACK_WEIGHT_KEYS:
            if key not in self.arrays:
                continue
            values = self._load_array(key)
            is_column = values.shape in ((num_edges,), (num_edges, 1))
            if is_column and values.dtype.kind in "iuf" and (values >= 0).all():
                return parse_weights(self._load_column(key, num_edges))
            logger.warning(
                f"{self.origin.name}: not using '{key}', as it is not one weight per edge."
            )
        return None

    def load_labels(self, num_nodes: int) -> Column | None:
        """Return the labels in the order of the nodes, or None if there are none."""
        y = self._get_python_object(_LABEL_KEYS)
        if isinstance(y, pd.Series | pd.DataFrame | dict | list):
            ids = Ids.from_range(0, num_nodes)
            return align_labels(y, ids, self._get_python_object(_FEATURE_KEYS))
        key = self._find_key(_LABEL_KEYS)
        return self._load_column(key, num_nodes) if key else None

    def load_masks(self, num_nodes: int) -> dict[str, np.ndarray]:
        """Return any of `train_mask`, `val_mask` and `test_mask`, as [N] or [N, splits]."""
        masks = {}
        for mask_name in ("train_mask", "val_mask", "test_mask"):
            key = self._find_key((mask_name, f"{mask_name}s"))
            if key is None:
                continue
            array = self._load_array(key)
            mask = array if key == mask_name else array.T  # a plural key holds [splits, N]
            if mask.shape[:1] != (num_nodes,) or not np.isin(mask, (0, 1)).all():
                raise self._build_shape_error(key, array, f"booleans for {num_nodes:,} nodes")
            masks[mask_name] = mask.astype(bool)
        return masks

    def _find_key(self, keys: tuple[str, ...]) -> str | None:
        return next((key for key in keys if key in self.arrays), None)

    def _require_key(self, keys: tuple[str, ...]) -> str:
        key = self._find_key(keys)
        if key is None:
            expected = " or ".join(map(repr, keys))
            actual = quote_values(list(map(str, self.arrays)))
            raise InputError(f"{self.origin.name} has no array {expected}. It has: {actual}.")
        return key

    def _get_python_object(self, keys: tuple[str, ...]) -> Any:
        """Return the unconverted in-memory value, without loading a member of an `.npz` file."""
        return self.arrays.get(self._find_key(keys)) if isinstance(self.arrays, dict) else None

    def _load_array(self, key: str) -> np.ndarray:
        description = f"{self.origin.name}: '{key}'"
        try:
            return _to_numpy(self.arrays[key], description)
        except InputError:
            raise
        except (*NPZ_ERRORS, TypeError) as error:  # also a ragged list or an unsupported dtype
            raise InputError(f"{description} can't be read ({error}).") from None

    def _load_column(self, key: str, length: int) -> Column:
        array = self._load_array(key)
        if array.shape not in ((length,), (length, 1)) or array.dtype.kind not in "biufUO":
            raise self._build_shape_error(key, array, f"{length:,} single values")
        return replace(to_label_column(array), origin=self.origin, name=key)

    def _build_shape_error(self, key: str, array: np.ndarray, expected: str) -> InputError:
        actual = f"{array.dtype} {list(array.shape)}"
        return InputError(f"{self.origin.name}: '{key}' must be {expected}, but is {actual}.")


def _to_numpy(value: Any, description: str) -> np.ndarray:
    is_scipy_sparse = hasattr(value, "toarray")
    is_torch_sparse = getattr(value, "layout", torch.strided) != torch.strided
    if is_scipy_sparse or is_torch_sparse:
        check_memory(4 * int(np.prod(value.shape)), f"{description}, as a dense array,")
    if is_scipy_sparse:
        return value.astype(np.float32).toarray()
    if isinstance(value, torch.Tensor):
        tensor = value.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.dtype != torch.float64:
            tensor = tensor.float()
        return tensor.numpy()
    return np.asarray(value)
