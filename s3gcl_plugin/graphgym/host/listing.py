"""The output of `graphgym --list`."""

import inspect
import re
from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import Any

from torch_geometric.graphgym.config import cfg, set_cfg

from s3gcl_plugin.graphgym.host.config import reset_config
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.registry import OPTION_CLASSES, REGISTRIES
from s3gcl_plugin.pipeline.config import flatten_config

_COMMENTED_ASSIGNMENT = re.compile(r"((?:^ *#.*\n)+) *cfg\.([\w.]+) =", re.MULTILINE)
_COMMENT_MARKUP = re.compile(r"#|[=-]{4,}")


def list_components() -> Iterator[str]:
    """Yield a line for each component with its plugin, and each option with default and help."""
    for (kind, name), plugin in sorted(load_plugins().origins.items()):
        yield f"{kind:<13} {name:<36} {plugin}"
    reset_config()
    help_texts = _collect_help_texts()
    for key, default in sorted(flatten_config(cfg)):
        yield f"{'option':<13} {key:<36} {default!r:<16} {help_texts.get(key, '')}".rstrip()


def _collect_help_texts() -> dict[str, str]:
    """Return the help text of each config key that has one."""
    help_texts: dict[str, str] = {}
    for config_function in (set_cfg, *REGISTRIES["config"].values()):
        for key, comment in _parse_key_comments(config_function):
            help_texts.setdefault(key, comment)
    for options in OPTION_CLASSES:
        for option_field in fields(options):
            help_text = option_field.metadata["doc"]
            choices = option_field.metadata["choices"]
            if choices:
                help_text += f" One of {', '.join(choices)}."
            help_texts[f"{options.group}.{option_field.name}"] = help_text
    return help_texts


def _parse_key_comments(config_function: Callable[..., Any]) -> Iterator[tuple[str, str]]:
    """Yield each key that `config_function` assigns, with the comment above the assignment."""
    try:
        source = inspect.getsource(config_function)
    except OSError, TypeError:  # it has no source file, or is a `partial`
        return
    for comment, key in _COMMENTED_ASSIGNMENT.findall(source):
        text = _COMMENT_MARKUP.sub("", comment)
        yield key, " ".join(text.split())
