"""Options declared once: a field gives the default, the range check and the documentation."""

import inspect
import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, ClassVar, Self

from s3gcl_plugin.errors import InputError, build_unknown_name_error

_BOUNDS = {
    "at_least": operator.ge,
    "above": operator.gt,
    "at_most": operator.le,
    "below": operator.lt,
}
_INTEGER_TYPES = (int, int | None, tuple[int, ...])
_AUTOMATIC = -1  # yacs can't override a default of `None` by type, so configs use this


def option[T](default: T, doc: str, choices: Collection[str] = (), **bounds: float) -> T:
    """Declare a field of :class:`Options`.

    Args:
        default: The default value. A tuple declares a list option, which also accepts one value.
        doc: The help text.
        choices: The valid names, if the option is a name.
        **bounds: Any of `at_least`, `above`, `at_most` and `below`.

    Returns:
        A dataclass field, typed as its default.

    Example:
        >>> from dataclasses import dataclass
        >>> from s3gcl_plugin.options import Options, option
        >>> @dataclass(frozen=True)
        ... class NoiseOptions(Options):
        ...     group = "noise"
        ...     kind: str = option("normal", "The distribution.", choices=["normal", "uniform"])
        ...     scales: tuple[float, ...] = option((0.1, 0.2), "Each view's scale.", above=0)
        >>> NoiseOptions(scales=0.5)
        NoiseOptions(kind='normal', scales=(0.5,))
    """
    config_default = list(default) if isinstance(default, tuple) else default
    metadata = {"doc": doc, "choices": choices, "bounds": bounds, "config_default": config_default}
    return field(default=default, metadata=metadata)


def automatic_option[T: (int, float)](kind: type[T], doc: str, **bounds: float) -> T | None:
    """Declare a number that is chosen automatically by default.

    That default is `None` in Python and -1 in a config. The value -1 is converted to `None`.

    Args:
        kind: `int` or `float`.
        doc: The help text, which says how the automatic value is chosen.
        **bounds: The range of the other values, as for :func:`option`.
    """
    metadata = {"doc": doc, "choices": (), "bounds": bounds, "config_default": kind(_AUTOMATIC)}
    return field(default=None, metadata=metadata)


def check_range(key: str, value: Any, **bounds: float) -> None:
    """Raise :class:`InputError` unless `value` is a finite number within `bounds`."""
    if not _is_within(value, bounds):
        raise InputError(f"{key} must be {_format_bounds(bounds)}, but is {value!r}.")


def validate_integer(key: str, value: Any, **bounds: float) -> int:
    """Return `value` as an `int`. Raise :class:`InputError` unless it is one within `bounds`."""
    check_range(key, value, **bounds)
    _check_integer(key, value)
    return int(value)


def format_help(spec: Field) -> str:
    """Return the help text of an option, followed by its valid values."""
    choices = ", ".join(f"`{choice}`" for choice in spec.metadata["choices"])
    valid_values = f"one of {choices}" if choices else _format_range(spec)
    help_text = spec.metadata["doc"]
    return f"{help_text} It is {valid_values}." if valid_values else help_text


@dataclass(frozen=True)
class Options:
    """Base class of frozen dataclasses whose fields are declared with :func:`option`.

    The constructor validates each value, and raises :class:`~s3gcl_plugin.InputError` for an
    invalid one. Each option's help text is appended to the subclass's docstring.

    Attributes:
        group: The name of the config section that holds the options. A subclass sets it.

    Example:
        >>> from dataclasses import dataclass
        >>> from s3gcl_plugin.options import Options, option
        >>> @dataclass(frozen=True)
        ... class WalkOptions(Options):
        ...     group = "walk"
        ...     length: int = option(10, "The number of steps.", at_least=1)
        >>> WalkOptions(length=0)
        Traceback (most recent call last):
        s3gcl_plugin.errors.InputError: walk.length must be at least 1, but is 0.
    """

    group: ClassVar[str]

    def __init_subclass__(cls) -> None:
        specs = {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        cls.__doc__ = _append_help(cls.__doc__, "Args", specs)

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = _normalize_value(spec, getattr(self, spec.name))
            object.__setattr__(self, spec.name, value)
            if value is None and spec.default is None:
                continue
            items = value if isinstance(value, tuple | list) else [value]
            for item in items:
                self._check_value(spec, item)

    @classmethod
    def get_config_defaults(cls) -> dict[str, Any]:
        """Return each option's default as a config holds it."""
        return {spec.name: spec.metadata["config_default"] for spec in fields(cls)}

    @classmethod
    def from_arguments(cls, options: Self | None, keywords: Mapping[str, Any]) -> Self:
        """Return `options`, or the defaults, overridden by the values in `keywords`."""
        if not isinstance(options, cls | None):
            raise TypeError(f"options must be a {cls.__name__}, but is {options!r}.")
        names = [spec.name for spec in fields(cls)]
        for name in keywords:
            if name not in names:
                raise TypeError(str(build_unknown_name_error("option", name, names)))
        return cls(**keywords) if options is None else replace(options, **keywords)

    @classmethod
    def format_name(cls, name: str) -> str:
        """Return the qualified name of the option `name`, for a message."""
        return f"{cls.group}.{name}"

    def format_overrides(self) -> str:
        """Return the options that differ from their defaults, as the arguments of a call."""
        arguments = []
        for spec in fields(self):
            value = getattr(self, spec.name)
            if value != spec.default:
                arguments.append(f"{spec.name}={value!r}")
        return ", ".join(arguments)

    def check_length(self, length: int, *names: str) -> None:
        """Raise :class:`InputError` unless each of the options `names` has `length` values."""
        for name in names:
            values = getattr(self, name)
            if len(values) != length:
                raise InputError(f"{self.group}.{name} needs {length} values, not {list(values)}.")

    def _check_value(self, spec: Field, value: Any) -> None:
        key = self.format_name(spec.name)
        choices = spec.metadata["choices"]
        bounds = spec.metadata["bounds"]
        if choices and value not in choices:
            raise build_unknown_name_error(key, value, choices)
        if bounds and not _is_within(value, bounds):
            raise InputError(f"{key} must be {_format_range(spec)}, but is {value!r}.")
        if spec.type in _INTEGER_TYPES:
            _check_integer(key, value)
        if spec.type is bool and value not in (True, False):
            raise InputError(f"{key} must be True or False, but is {value!r}.")


def document_options[T](options: type[Options]) -> Callable[[T], T]:
    """Return a decorator for a class that takes the fields of `options` as keyword arguments.

    It appends their help to the class's docstring.
    """

    def append_options_help(documented: T) -> T:
        specs = {spec.name: spec for spec in fields(options)}
        documented.__doc__ = _append_help(documented.__doc__, "Keyword Args", specs)
        return documented

    return append_options_help


def _append_help(docstring: str | None, section: str, specs: Mapping[str, Field]) -> str | None:
    entries = [
        f"    {name}: {format_help(spec)} Default: `{spec.default!r}`."
        for name, spec in specs.items()
        if "doc" in spec.metadata
    ]
    if not entries:
        return docstring
    return "\n".join([inspect.cleandoc(docstring or ""), "", f"{section}:", *entries])


def _normalize_value(spec: Field, value: Any) -> Any:
    if spec.default is None and value == _AUTOMATIC:
        return None
    if isinstance(spec.default, tuple):
        is_single = isinstance(value, str) or not isinstance(value, Iterable)
        items = (value,) if is_single else value
        return tuple(_convert_number(spec, item) for item in items)
    return _convert_number(spec, value)


def _convert_number(spec: Field, value: Any) -> Any:
    """Convert a NumPy number to Python's, and a value such as 1e5 to `int` if `spec` takes one."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return value
    takes_integer = spec.type in _INTEGER_TYPES
    if isinstance(value, Integral) or (takes_integer and _is_integer(value)):
        return int(value)  # type: ignore[call-overload]
    return float(value)


def _is_integer(value: Any) -> bool:
    return isinstance(value, Real) and float(value).is_integer()


def _check_integer(key: str, value: Any) -> None:
    if not _is_integer(value):
        raise InputError(f"{key} must be an integer, but is {value!r}.")


def _is_within(value: Any, bounds: Mapping[str, float]) -> bool:
    if not isinstance(value, Real) or not math.isfinite(value):
        return False
    return all(_BOUNDS[name](value, bound) for name, bound in bounds.items())


def _format_bounds(bounds: Mapping[str, float]) -> str:
    return " and ".join(f"{name.replace('_', ' ')} {bound}" for name, bound in bounds.items())


def _format_range(spec: Field) -> str:
    text = _format_bounds(spec.metadata["bounds"])
    if text and spec.default is None:
        return f"{text}, or {_AUTOMATIC} (`None` in Python) for automatic"
    return text
