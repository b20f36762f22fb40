"""Log messages and progress lines on standard error."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

from s3gcl_plugin.progress import progress_logger

PROGRESS_INTERVAL_SECONDS = 10.0
"""The time before the first progress line, and between the following ones."""


class _LastMessageHandler(logging.Handler):
    """Stores the most recent message."""

    message = "Working."

    def emit(self, record: logging.LogRecord) -> None:
        self.message = record.getMessage()


def configure_logging(level: int = logging.INFO) -> None:
    """Send this package's log messages of at least `level` to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setLevel(level)
    handler.addFilter(lambda record: record.name != progress_logger.name)
    package_logger = logging.getLogger("s3gcl_plugin")
    package_logger.handlers = [handler]
    package_logger.propagate = False
    package_logger.setLevel(level)


@contextmanager
def report_progress() -> Iterator[None]:
    """Print the most recent progress message at a fixed interval while the block runs."""
    handler = _LastMessageHandler()
    start_time = time.monotonic()
    stop_event = Event()

    def print_until_stopped() -> None:
        while not stop_event.wait(PROGRESS_INTERVAL_SECONDS):
            elapsed_seconds = time.monotonic() - start_time
            print(f"[{elapsed_seconds:.0f} s] {handler.message}", file=sys.stderr, flush=True)

    progress_logger.addHandler(handler)
    thread = Thread(target=print_until_stopped, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
        progress_logger.removeHandler(handler)
