import numpy as np
import pandas as pd
import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables import table
from s3gcl_plugin.tables.encoding import Encoding

AMOUNTS = np.random.default_rng(0).integers(5, 96, 200)


def format_amounts(template, amounts=AMOUNTS):
    return [template.format(amount) for amount in amounts]


@pytest.fixture
def encode_cells(make_source):
    def encode(encoding, cells):
        source = make_source(pd.DataFrame({"value": cells}), None)
        return np.concatenate([batch.x for batch in source.stream_nodes(encoding, encoding.width)])

    return encode


@pytest.mark.parametrize(
    ("fitted", "cells"),
    [
        (format_amounts("{}%"), AMOUNTS),
        (format_amounts("{}%"), format_amounts("{}.5")),
        (format_amounts("{}%"), ["1"]),
        (format_amounts("{}%"), ["2.5"]),
        (format_amounts("{}%"), ["45%", "45"]),
        (format_amounts("0.{}%"), [0.45]),
        (format_amounts("{}"), ["45%"]),
        (format_amounts("{}"), ["450%"]),
        (format_amounts("0.{}"), ["0.45%"]),
        (format_amounts("{}k"), [45_000]),
    ],
)
def test_a_changed_scale_is_rejected_with_the_column_and_the_unit(
    fitted, cells, read_column, encode_cells
):
    encoding = read_column(fitted).encoding
    with pytest.raises(InputError, match=r"column 'value': .* the unit '[%k]'"):
        encode_cells(encoding, cells)


@pytest.mark.parametrize(
    ("fitted", "cells"),
    [
        (format_amounts("{}%"), AMOUNTS / 100),
        (format_amounts("{}%"), format_amounts("{}", AMOUNTS / 100)),
        (format_amounts("{}", AMOUNTS / 100), format_amounts("{}%")),
        (format_amounts("${}"), AMOUNTS),
        (format_amounts("{} kg"), AMOUNTS),
        (AMOUNTS, format_amounts("${}")),
    ],
)
def test_an_equivalent_form_gives_the_same_features(
    fitted, cells, read_column, encode_cells, caplog
):
    graph = read_column(fitted)
    np.testing.assert_array_equal(encode_cells(graph.encoding, cells), graph.x)
    assert "far outside" not in caplog.text


def test_every_batch_is_checked_in_the_context_of_earlier_ones(
    read_column, encode_cells, monkeypatch
):
    encoding = read_column(format_amounts("{}%")).encoding
    monkeypatch.setattr(table, "_MAX_BATCH_ROWS", 2)
    expected = encode_cells(encoding, ["45%", "0%", "100%"])
    np.testing.assert_array_equal(encode_cells(encoding, [0.45, 0, 1]), expected)
    with pytest.raises(InputError, match=r"row 3, .* lacks the unit '%'"):
        encode_cells(encoding, [0.45, 0, 45])


@pytest.mark.parametrize("cells", [["45%", "50%", "45"], ["$12k", "$15k", "$900"]])
def test_mixed_scales_are_rejected_in_fitting(cells, read_column):
    with pytest.raises(InputError, match=r"row 4, column 'value': .* unit"):
        read_column(cells)


def test_durations_are_rejected_for_a_column_of_plain_numbers(read_column, encode_cells):
    with pytest.raises(InputError, match="'value' holds durations"):
        encode_cells(read_column(AMOUNTS).encoding, pd.to_timedelta([5], "s"))


@pytest.mark.parametrize(
    ("fitted", "outlier"),
    [
        (format_amounts("{} kg"), "45000"),
        (format_amounts("{}"), "-999"),
        (format_amounts("{}", AMOUNTS**6), "1e14"),
        (format_amounts("2024-01-{:02}", AMOUNTS % 28 + 1), "1970-01-01"),
        (format_amounts("[0.5, 0.{}]"), "[0.5, 45]"),
    ],
)
def test_values_far_outside_the_fitted_range_are_reported(
    fitted, outlier, read_column, encode_cells, caplog
):
    encoding = Encoding.from_json(read_column(fitted).encoding.to_json())
    encode_cells(encoding, fitted)
    assert "far outside" not in caplog.text
    encode_cells(encoding, [*fitted, outlier])
    encoding.transform(pd.DataFrame({"value": [outlier]}))
    assert caplog.text.count("far outside the range that the model was fitted on: 1 in") == 2


def test_the_stored_range_does_not_reveal_the_extremes(read_column):
    first = read_column([*AMOUNTS, 1234]).encoding
    second = read_column([*AMOUNTS, 1299]).encoding
    assert first == second


def test_an_encoding_without_bounds_gives_the_same_features(read_column, encode_cells, caplog):
    graph = read_column(format_amounts("{}%"))
    saved = graph.encoding.to_json()
    del saved["columns"][0]["bounds"]
    encoding = Encoding.from_json(saved)
    x = encode_cells(encoding, [*format_amounts("{}%"), "9000%"])
    np.testing.assert_array_equal(x[:-1], graph.x)
    assert "far outside" not in caplog.text
    with pytest.raises(InputError, match="lacks the unit '%'"):
        encode_cells(encoding, AMOUNTS)
