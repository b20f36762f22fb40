import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
NUM_NODES = 1500
AGES = RNG.integers(18, 70, NUM_NODES)
SMALL_INTEGERS = RNG.integers(1, 40, NUM_NODES)
POSTCODES = RNG.choice(RNG.integers(10_000, 99_999, 30), NUM_NODES)
RANDOM_EDGES = RNG.integers(NUM_NODES, size=(4000, 2))


def connect_similar_values(values):
    order = np.argsort(values, kind="stable")
    return np.stack([order[:-1], order[1:]], 1)


@pytest.mark.parametrize(
    ("name", "values", "edges", "is_code"),
    [
        ("a", POSTCODES, RANDOM_EDGES, True),
        ("storeId", SMALL_INTEGERS, RANDOM_EDGES, True),
        ("a", [f"{code:03}" for code in SMALL_INTEGERS], RANDOM_EDGES, True),
        ("a", SMALL_INTEGERS, connect_similar_values(SMALL_INTEGERS), True),
        ("a", AGES, RANDOM_EDGES, False),
        ("a", AGES, connect_similar_values(AGES + RNG.normal(size=NUM_NODES)), False),
        ("a", RNG.poisson(2, NUM_NODES), RANDOM_EDGES, False),
        ("a", RNG.lognormal(2, 2, NUM_NODES).astype(int), RANDOM_EDGES, False),
        ("a", 500 * RNG.integers(40, 160, NUM_NODES), RANDOM_EDGES, False),
    ],
)
def test_codes_are_one_hot_encoded_and_measurements_are_not(
    name, values, edges, is_code, read_graph
):
    graph = read_graph(pd.DataFrame({name: values}), pd.DataFrame(edges))
    assert graph.encoding.columns[0].kind == "number"
    one_hot = pd.get_dummies(values).to_numpy() if is_code else np.empty((NUM_NODES, 0))
    np.testing.assert_array_equal(graph.x[:, 1:], one_hot)
