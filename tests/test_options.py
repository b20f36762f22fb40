from dataclasses import dataclass

import numpy as np
import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.options import Options, automatic_option, check_range, document_options, option


@dataclass(frozen=True)
class WalkOptions(Options):
    """Options of a random walk."""

    group = "walk"
    length: int = option(10, "The number of steps.", at_least=1)
    kind: str = option("uniform", "The step distribution.", choices=["uniform", "weighted"])
    rates: tuple[float, ...] = option((0.1, 0.2), "The restart rates.", at_least=0, below=1)
    window: int | None = automatic_option(int, "The context size.", at_least=2)
    decay: float | None = automatic_option(float, "The weight decay.", at_least=0)
    is_lazy: bool = option(False, "Whether a step may stay at its node.")


@pytest.mark.parametrize(("value", "expected"), [(None, None), (-1, None), (4, 4)])
def test_automatic_option_converts_minus_one_to_none(value, expected):
    assert WalkOptions(window=value).window == expected


def test_config_defaults_use_lists_and_a_typed_minus_one():
    defaults = WalkOptions.get_config_defaults()
    assert defaults["rates"] == [0.1, 0.2]
    assert repr(defaults["window"]) == "-1"
    assert repr(defaults["decay"]) == "-1.0"
    assert WalkOptions(**defaults) == WalkOptions()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"length": 0}, "walk.length must be at least 1, but is 0"),
        ({"length": 2.5}, "walk.length must be an integer, but is 2.5"),
        ({"is_lazy": "no"}, "walk.is_lazy must be True or False, but is 'no'"),
        ({"length": None}, "walk.length must be at least 1, but is None"),
        ({"rates": [0.5, 1]}, "walk.rates must be at least 0 and below 1, but is 1"),
        ({"window": -2}, "walk.window must be at least 2, or -1 .* but is -2"),
        ({"decay": float("nan")}, "walk.decay must be .* but is nan"),
        ({"kind": "weigted"}, "Unknown walk.kind 'weigted'. Did you mean 'weighted'"),
    ],
)
def test_invalid_value_is_named(keywords, message):
    with pytest.raises(InputError, match=message):
        WalkOptions(**keywords)


def test_list_option_accepts_one_value_and_checks_its_length():
    options = WalkOptions(rates=0.5)
    assert options.rates == (0.5,)
    with pytest.raises(InputError, match=r"walk.rates needs 2 values, not \[0.5\]"):
        options.check_length(2, "rates")


def test_keywords_override_the_options_object_or_the_defaults():
    options = WalkOptions(length=3, window=5)
    assert WalkOptions.from_arguments(None, {"length": 4}) == WalkOptions(length=4)
    assert WalkOptions.from_arguments(options, {"length": 4}) == WalkOptions(length=4, window=5)


def test_unknown_keyword_and_wrong_options_type_raise_type_errors():
    with pytest.raises(TypeError, match=r"Unknown option 'lenght'\. Did you mean 'length'"):
        WalkOptions.from_arguments(None, {"lenght": 4})
    with pytest.raises(TypeError, match="options must be a WalkOptions, but is 3"):
        WalkOptions.from_arguments(3, {})


def test_help_is_appended_to_the_options_class_and_to_a_decorated_class():
    @document_options(WalkOptions)
    class Walker:
        """Samples walks."""

    entry = "    length: The number of steps. It is at least 1. Default: `10`.\n"
    assert WalkOptions.__doc__.startswith(f"Options of a random walk.\n\nArgs:\n{entry}")
    assert Walker.__doc__.startswith(f"Samples walks.\n\nKeyword Args:\n{entry}")
    assert "It is one of `uniform`, `weighted`." in Walker.__doc__


def test_check_range_distinguishes_open_and_closed_bounds():
    check_range("rate", 0, at_least=0)
    with pytest.raises(InputError, match="rate must be above 0, but is 0"):
        check_range("rate", 0, above=0)


def test_numpy_numbers_and_integral_floats_become_python_numbers():
    options = WalkOptions(length=1e3, window=np.int64(4), rates=np.float32([0.5]))
    assert options.format_overrides() == "length=1000, rates=(0.5,), window=4"
