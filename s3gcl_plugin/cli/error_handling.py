"""How the commands exit on an error or a signal."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import click

from s3gcl_plugin.errors import InputError


@contextmanager
def handle_input_errors() -> Iterator[None]:
    """Turn an :class:`InputError` or an `OSError` into a message and exit status 1."""
    try:
        yield
    except BrokenPipeError:
        raise  # click exits silently when the reader closes the pipe
    except (InputError, OSError) as error:
        raise click.ClickException(str(error)) from error


@contextmanager
def handle_run_errors() -> Iterator[None]:
    """Turn any other exception of a GraphGym run into a message with its source location.

    Components that are incompatible with each other or with the data may raise any exception.
    """
    try:
        yield
    except BrokenPipeError, click.ClickException:
        raise
    except Exception as error:
        raise click.ClickException(
            f"The run failed in {_format_error_location(error)}.\n"
            f"{type(error).__name__}: {error}\n"
            "Check that the config's components are compatible with each other and with the data. "
            "--traceback prints the full traceback."
        ) from error


@contextmanager
def handle_sigterm() -> Iterator[None]:
    """Make SIGTERM unwind the stack, as SIGINT does, so that incomplete files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _format_error_location(error: Exception) -> str:
    """Return the function and the source line of the innermost frame that is not in torch."""
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        package_name = frame.f_globals.get("__name__", "").partition(".")[0]
        if package_name != "torch":
            location = f"{frame.f_code.co_name}, at {frame.f_code.co_filename}:{line_number}"
    return location
