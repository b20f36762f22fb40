"""Tracing which keys of the global config a block of code reads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

from torch_geometric.graphgym.config import cfg
from yacs.config import CfgNode

from s3gcl_plugin.graphgym.host.config import preserve_config


class _AllKeysRead(BaseException):
    """Ends the traced block. The block's own `except Exception` does not catch it."""


@contextmanager
def trace_key_reads(unread_keys: set[str]) -> Iterator[None]:
    """Remove each dotted key that the block reads from `unread_keys`, and stop at the last one.

    The block gets a copy of the global config, which it may edit. Unpacking or copying a group
    reads all of its keys.
    """
    with preserve_config(), suppress(_AllKeysRead):
        cfg.update(deepcopy(dict(cfg)))
        _trace_node(cfg, "", unread_keys)
        try:
            yield
        finally:
            object.__setattr__(cfg, "__class__", CfgNode)


def _trace_node(node: CfgNode, prefix: str, unread_keys: set[str]) -> None:
    class TracedNode(CfgNode):
        # Unlike those of `dict`, these methods call `__getitem__`.
        get = Mapping.get
        items = Mapping.items
        values = Mapping.values

        def __iter__(self) -> Iterator[str]:  # an override makes `**node` call `__getitem__` too
            return super().__iter__()

        def __getitem__(self, name: str) -> Any:
            key = f"{prefix}{name}"
            if key in unread_keys:
                unread_keys.remove(key)
                if not unread_keys:
                    raise _AllKeysRead
            return super().__getitem__(name)

    for name, child in node.items():
        if isinstance(child, CfgNode):
            _trace_node(child, f"{prefix}{name}.", unread_keys)
    object.__setattr__(node, "__class__", TracedNode)  # yacs would store it as a config key
