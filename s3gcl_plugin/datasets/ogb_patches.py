"""Temporary patches that make ogb 1.3.6 work offline, without prompts, and with current torch."""

import builtins
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from s3gcl_plugin.errors import InputError

_PYG_GLOBALS = (Data, DataEdgeAttr, DataTensorAttr, GlobalStorage)


@contextmanager
def patch_ogb() -> Iterator[None]:
    """Let ogb unpickle its own files, show no prompt, and skip its online version check."""
    _import_ogb()
    original_input = builtins.input
    builtins.input = _answer_prompt
    try:
        safe_globals = [*_PYG_GLOBALS, *_list_numpy_globals()]
        with torch.serialization.safe_globals(safe_globals), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "It is not recommended")  # PyG warns of its own code
            yield
    finally:
        builtins.input = original_input


def _import_ogb() -> None:
    """Import ogb without the package `outdated`, through which it would query PyPI."""
    was_imported = "outdated" in sys.modules
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]
    try:
        import ogb  # noqa: F401
    except ImportError as error:
        raise InputError("OGB's graphs need the ogb package: pip install ogb") from error
    finally:
        if not was_imported:
            del sys.modules["outdated"]


def _answer_prompt(prompt: object = "", /) -> str:
    """Accept a download. Decline an update, which would delete the user's copy."""
    return "n" if "update" in str(prompt) else "y"


def _list_numpy_globals() -> list[Any]:
    """Return the globals in a pickle of plain NumPy arrays, such as OGB's link splits."""
    type_codes = np.typecodes["AllInteger"] + "?efdSU"
    dtype_classes = {type(np.dtype(code)) for code in type_codes}
    reconstruct = np.empty(0).__reduce__()[0]
    return [
        np.ndarray,
        np.dtype,
        *dtype_classes,
        (reconstruct, "numpy.core.multiarray._reconstruct"),  # NumPy 1
        (reconstruct, "numpy._core.multiarray._reconstruct"),
    ]
