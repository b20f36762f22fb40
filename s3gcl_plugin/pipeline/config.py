"""The config reader of both commands: YAML files and `KEY VALUE` overrides, as plain data."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from s3gcl_plugin.errors import InputError, build_unknown_name_error

BUNDLED_DIRECTORY = Path(str(files("configs_graphgym").joinpath("s3gcl_default.yaml"))).parent
"""The directory of the configs that ship with the package."""

Overrides = Mapping[str, Any] | Sequence[Any]
"""Settings as a mapping with nested or dotted keys, or as the command line's `KEY VALUE ...`."""


def merge_config(
    defaults: Mapping[str, Any],
    file_settings: Mapping[str, Any],
    overrides: Overrides,
    is_extra_key_allowed: Callable[[str, Any], bool],
) -> dict[str, Any]:
    """Merge a file's settings and then `overrides` onto `defaults`.

    Args:
        defaults: The default of each dotted key. A new value is converted to its type.
        file_settings: The contents of a config file.
        overrides: The settings that take precedence over the file's.
        is_extra_key_allowed: Is called with each key that has no default, and with its value.

    Returns:
        The value of each dotted key, including the allowed extra keys.

    Raises:
        InputError: If a key is unknown, or a value can't be converted.
    """
    values = dict(defaults)
    for key, value in [*flatten_config(file_settings), *parse_overrides(overrides)]:
        if key not in defaults and not is_extra_key_allowed(key, value):
            raise build_unknown_name_error("key", key, defaults)
        values[key] = _convert_value(key, value, defaults.get(key))
    return values


def find_config_file(name: str | Path, suffix: str = ".yaml") -> Path:
    """Return the file `name`, or else the bundled one of that name, such as `paper/s3gcl_cora`."""
    path = Path(name)
    if path.is_file():
        return path
    bundled_paths = {
        bundled.relative_to(BUNDLED_DIRECTORY).with_suffix("").as_posix(): bundled
        for bundled in BUNDLED_DIRECTORY.rglob(f"*{suffix}")
    }
    bundled_name = path.as_posix().removeprefix("configs_graphgym/").removesuffix(suffix)
    if bundled_name not in bundled_paths:
        sibling_paths = path.parent.glob(f"*{suffix}")
        valid_names = [*bundled_paths, *sibling_paths]
        raise build_unknown_name_error("file or bundled name", name, valid_names)
    return bundled_paths[bundled_name]


def is_bundled(path: Path) -> bool:
    """Return whether the file `path` ships with the package."""
    return path.resolve().is_relative_to(BUNDLED_DIRECTORY.resolve())


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the settings in a config file."""
    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `key: value` settings.")
    return settings


def flatten_config(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted keys and the values of nested settings."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    """Return `overrides` as pairs of a dotted key and a value."""
    if isinstance(overrides, Mapping):
        return list(flatten_config(overrides))
    if len(overrides) % 2:
        arguments = " ".join(map(str, overrides))
        raise InputError(f"Settings come as KEY VALUE pairs, but one lacks its value: {arguments}")
    return list(zip(overrides[::2], overrides[1::2], strict=True))


def check_split_ratios(ratios: Sequence[float], needs_test: bool = True) -> None:
    """Raise :class:`InputError` unless `ratios` are three positive numbers that sum to 1.

    Two are valid too if `needs_test` is false.
    """
    valid_lengths = (3,) if needs_test else (2, 3)
    are_positive = all(isinstance(ratio, int | float) and ratio > 0 for ratio in ratios)
    if len(ratios) in valid_lengths and are_positive and math.isclose(sum(ratios), 1, abs_tol=1e-6):
        return
    count = "three" if needs_test else "two or three"
    raise InputError(
        f"dataset.split must be {count} positive ratios that sum to 1, but is {list(ratios)}."
    )


def _convert_value(key: str, value: Any, default: Any) -> Any:
    """Convert `value` to the type of `default`. yacs rejects 0 for 0.0, and 2024 for a name."""
    if isinstance(default, str) and isinstance(value, str | Path | int | float):
        return str(value)
    if isinstance(default, str) and value is None:
        return "none"
    if isinstance(value, str):
        value = _parse_literal(value.capitalize() if isinstance(default, bool) else value)
    if isinstance(default, list | tuple) and isinstance(value, list | tuple):
        return list(value)
    if isinstance(default, float) and type(value) is int:
        return float(value)
    if type(default) is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if key == "devices" and value in (None, "auto"):  # how stock GraphGym dumps it on a CPU
        return default
    if default is not None and type(value) is not type(default):
        type_name = type(default).__name__
        raise InputError(f"{key} must be of type {type_name}, like {default!r}, but is {value!r}.")
    return value


def _parse_literal(text: str) -> Any:
    """Return the Python literal in `text`, or `text` itself if it is not one."""
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError:
        return text
