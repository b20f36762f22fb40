import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.column import Column, Origin
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.parsing.label_arguments import to_label_column
from s3gcl_plugin.tables.parsing.labels import match_labels, parse_label_column


@pytest.mark.parametrize(
    ("labels", "classes"), [([3.0, None, 1.0], (1, 3)), ([True, None, False], (False, True))]
)
def test_typed_labels_keep_their_type(labels, classes, read_graph):
    graph = read_graph(pd.DataFrame({"label": labels}), "source,target\n0,1\n")
    assert repr(graph.classes) == repr(classes)
    assert graph.y.tolist() == [1, -1, 0]


def test_labels_are_optional(read_graph, read_column):
    assert read_column(["", ""], label="value").y is None
    graph = read_graph(ignore=("label",))
    assert graph.y is None
    assert graph.x.shape == read_graph().x.shape


def parse_label_cells(cells, **options):
    """Read `cells` as a column of a text file."""
    column = Column(
        Origin("t", separator=","), "y", pa.array(map(str, cells)), np.arange(len(cells))
    )
    return parse_label_column(column, TableOptions(**options))


@pytest.mark.parametrize(
    ("cells", "classes", "y"),
    [
        (["c2", "c10", "", "c1", "c2"], ("c1", "c10", "c2"), [2, 1, -1, 0, 2]),
        (["10", "9", "9.0", "NA", "10"], (9, 10), [1, 0, 0, -1, 1]),
        (["10", "007", "7", "7"], ("007", "10", "7"), [1, 0, 2, 2]),
        (["chess", "Chess", "Chess", "go", "GO.", "go"], ("Chess", "go"), [0, 0, 0, 1, 1, 1]),
        (["True", "False", "NA"], ("False", "True"), [1, 0, -1]),
        (["1", "-1", "1"], (-1, 1), [1, 0, 1]),
        (["-2", "-1", "1", "1"], (-2, -1, 1), [0, 1, 2, 2]),
    ],
)
def test_classes_are_merged_typed_and_sorted(cells, classes, y):
    actual_y, actual_classes = parse_label_cells(cells)
    assert actual_y.tolist() == y
    assert repr(actual_classes) == repr(classes)


@pytest.mark.parametrize("cells", [["a", "b", "NA"], ["a", "b", "unknown"], [0, 1, -1]])
def test_an_ambiguous_missing_label_is_rejected_with_both_flags(cells):
    marker = str(cells[-1])
    with pytest.raises(InputError, match=f"--unlabelled '{marker}' .* --keep-label '{marker}'"):
        parse_label_cells(cells)
    assert parse_label_cells(cells, unlabelled=marker)[0].tolist() == [0, 1, -1]
    assert cells[-1] in parse_label_cells(cells, keep_label=marker)[1]


RNG = np.random.default_rng(0)
REGRESSION_TARGETS = {
    "fractions": [0.5, 1.5, 0.5],
    "traffic": RNG.lognormal(6, 1.5, 2000).astype(int),
    "skewed counts": RNG.lognormal(2, 1.3, 50_000).astype(int),
    "few prices": [*RNG.integers(100, 900, 30), *[""] * 570],
    "ages": RNG.normal(45, 12, 5000).clip(0).astype(int),
    "scores": RNG.integers(101, size=150),
    "amounts": [f"${price:,}" for price in RNG.integers(500, 90_000, 50)],
}
CLASS_LABELS = {
    "500 classes": RNG.integers(500, size=15_000),
    "500 classes, few labelled": [*RNG.integers(500, size=750), *[""] * 14_250],
    "sorted by size": RNG.geometric(0.1, 20_000).clip(max=40),
    "postcodes": RNG.choice(RNG.integers(10_000, 99_999, 40), 800),
    "one label a class": [*range(30), *[""] * 300],
}


@pytest.mark.parametrize("name", REGRESSION_TARGETS | CLASS_LABELS)
def test_the_task_is_inferred_from_the_label_values(name, caplog):
    caplog.set_level("INFO")
    y, classes = parse_label_cells((REGRESSION_TARGETS | CLASS_LABELS)[name])
    is_regression = name in REGRESSION_TARGETS
    assert (classes is None) == is_regression
    assert y.dtype == (np.float64 if is_regression else np.int64)
    assert f"--task '{'classes' if is_regression else 'number'}'" in caplog.text


def test_the_task_option_overrides_inference():
    assert parse_label_cells([1.5, 0.5, 1.5], task="classes")[1] == (0.5, 1.5)
    np.testing.assert_array_equal(
        parse_label_cells([1, -1, "NA", 2], task="number")[0], [1, -1, np.nan, 2]
    )
    with pytest.raises(InputError, match="--unlabelled '-1'"):
        parse_label_cells([1.5, -1, -1, 2.5])


@pytest.mark.parametrize("y", [[0, 1, -1, 1], ["a", "b", -1, "b"], [False, True, None, True]])
def test_minus_one_and_none_are_unlabelled_in_python_classes(y):
    assert parse_label_column(to_label_column(y), TableOptions())[0].tolist() == [0, 1, -1, 1]


def test_minus_one_is_a_valid_regression_target_in_python():
    y, _ = parse_label_column(to_label_column([0.5, -1, -1, None]), TableOptions())
    np.testing.assert_array_equal(y, [0.5, -1, -1, np.nan])


@pytest.mark.parametrize("names", [[f"Station {n}" for n in range(12)], range(12), "abcd"])
def test_display_names_are_not_labels(names, read_graph, caplog):
    nodes = "Id,Label\n" + "".join(f"{row},{name}\n" for row, name in enumerate(names))
    graph = read_graph(nodes, "0,1")
    assert graph.y is None
    assert graph.label == ""
    assert graph.encoding.is_structural
    assert "holds names rather than classes" in caplog.text


@pytest.mark.parametrize("cells", [["a", "a"], [f"c{n}" for n in range(20)]])
def test_a_single_class_or_one_class_per_node_is_rejected(cells):
    with pytest.raises(InputError, match="needs 2 to 1,000 classes that nodes share"):
        parse_label_cells(cells)


@pytest.mark.parametrize(
    ("classes", "y", "class_index"),
    [
        ((1, 2), [1, "1", 1.0, "2.0", 3, -1, None, "NA", "skip"], [0, 0, 0, 1, -2, -1, -1, -1, -1]),
        (("1", "1.0", "2"), ["1.0", 1, 2.0], [1, 0, 2]),
        (("False", "True"), [True, "true", False], [1, 1, 0]),
        ((False, True), ["TRUE", 0, 1], [1, 0, 1]),
        (("Chess", "NA", "chess"), ["chess", "CHESS", "NA", "go", ""], [2, 0, 1, -2, -1]),
        ((-1, 1), [-1.0, 1.0, np.nan], [0, 1, -1]),
        ((0.1, 0.5), np.array([0.5, 0.1], np.float32), [1, 0]),
        (("007", "8"), [7, "007"], [-2, 0]),
        (None, ["1.5", -1, None, "skip"], [1.5, -1, np.nan, np.nan]),
    ],
)
def test_labels_match_a_models_classes_in_any_type_or_spelling(classes, y, class_index):
    actual = match_labels(to_label_column(y), classes, TableOptions(unlabelled="skip"))
    np.testing.assert_array_equal(actual, class_index)


def test_streamed_batches_include_the_label_column(make_source, read_graph):
    graph = read_graph()
    (batch,) = make_source().stream_nodes(graph.encoding, 6, graph.label)
    assert match_labels(batch.labels, graph.classes, TableOptions()).tolist() == graph.y.tolist()
    assert next(make_source().stream_nodes(graph.encoding, 6, "absent")).labels is None
    assert (
        next(make_source(label="city").stream_nodes(graph.encoding, 6, "label")).labels.name
        == "city"
    )


def test_keep_label_distinguishes_labels_by_case(read_graph):
    graph = read_graph("id,label\na,AA\nb,Aa\nc,aa\nd,Aa\n", "a,b\n", keep_label=("Aa", "aa"))
    assert graph.classes == ("AA", "Aa", "aa")
    assert graph.y.tolist() == [0, 1, 2, 1]
