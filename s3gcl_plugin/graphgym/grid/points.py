"""Parsing GraphGym's grid files."""

import ast
import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from s3gcl_plugin.errors import InputError

MAX_POINTS = 10_000
"""The maximum number of points in a grid."""
CONFIG_KEY = "cfg"
"""The key of a line that varies the base config."""
METHOD_ALIAS = "method"
"""The alias of a line that names the rows of a table of methods by data sets."""
_MAX_NAME_BYTES = 200  # file systems allow 255, and lock files and archiving add suffixes
_DIGEST_LENGTH = 12


class Choice(NamedTuple):
    """One value of a grid line. Its `label` is the name that the line gives it, or the value."""

    key: str
    alias: str
    value: Any
    label: Any


type Block = list[list[Choice]]
"""For each line of a block, its choices."""


@dataclass(frozen=True)
class Point:
    """One combination of a block's values.

    Attributes:
        name: The name of the point's output directory.
        choices: One choice from each line of the block.
    """

    name: str
    choices: tuple[Choice, ...]

    @classmethod
    def from_choices(cls, config_name: str, choices: tuple[Choice, ...]) -> Point:
        """Return the point of `choices`, with a name that starts with `config_name`."""
        return cls(_format_point_name(config_name, choices), choices)

    @property
    def labels(self) -> dict[str, str]:
        """The label of each choice, by its config key or else by `METHOD_ALIAS`."""
        return {
            alias if alias == METHOD_ALIAS else key: str(label)
            for key, alias, _, label in self.choices
        }

    @property
    def settings(self) -> dict[str, Any]:
        """The point's value for each of its config keys."""
        return {key: value for key, value in self.values.items() if key != CONFIG_KEY}

    @property
    def values(self) -> dict[str, Any]:
        """Its `settings`, and any base config under `CONFIG_KEY`."""
        return {choice.key: choice.value for choice in self.choices}


def read_grid(path: Path, config_name: str) -> list[Point]:
    """Return the points of a grid file: the union of its blocks' Cartesian products."""
    blocks = read_blocks(path)
    point_count = sum(math.prod(map(len, block)) for block in blocks)
    if point_count > MAX_POINTS:
        raise InputError(
            f"{path} has {point_count:,} points, and a grid allows {MAX_POINTS:,}. "
            "To sample them, add --trials."
        )
    return deduplicate_points(iterate_points(blocks, config_name))


def iterate_points(blocks: list[Block], config_name: str) -> Iterator[Point]:
    """Yield the points of each block's Cartesian product."""
    for block in blocks:
        for choices in product(*block):
            yield Point.from_choices(config_name, choices)


def deduplicate_points(points: Iterable[Point]) -> list[Point]:
    """Return each point once, and raise :class:`InputError` if two distinct ones share a name."""
    points_by_name: dict[str, Point] = {}
    for point in points:
        # Some file systems are case-insensitive.
        existing_point = points_by_name.setdefault(point.name.lower(), point)
        if existing_point != point:
            raise InputError(f"Two points of the grid would share the directory {point.name}.")
    return list(points_by_name.values())


def read_blocks(path: Path) -> list[Block]:
    """Return the blocks of a grid file, which must have at least one."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.") from error

    blocks: list[Block] = [[]]
    for line_number, line in enumerate(map(str.strip, lines), start=1):
        if not line:
            blocks.append([])
        elif not line.startswith("#"):
            location = f"{path}, line {line_number}"
            choices = _parse_line(line, location)
            _check_unique_in_block(choices[0], blocks[-1], location)
            blocks[-1].append(choices)
    if not any(blocks):
        raise InputError(f"{path} has 0 points.")
    return [block for block in blocks if block]


def _parse_line(line: str, location: str) -> list[Choice]:
    try:
        key, alias, literal = line.split(maxsplit=2)
        values = ast.literal_eval(literal)
    except ValueError, SyntaxError, TypeError:
        values = None
    if not isinstance(values, list | tuple | dict) or not values:
        raise InputError(
            f"{location}: expected `key alias [values]` with Python values, such as "
            f"`gnn.act act ['relu','prelu']`, but found: {line}"
        )
    if isinstance(values, dict):
        return [Choice(key, alias, value, label) for label, value in values.items()]
    return [Choice(key, alias, value, value) for value in values]


def _check_unique_in_block(choice: Choice, block: Block, location: str) -> None:
    for previous, *_ in block:
        if choice.key == previous.key or choice.alias == previous.alias:
            raise InputError(
                f"{location}: this block already has {choice.key}, or the alias {choice.alias}."
            )


def _format_point_name(config_name: str, choices: tuple[Choice, ...]) -> str:
    """Return stock GraphGym's directory name, percent-encoded and limited in length."""
    parts = [config_name]
    for _, alias, _, label in choices:
        label_text = label if isinstance(label, str) else str(label).strip("[]").strip("'")
        parts.append(f"{_percent_encode(alias)}={_percent_encode(label_text)}")
    name = "-".join(parts)

    encoded_name = name.encode()
    if len(encoded_name) <= _MAX_NAME_BYTES:
        return name
    digest = hashlib.sha256(encoded_name).hexdigest()
    suffix = f"~{digest[:_DIGEST_LENGTH]}"
    prefix = encoded_name[: _MAX_NAME_BYTES - len(suffix)].decode(errors="ignore")
    return prefix + suffix


def _percent_encode(text: str) -> str:
    return quote(text, safe=" ,+'")
