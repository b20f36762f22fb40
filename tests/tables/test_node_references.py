import json
import re
import uuid

import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
NUM_NODES = 400
ROWS = np.arange(NUM_NODES)
REFERRERS = RNG.integers(60, size=NUM_NODES)
NOISE = RNG.normal(size=NUM_NODES)
CHAIN = np.stack([ROWS[:-1], ROWS[1:]], 1)
DISTINCTIVE_IDS = {
    "short": np.array([f"n{row}" for row in ROWS], object),
    "uuid": np.array([str(uuid.UUID(bytes=RNG.bytes(16))) for _ in ROWS], object),
    "email": np.array([f"User.{row}@example.org" for row in ROWS], object),
    "sparse": RNG.choice(10**8, NUM_NODES, replace=False) + 10**8,
    "offset": ROWS + 100_001,
}


@pytest.fixture
def read_encoding(read_graph):
    def read_graph_encoding(ids, columns, edges=CHAIN, **options):
        nodes = pd.DataFrame({"id": ids, "noise": NOISE, **columns})
        edge_table = pd.DataFrame(ids[edges], columns=["source", "target"])
        return read_graph(nodes, edge_table, **options).encoding

    return read_graph_encoding


def find_stored_ids(encoding, ids):
    columns = encoding.to_json()["columns"]
    stored = json.dumps([column.get("values") or column.get("terms") for column in columns])
    patterns = [rf"(?<!\w){re.escape(str(node_id))}(?!\w)" for node_id in ids]
    return re.findall("|".join(patterns), stored, re.IGNORECASE)


@pytest.mark.parametrize("name", DISTINCTIVE_IDS)
@pytest.mark.parametrize("options", [{}, {"categorical": "other"}, {"text": "other"}])
def test_a_column_of_ids_is_not_a_feature(name, options, read_encoding, caplog):
    ids = DISTINCTIVE_IDS[name]
    cells = np.where(ROWS % 3, ids[REFERRERS], None)
    assert read_encoding(ids, {"other": cells}, **options).names == ["noise"]
    assert "'other' holds node ids" in caplog.text


@pytest.mark.parametrize("name", DISTINCTIVE_IDS)
@pytest.mark.parametrize("convert", [list, str, " ".join, "|".join])
def test_a_column_of_id_lists_is_not_a_feature(name, convert, read_encoding):
    ids = DISTINCTIVE_IDS[name]
    cells = [convert(list(map(str, ids[REFERRERS[row : row + 1 + row % 3]]))) for row in ROWS]
    assert read_encoding(ids, {"other": cells}).names == ["noise"]


@pytest.mark.parametrize("name", DISTINCTIVE_IDS)
@pytest.mark.parametrize("template", ["{}", "invited by @{}, twice", "/users/{}/posts"])
@pytest.mark.parametrize("option", ["categorical", "text"])
def test_ids_among_other_values_are_not_stored(name, template, option, read_encoding):
    ids = DISTINCTIVE_IDS[name]
    cells = np.array(["organic", "advert"], object)[ROWS % 2]
    cells[::5] = [template.format(node_id) for node_id in ids[REFERRERS[::5] % 20]]
    encoding = read_encoding(ids, {"other": cells}, **{option: "other"})
    assert not find_stored_ids(encoding, ids)
    x = encoding.transform(pd.DataFrame({"noise": [0, 0], "other": ["organic", "advert"]}))
    assert (x[0] != x[1]).any()


def test_ids_among_codes_are_not_stored(read_encoding):
    ids = DISTINCTIVE_IDS["sparse"]
    codes = np.where(ROWS % 5, ROWS % 4, ids[REFERRERS % 10])
    assert read_encoding(ids, {"source_code": codes}).columns[-1].values == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("ids", "name", "indices", "edges"),
    [
        (ROWS, "referrer", REFERRERS, CHAIN),
        (ROWS, "manager_id", REFERRERS, CHAIN),
        (ROWS, "other", REFERRERS, np.stack([ROWS, REFERRERS], 1)),
        (np.sort(RNG.choice(2000, NUM_NODES, replace=False)), "other", REFERRERS, CHAIN),
        (ROWS + 1001, "other", RNG.integers(NUM_NODES, size=NUM_NODES), CHAIN),
    ],
)
def test_small_integers_are_ids_given_further_evidence(ids, name, indices, edges, read_encoding):
    columns = {name: ids[indices]}
    assert read_encoding(ids, columns, edges).names == ["noise"]
    assert name in read_encoding(ids, columns, edges, categorical=name).names


def test_an_id_of_several_words_is_not_stored_within_a_category(read_encoding):
    ids = np.array([f"Station {row} West" for row in ROWS], object)
    cells = np.array(["none nearby", "near Station 7 West, by bus"])[ROWS % 2]
    assert read_encoding(ids, {"other": cells}).columns[-1].values == ["none nearby"]


@pytest.mark.parametrize("ids", [ROWS, ROWS + 1, 10 * ROWS, DISTINCTIVE_IDS["short"]])
def test_ordinary_small_integers_are_features(ids, read_encoding):
    columns = {
        "age": RNG.integers(18, 90, NUM_NODES),
        "friends": RNG.poisson(20, NUM_NODES),
        "cited_by": RNG.poisson(20, NUM_NODES),
        "YearsWithManager": RNG.integers(15, size=NUM_NODES),
        "parent": RNG.integers(2, size=NUM_NODES),
        "price": 10 * RNG.integers(1, 300, NUM_NODES),
        "store_id": RNG.integers(30, size=NUM_NODES),
        "words": [" ".join(map(str, RNG.integers(300, size=3 + row % 5))) for row in ROWS],
    }
    encoding = read_encoding(ids, columns)
    assert set(encoding.names) == {"noise", *columns}
    (code,) = [feature for feature in encoding.columns if feature.kind == "code"][-1:]
    assert code.values == list(range(30))


def test_a_category_that_equals_one_id_keeps_its_column(read_encoding):
    ids = np.array(["red", *DISTINCTIVE_IDS["short"][1:]], object)
    encoding = read_encoding(ids, {"team": np.where(NOISE > 0, "red", "blue")})
    assert "team" in encoding.names
