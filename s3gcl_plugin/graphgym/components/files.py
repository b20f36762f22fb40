"""The `Files` format: a user's own tables or arrays."""

from dataclasses import replace
from pathlib import Path

from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError, use_option_syntax
from s3gcl_plugin.graphgym.data.files import load_files
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import Registry
from s3gcl_plugin.tables.options import TableOptions


def register_components(registry: Registry) -> None:
    """Register the format and its `files.*` options."""
    registry.options(TableOptions)
    registry.add("format", "Files", _load_user_graph)


def _load_user_graph(name: str, directory: Path) -> Data:
    options = read_options(TableOptions)
    is_regression = cfg.dataset.task_type == "regression"
    with use_option_syntax("config"):
        if is_regression:
            options = replace(options, task="number")
        data = load_files(directory / name, options)
    has_numeric_labels = data.y is not None and data.get("classes") is None
    if has_numeric_labels and not is_regression and cfg.dataset.task == "node":
        raise InputError(
            f"The label of {name} looks like a number. Set dataset.task_type regression, or to "
            "read it as classes, files.task classes."
        )
    return data
