import numpy as np
import pandas as pd
import pytest

from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.sources.array_source import ArraySource

RNG = np.random.default_rng(0)
NUM_NODES = 300
Y = RNG.integers(3, size=NUM_NODES)
NOISE = RNG.normal(size=NUM_NODES)
IS_LABELLED = RNG.random(NUM_NODES) < 0.5
NAMES = np.array(["ant", "bee", "cat"], object)
ROWS = np.arange(NUM_NODES)
PERMUTATION = RNG.permutation(NUM_NODES)
EDGE_INDEX = np.stack([ROWS[:-1], ROWS[1:]])


@pytest.fixture
def read_feature_names(read_graph):
    def read_names(kind, columns, **options):
        ids = [f"n{row}" for row in PERMUTATION]
        frame = pd.DataFrame({"id": ids, "kind": kind, "noise": NOISE, **columns})
        graph = read_graph(frame.to_csv(index=False), "n0,n1", label="kind", **options)
        return set(graph.encoding.names) - {"noise"}

    return read_names


def read_matrix(columns, y, **options):
    arrays = {"x": np.column_stack(columns), "y": y, "edge_index": EDGE_INDEX}
    return ArraySource("the graph", arrays, TableOptions(**options)).read()


def mask_unlabelled(values, is_labelled=IS_LABELLED):
    return np.where(is_labelled, values, None)


@pytest.mark.parametrize("kind", [NAMES[Y], Y])
@pytest.mark.parametrize(
    "recoded",
    [
        7 - Y,
        mask_unlabelled(Y + 1),
        np.where(IS_LABELLED, Y / 4, NOISE),
        np.array(["x", "y", "z"])[Y],
        np.array(["", "y", "z"])[Y],
        mask_unlabelled(Y + 1, ROWS % 10 > 0),
    ],
)
def test_a_recoded_label_is_not_a_feature(kind, recoded, read_feature_names, caplog):
    assert not read_feature_names(mask_unlabelled(kind), {"other": recoded})
    assert "To keep it, give --categorical 'other'" in caplog.text


def test_the_option_categorical_keeps_a_recoded_label(read_feature_names):
    assert read_feature_names(NAMES[Y], {"other": Y}, categorical="other") == {"other"}
    assert read_matrix([NOISE, 7 - Y], Y, categorical="1").x.shape[1] == 2


def test_a_recoded_label_with_a_rare_class_is_not_a_feature(read_feature_names):
    is_rare = ROWS % 60 == 7
    assert not read_feature_names(np.where(is_rare, "fraud", "fine"), {"flag": 1 * is_rare})


def test_a_match_on_a_few_labels_needs_further_evidence(read_feature_names):
    is_labelled = ROWS < 8
    columns = {"real": Y + 1, "kind_code": Y + 1, "blank": mask_unlabelled(Y + 1, is_labelled)}
    assert read_feature_names(mask_unlabelled(NAMES[Y], is_labelled), columns) == {"real"}
    assert read_matrix([NOISE, Y], np.where(is_labelled, Y, -1)).encoding is None


def test_features_that_only_predict_the_label_are_kept(read_feature_names):
    columns = {
        "finer": 2 * Y + ROWS % 2,
        "coarser": Y == 0,
        "noisy": np.where(ROWS % 50, Y, (Y + 1) % 3),
        "rank": PERMUTATION[::-1],
    }
    assert read_feature_names(NAMES[Y], columns) == set(columns)
    assert read_matrix(list(columns.values()), Y).encoding is None


@pytest.mark.parametrize("class_indices", [(0, 1, 2), (1, 2)])
def test_a_one_hot_label_is_not_a_feature(class_indices, read_feature_names):
    columns = {f"is {index}": np.equal(Y, index) for index in class_indices}
    assert not read_feature_names(NAMES[Y], columns)
    assert read_matrix([NOISE, *columns.values()], Y).encoding.names == ["0"]


def test_a_rescaled_regression_target_is_not_a_feature(read_feature_names):
    target = RNG.lognormal(size=NUM_NODES)
    columns = {"log_kind": np.log(target).round(3), "kind_before": target + NOISE}
    assert read_feature_names(target, columns) == {"kind_before"}


@pytest.mark.parametrize("y", [np.where(IS_LABELLED, Y, -1), mask_unlabelled(NAMES[Y])])
@pytest.mark.parametrize("leak", [Y / 4, np.where(IS_LABELLED, 7 - Y, 0), ROWS + 1])
def test_a_leaking_column_of_a_matrix_is_dropped(y, leak):
    graph = read_matrix([leak, NOISE], y)
    assert graph.encoding.names == ["1"]
    np.testing.assert_array_equal(graph.x[:, 0], NOISE.astype(np.float32))
    assert read_matrix([leak], y).encoding.is_structural


@pytest.mark.parametrize(
    "numbers",
    [ROWS, ROWS + 1001, ROWS[::-1], ROWS + ROWS // 3, [f"row {row:04}" for row in ROWS]],
)
def test_row_numbers_are_not_a_feature(numbers, read_feature_names, caplog):
    assert not read_feature_names(NAMES[Y], {"other": numbers})
    assert "only numbers the rows" in caplog.text
    assert read_feature_names(NAMES[Y], {"other": numbers}, categorical="other") == {"other"}


def test_shuffled_row_numbers_are_not_a_feature(read_feature_names):
    assert not read_feature_names(NAMES[PERMUTATION // 100], {"other": PERMUTATION})
    assert not read_feature_names(NAMES[Y], {"row_number": PERMUTATION})
    assert read_matrix([NOISE, PERMUTATION], PERMUTATION // 100).encoding.names == ["0"]


def test_a_sorted_measurement_is_a_feature(read_feature_names):
    incomes = np.sort(RNG.choice(100_000, NUM_NODES, replace=False))
    assert read_feature_names(NAMES[Y], {"income": incomes}) == {"income"}


@pytest.mark.parametrize("serial", [ROWS * 10 + 5, [f"INV-2024-{row:04}" for row in ROWS]])
def test_row_numbers_with_an_increment_or_a_prefix_are_excluded(serial, read_feature_names):
    assert read_feature_names(np.sort(NAMES[Y]), {"invoice": serial}) == set()


def test_a_target_in_another_unit_is_excluded(read_graph):
    price = np.exp(NOISE)
    columns = {"price_usd": price, "price_eur": 0.9 * price, "list_price": price + Y}
    nodes = pd.DataFrame({"id": ROWS, **columns}).to_csv(index=False)
    graph = read_graph(nodes, "source,target\n0,1", label="price_usd")
    assert list(graph.encoding.names) == ["list_price"]
