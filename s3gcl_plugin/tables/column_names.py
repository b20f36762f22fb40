"""Comparing, sorting and validating the names of columns."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

from s3gcl_plugin.errors import InputError, format_table_option
from s3gcl_plugin.tables.limits import MAX_FEATURES
from s3gcl_plugin.tables.messages import quote_value

# A blank name, or the name under which pandas saves an unnamed index.
_BLANK_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@cache
def normalize_name(name: str) -> str:
    """Return the form in which column names are compared: `Node ID` becomes `node_id`."""
    name = unicodedata.normalize("NFKC", name).strip().casefold()
    return re.sub(r"[\s_]+", "_", name)


def is_name_in(name: str, names: Iterable[str]) -> bool:
    """Return whether `name` is in `names`, ignoring case and spacing."""
    return normalize_name(name) in map(normalize_name, names)


def is_unnamed(name: str) -> bool:
    """Return whether `name` is the placeholder for a column that has no name."""
    return re.fullmatch(r"unnamed \d+", name) is not None


def split_name(name: str) -> list[str]:
    """Split a name into lower-case words: `userId` becomes `user` and `id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold()) or [""]


def get_natural_sort_key(name: str) -> tuple[list[str], str]:
    """Return a sort key that orders `f2` before `f10`."""
    parts = re.split(r"(\d+)", name)
    padded_parts = [part.zfill(20) if part.isdecimal() else part for part in parts]
    return padded_parts, name


def parse_column_names(table_name: str, header: Iterable[str]) -> list[str]:
    """Return the validated names in `header`. A blank name in column 1 becomes `unnamed 1`."""
    names: dict[str, str] = {}
    for number, cell in enumerate(header, 1):
        name = cell.strip()
        if _BLANK_NAME.fullmatch(name):
            name = f"unnamed {number}"
        if normalize_name(name) in names:
            raise InputError(
                f"{table_name}: column {number}, {quote_value(name)}, has the name of an earlier "
                "one. Rename it, or if this row is not the header, see "
                f"{format_table_option('node_header')}."
            )
        if number > MAX_FEATURES:
            raise InputError(f"{table_name} has more columns than the limit of {MAX_FEATURES:,}.")
        names[normalize_name(name)] = name
    return list(names.values())
