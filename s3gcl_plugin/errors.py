"""The error for invalid user input, and the formatting of option names in its messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Literal

OptionSyntax = Literal["python", "command", "config"]
"""How the user writes options: as Python keywords, as flags of `s3gcl`, or as GraphGym keys."""

_option_syntax: ContextVar[OptionSyntax] = ContextVar("option_syntax", default="python")
_MAX_LISTED_CHOICES = 20


class InputError(ValueError):
    """An invalid option, file or graph. The commands print its message without a traceback.

    Example:
        >>> import torch
        >>> from s3gcl_plugin import InputError
        >>> from s3gcl_plugin.graph.data import Graph
        >>> try:
        ...     Graph.from_arrays(torch.eye(2), torch.tensor([[0], [5]]))
        ... except InputError as error:
        ...     print(error)
        edge_index contains node 5, but there are 2 nodes.
    """


def build_unknown_name_error(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """Return the error for a `name` that is not among `choices`. It suggests the closest one."""
    by_lowercase = {str(choice).lower(): str(choice) for choice in choices}
    message = f"Unknown {kind} '{name}'."
    matches = get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0)
    if matches:
        message += f" Did you mean '{by_lowercase[matches[0]]}'?"
    if 1 < len(by_lowercase) <= _MAX_LISTED_CHOICES:
        message += f" Choose from: {', '.join(sorted(by_lowercase.values()))}."
    return InputError(message)


class ErrorCollector:
    """Collects the errors of independent checks, to report them together."""

    def __init__(self) -> None:
        self._messages: list[str] = []

    @contextmanager
    def collect(self) -> Iterator[None]:
        """Record and suppress an :class:`InputError` that the block raises."""
        try:
            yield
        except InputError as error:
            self._messages.extend(str(error).splitlines())

    def raise_if_any(self, max_count: int = 10) -> None:
        """Raise one :class:`InputError` with the first `max_count` distinct messages, if any."""
        messages = list(dict.fromkeys(self._messages))
        if len(messages) > max_count:
            messages = [*messages[:max_count], "There are more errors."]
        if messages:
            raise InputError("\n".join(messages))


@contextmanager
def use_option_syntax(syntax: OptionSyntax) -> Iterator[None]:
    """Format option names in `syntax` within the block.

    A worker thread inherits the setting only if it runs in `contextvars.copy_context()`.
    """
    token = _option_syntax.set(syntax)
    try:
        yield
    finally:
        _option_syntax.reset(token)


def format_argument(name: str, value: object = None) -> str:
    """Format an argument for a message, such as `--overwrite` or `overwrite=True`."""
    if _option_syntax.get() == "python":
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is True:
        return flag
    return f"{flag} {value!r}"


def format_table_option(name: str, value: object = None) -> str:
    """Format a table option for a message. For a repeatable option, pass a list of one value.

    The forms are `--edge-header 0`, `files.edge_header 0` and `TableOptions(edge_header=0)`.
    """
    syntax = _option_syntax.get()
    if syntax == "config":
        text = f'"{value}"' if isinstance(value, list) else repr(value)
        return f"files.{name}" if value is None else f"files.{name} {text}"
    single_value = value[0] if isinstance(value, list) else value
    argument = format_argument(name, single_value)
    if syntax == "command":
        return argument
    placeholder = "..." if value is None else ""
    return f"TableOptions({argument}{placeholder})"
