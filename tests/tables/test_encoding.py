import json
import math

import numpy as np
import pandas as pd
import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.encoding import Encoding
from s3gcl_plugin.tables.features import fitting
from s3gcl_plugin.tables.sources.array_source import ArraySource


def test_numbers_follow_the_documented_formula(read_column):
    values = np.random.default_rng(0).standard_cauchy(201)
    graph = read_column([*values, 1e300, "", "N/A"])
    (number,) = graph.encoding.columns

    def compute_reference(value):
        z = (value - number.center) / number.scale
        return z if abs(z) <= 3 else math.copysign(3 + math.log(abs(z) - 2), z)

    expected = [[compute_reference(value), 0] for value in [*values, 1e300]] + [[0, 1]] * 2
    np.testing.assert_allclose(graph.x, expected, rtol=1e-6)
    assert abs(number.center) < 0.5 < number.scale < 3


def test_binary_columns_are_unscaled_and_counts_stay_sparse(read_column):
    assert read_column([1, 1, 0, 1]).x.ravel().tolist() == [1, 1, 0, 1]
    assert read_column([0, 0, 40, 0, 0]).x.ravel().tolist() == [0, 0, 1, 0, 0]


def test_booleans_are_parsed_in_any_spelling(read_column):
    assert read_column(["TRUE", "no", " Yes", ""]).x.tolist() == [[1, 0], [0, 0], [1, 0], [0, 1]]


def test_categories_are_one_hot_encoded_including_missing_values(read_column, caplog):
    graph = read_column(["NA", "EU", "", "NA", "EU", "", "once"])
    assert graph.encoding.columns[0].values == ["", "EU", "NA"]
    assert graph.x.tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]] * 2 + [[0, 0, 0]]
    assert "occur only once (1)" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "about 3"],
        ["1", "2", "#DIV/0!"],
        ["1", "2", "inf"],
        ["$1", "$2", "€3"],
        ["2024-01-30", "2024-01-31", "2024-02-31"],
    ],
)
def test_an_invalid_cell_does_not_silently_change_the_column_type(cells, read_column):
    with pytest.raises(InputError, match=r"row 4, column 'value': .* --categorical 'value'"):
        read_column(cells * 2)
    assert read_column(cells * 2, categorical=("value",)).encoding.columns[0].kind == "category"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["", ""], "is empty, and is ignored"),
        (["Ann", "Bob"], "different value in every row, and is ignored"),
    ],
)
def test_an_ignored_column_is_logged(cells, message, read_column, caplog):
    read_column(cells)
    assert message in caplog.text


def test_too_many_features_are_rejected(monkeypatch, read_graph):
    monkeypatch.setattr(fitting, "MAX_FEATURES", 5)
    with pytest.raises(InputError, match="6 features, past the limit of 5"):
        read_graph()


def test_a_deserialized_encoding_reproduces_the_fitted_features(read_graph):
    graph = read_graph()
    encoding = Encoding.from_json(json.loads(json.dumps(graph.encoding.to_json())))
    row = {"Mean_Income": [-3.5], "other": [0], "CITY": ["Paris"], "active": [1], "age": [51]}
    np.testing.assert_array_equal(encoding.transform(pd.DataFrame(row)), graph.x[[2]])


def test_unseen_values_are_encoded_as_zero_and_logged(make_source, read_graph, caplog):
    encoding = read_graph().encoding
    new_nodes = make_source("id,age,mean income,city,active\nz,34,,Oslo,no\n")
    ((_, x, _),) = new_nodes.stream_nodes(encoding, encoding.width)
    assert not x.any()
    assert "1 in 'city', 1 in 'mean income'" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("id,age,active\nz,1,no", "lacks columns that the model reads: 'city', 'mean income'"),
        ("{}\nz,old,1,Paris,no", "row 2, column 'age': 'old' is not a finite number"),
        ("{}\nz,1,1,Paris,maybe", "row 2, column 'active': 'maybe' is neither true nor false"),
        ("{}\nz,1,1,Paris,no\nz,1,1,Paris,no", "row 3, column 'id': 'z' is also the id in row 2"),
    ],
)
def test_invalid_new_rows_are_reported_with_their_location(rows, message, make_source, read_graph):
    encoding = read_graph().encoding
    new_nodes = make_source(rows.format("id,age,mean income,city,active"))
    with pytest.raises(InputError, match=rf"nodes\.csv.*{message}"):
        list(new_nodes.stream_nodes(encoding, encoding.width))


def test_a_model_fitted_on_a_matrix_matches_columns_by_position(make_source):
    new_nodes = make_source("b,id,a,label\n100,z,-2.5,spam\n")
    assert [x.tolist() for _, x, _ in new_nodes.stream_nodes(None, 2)] == [[[100, -2.5]]]
    with pytest.raises(InputError, match=r"2 columns of features, but .* a matrix of 3"):
        list(new_nodes.stream_nodes(None, 3))


@pytest.mark.parametrize(
    "nodes",
    [
        "0.5,1.5\n2.5,3.5\n",
        "a,0.5,1.5\nb,2.5,3.5\n",
        "0.5 1.5\n2.5 3.5\n",
        "1,0\n1.5,0.5\n3.5,2.5\n",
    ],
)
def test_a_headerless_table_keeps_its_first_row(nodes, make_source, caplog):
    (batch,) = make_source(nodes, None).stream_nodes(None, 2)
    assert batch.x.tolist() == [[0.5, 1.5], [2.5, 3.5]]
    assert not caplog.text


def test_categories_match_in_any_spelling(read_column):
    encoding = read_column(["Paris", "paris", "Paris", "1", "1.0"], categorical="value").encoding
    assert encoding.columns[0].values == ["1", "Paris"]
    assert encoding.transform(pd.DataFrame({"value": ["PARIS", 1.0]})).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    "override",
    [{"scale": 0}, {"scale": "1"}, {"center": math.nan}, {"center": None}, {"kind": "x"}, {"y": 1}],
)
def test_an_invalid_json_encoding_is_rejected(override, read_column):
    saved = read_column([1, 2]).encoding.to_json()
    saved["columns"][0] |= override
    with pytest.raises(InputError, match="column encoding is invalid"):
        Encoding.from_json(saved)


def test_the_stored_json_keys_are_stable():
    number = {"center": 0.0, "scale": 1.0, "marks_gaps": True, "unit": ""}
    columns = [
        {"kind": "date", "name": "a", **number, "periods": [7.0], "order": "dmy"},
        {"kind": "sentence", "name": "b", "model": "hub/small", "probe": [0.6, 0.8]},
        {"kind": "text", "name": "b", "analyzer": "words", "common": 1, "terms": ["x"], "idf": [1]},
    ]
    saved = {"id_column": "id", "columns": columns}
    assert Encoding.from_json(saved).to_json() == saved


CONSTANT_CELLS = [2.5, "5 kg", "user", True, "yes", "2024-01-31", [0.5, 1.5], ["red", "green"]]


@pytest.mark.parametrize(
    "cells",
    [
        *([cell] * 6 for cell in CONSTANT_CELLS),
        ["User", "user", "user "] * 2,
        ["1", "1.0", "1.00"] * 2,
        pd.Categorical(["a"] * 6, ["a", "b"]),
    ],
)
@pytest.mark.parametrize("options", [{}, {"categorical": "value"}])
def test_a_constant_column_counts_as_no_column(cells, options, read_graph):
    graph = read_graph(pd.DataFrame({"value": cells}), "0,1\n1,2", **options)
    expected = read_graph(pd.DataFrame({"id": range(6)}), "0,1\n1,2")
    assert graph.encoding.is_structural
    np.testing.assert_array_equal(graph.x, expected.x)


def test_constant_text_counts_as_no_column(read_column):
    assert read_column(["The same text"] * 4, text="value").encoding.is_structural


@pytest.mark.parametrize("cell", CONSTANT_CELLS)
def test_a_column_with_one_value_and_blanks_is_not_constant(cell, read_graph):
    nodes = pd.DataFrame({"value": [cell] * 5000 + [None]})
    assert read_graph(nodes, "0,1").encoding.names == ["value"]


@pytest.mark.parametrize("convert", [np.array, lambda x: pd.DataFrame(x, columns=["a", "b"])])
def test_a_constant_matrix_counts_as_no_features(convert):
    arrays = {"edge_index": np.array([[0, 1, 2], [1, 2, 3]])}
    expected = ArraySource("the graph", arrays).read()
    graph = ArraySource("the graph", arrays | {"x": convert([[1, 7]] * 4)}).read()
    assert graph.encoding.is_structural
    np.testing.assert_array_equal(graph.x, expected.x)
