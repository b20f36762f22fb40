import random

import numpy as np
import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.parsing.numbers import parse_numbers
from s3gcl_plugin.tables.reading import delimited
from s3gcl_plugin.tables.reading.batches import read_batches


@pytest.fixture
def parse_cells(make_source):
    """Read the column `x` of a file, beside a column whose cells are all `other`."""

    def parse(cells, separator=";", other="a", unit="", **options):
        rows = [["x", "other"], *([f'"{cell}"', other] for cell in cells)]
        table_source = make_source("\n".join(map(separator.join, rows)), **options)
        batches = read_batches(table_source.node_table, "node", table_source.options)
        return np.concatenate([parse_numbers(batch["x"], unit) for batch in batches]).tolist()

    return parse


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(("thousands", "mark"), [",.", ".,", "'.", "\u00a0,", ("", ","), ("", ".")])
@pytest.mark.parametrize("template", ["{}", "${}", "{} €", "CHF {}"])
def test_amounts_round_trip_in_any_locale_format(separator, thousands, mark, template, parse_cells):
    rng = random.Random(0)
    values = [round(rng.uniform(-1, 1) * 10 ** rng.randint(0, 8), 2) for _ in range(20)]
    marks = str.maketrans({",": thousands, ".": mark})
    cells = [template.format(f"{value:,.2f}".translate(marks)) for value in values]
    assert parse_cells(cells, separator) == values


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["12,5 %", "-3%"], [0.125, -0.03]),
        (["($1,200)", "-$5", "−7"], [-1200, -5, -7]),
        (["1.234.567", "2.044"], [1234567, 2044]),
        (["0.125", "2.044"], [0.125, 2.044]),
        (["1,23,456", "1.5e3"], [123456, 1500]),
    ],
)
def test_percentages_signs_and_digit_groups_are_parsed(cells, values, parse_cells):
    assert parse_cells(cells) == values


@pytest.mark.parametrize(("cell", "separator"), [("2.044", ";"), ("2,044", ";"), ("2,044", ",")])
def test_an_ambiguous_decimal_mark_is_rejected(cell, separator, parse_cells):
    with pytest.raises(InputError, match=r"row 2, .* --decimal '\.' or --decimal ','"):
        parse_cells([cell, "370"], separator)
    assert parse_cells([cell], separator, decimal=cell[1]) == [2.044]
    assert parse_cells([cell], separator, decimal=".,".replace(cell[1], "")) == [2044]


def test_other_columns_and_earlier_batches_determine_the_decimal_mark(parse_cells, monkeypatch):
    assert parse_cells(["2.044"], other="1,5") == [2044]
    assert parse_cells(["2.044"], other="1.5") == parse_cells(["2.044"], ",") == [2.044]
    monkeypatch.setattr(delimited, "_CHUNK_SIZE", 16)
    monkeypatch.setattr(delimited, "_PREVIEW_LINE_COUNT", 3)
    assert parse_cells([*["1"] * 9, "1,5", *["2.044"] * 20])[-1] == 2044


def test_the_encoding_stores_the_unit(read_column, make_source):
    graph = read_column(["5 kg", "7.5kg", "NA", "0"])
    np.testing.assert_array_equal(graph.x, read_column([5, 7.5, "", 0]).x)
    with pytest.raises(InputError, match="'9 lb' is not in 'kg'"):
        list(make_source("id,value\na,9 lb\n").stream_nodes(graph.encoding, 2))


@pytest.mark.parametrize("mismatched_cell", ["300 g", "900"])
def test_mixed_units_are_rejected(mismatched_cell, read_column):
    with pytest.raises(InputError, match=f"'{mismatched_cell}' .* 'kg'"):
        read_column([*(f"{n} kg" for n in range(1, 30)), mismatched_cell])


@pytest.mark.parametrize(
    "cells",
    [["1st", "2nd"], ["1.2.3", "1.10.0"], ["18-25", "26-35"], ["A1", "B2"], ["1", "2", "3+"]],
)
def test_names_with_digits_are_categories(cells, read_column):
    assert read_column(cells * 5).encoding.columns[0].kind == "category"


@pytest.mark.parametrize(("cells", "kind"), [(["a", "b"], "category"), (["yes", "no"], "boolean")])
def test_leading_missing_values_do_not_affect_type_inference(cells, kind, read_column):
    assert read_column(["NA"] * 1500 + cells * 2).encoding.columns[0].kind == kind
