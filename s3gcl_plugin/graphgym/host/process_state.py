"""Context managers that restore the process-wide state which GraphGym and Lightning modify."""

import logging
import os
import random
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import numpy as np
import torch

PACKAGE_LOGGER = logging.getLogger("s3gcl_plugin")
"""The parent of every logger of this package."""


@contextmanager
def preserve_process_state() -> Iterator[None]:
    """Restore the generators, thread count, environment, logging setup and working directory."""
    with (
        _preserve_generators(),
        _preserve_thread_count(),
        preserve_environment(),
        preserve_logger(logging.root),
        preserve_logger(PACKAGE_LOGGER),
        chdir(Path.cwd()),
    ):
        yield


@contextmanager
def preserve_environment() -> Iterator[None]:
    """Restore the environment variables on exit."""
    saved_variables = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - saved_variables.keys():
            del os.environ[name]
        os.environ.update(saved_variables)


@contextmanager
def preserve_logger(logger: logging.Logger) -> Iterator[None]:
    """Restore the handlers, the level and the propagation flag of `logger` on exit."""
    handlers = logger.handlers.copy()
    level = logger.level
    propagate = logger.propagate
    try:
        yield
    finally:
        logger.handlers = handlers
        logger.setLevel(level)
        logger.propagate = propagate


@contextmanager
def _preserve_generators() -> Iterator[None]:
    """Restore the global generators of Python, NumPy and torch, on the CPU and on every GPU."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    try:
        with torch.random.fork_rng(devices=range(gpu_count), device_type="cuda"):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _preserve_thread_count() -> Iterator[None]:
    thread_count = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
