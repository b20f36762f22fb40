"""The log file of a run."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.graphgym.host.process_state import PACKAGE_LOGGER, preserve_logger


@contextmanager
def log_to_file(path: Path, include_root: bool = False) -> Iterator[None]:
    """Copy this package's log, with each epoch's statistics, to `path`, unless `print` is stdout.

    Args:
        path: The log file.
        include_root: Whether the root logger, which custom loops use, gets the same handlers.
    """
    with (
        closing(logging.FileHandler(path, encoding="utf-8", delay=True)) as file_handler,
        preserve_logger(PACKAGE_LOGGER),
        preserve_logger(logging.root),
    ):
        # A grid worker has no console handler.
        handlers: list[Any] = PACKAGE_LOGGER.handlers.copy() or [logging.lastResort]
        if cfg.print != "stdout":
            handlers.append(file_handler)
        PACKAGE_LOGGER.handlers = handlers
        PACKAGE_LOGGER.propagate = False
        PACKAGE_LOGGER.setLevel(logging.DEBUG)
        if include_root:
            logging.root.handlers = handlers.copy()
            logging.root.setLevel(min(logging.root.level, logging.INFO))
        yield
