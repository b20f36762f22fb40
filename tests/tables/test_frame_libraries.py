import datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from s3gcl_plugin import InputError, TableOptions, refine_edges
from s3gcl_plugin.tables.sources.python_objects import to_graph_source, to_query_source
from tests.synthetic_tables import make_fast_estimator

RNG = np.random.default_rng(0)
IDS = RNG.permutation(60)
Y = np.array(["red", "green", "blue"])[IDS % 3]
NODES = pd.DataFrame(
    {
        "id": IDS,
        "size": np.where(IDS % 7, RNG.normal(size=60), np.nan),
        "visits": pd.array([None if index % 9 == 0 else index // 2 for index in IDS], "Int64"),
        "city": RNG.choice(np.array(["Oslo", "Rome", None]), 60),
        "tier": pd.Categorical(RNG.choice(np.array(["low", "high", None]), 60)),
        "active": RNG.random(60) < 0.5,
        "joined": [datetime.date(2024, 1, 1) + datetime.timedelta(int(day)) for day in IDS // 2],
        "seen": pd.to_datetime(IDS // 2, unit="D", utc=True),
        "vector": RNG.normal(size=(60, 2)).tolist(),
        "tags": RNG.choice(["a", "bb", "ccc", "dddd"], (60, 2)).tolist(),
        "label": np.where(IDS % 10, Y, None),
    }
)
EDGES = pd.DataFrame({"source": range(57), "target": range(3, 60), "weight": RNG.random(57)})


def to_reader(frame):
    return pa.table(frame).to_reader(max_chunksize=25)


def to_duckdb(frame):
    return duckdb.connect().from_arrow(pa.table(frame))


CONVERTERS = [pl.from_pandas, lambda frame: pl.from_pandas(frame).lazy(), pa.table, to_reader]


def read_graph(nodes, edges=None, y=None):
    return to_graph_source(nodes, edges, y, TableOptions()).read()


def to_dense(x):
    return x.toarray() if sparse.issparse(x) else x


def assert_same_graph(actual, expected):
    assert actual.ids.values.equals(expected.ids.values)
    assert actual.encoding.names == expected.encoding.names
    assert actual.classes == expected.classes
    np.testing.assert_array_equal(to_dense(actual.x), to_dense(expected.x))
    np.testing.assert_equal((actual.y, actual.edges), (expected.y, expected.edges))


@pytest.mark.parametrize("convert", [*CONVERTERS, to_duckdb])
def test_frames_of_other_libraries_give_the_pandas_graph(convert):
    actual = read_graph(convert(NODES), convert(EDGES))
    assert_same_graph(actual, read_graph(NODES, EDGES))
    np.testing.assert_array_equal(IDS[actual.edges[0][0]], EDGES["source"])


def test_polars_string_ids_enums_arrays_and_chunks_give_the_pandas_graph():
    nodes = NODES.assign(id=NODES["id"].map("n{}".format))
    edges = EDGES[["source", "target"]].map("n{}".format)
    types = {
        "tier": pl.Enum(["high", "low", "unused"]),
        "label": pl.Categorical,
        "vector": pl.Array(pl.Float64, 2),
        "tags": pl.List(pl.Categorical),
    }
    frame = pl.from_pandas(nodes).cast(types)
    chunked_frame = pl.concat([frame[:20], frame[20:]], rechunk=False)
    actual = read_graph(chunked_frame, pl.from_pandas(edges).cast(pl.Categorical))
    assert_same_graph(actual, read_graph(nodes, edges))


def test_an_arrow_table_keeps_the_pandas_index_as_ids():
    nodes = NODES[["size"]].set_axis(pd.RangeIndex(101, 161))
    edges = EDGES[["source", "target"]] + 101
    assert_same_graph(read_graph(pa.table(nodes), edges), read_graph(nodes, edges))


@pytest.mark.parametrize("nodes", [NODES[["size"]].set_axis(IDS), RNG.normal(size=(60, 2))])
@pytest.mark.parametrize(
    "convert",
    [
        pl.Series,
        lambda y: pl.Series(y, dtype=pl.Categorical),
        pa.array,
        lambda y: pa.chunked_array([y[:9], y[9:]]),
        lambda y: pl.LazyFrame({"kind": y}),
        lambda y: pa.table({"kind": y}).to_reader(),
        iter,
    ],
)
def test_labels_of_other_libraries_are_aligned_by_position(nodes, convert):
    y = [None, *Y[1:].tolist()]
    actual = read_graph(nodes, y=convert(y))
    assert [actual.classes[index] if index >= 0 else None for index in actual.y] == y


def test_the_name_of_a_polars_series_excludes_its_column():
    nodes = pl.from_pandas(NODES[["id", "size", "visits"]])
    assert read_graph(nodes, y=nodes["visits"] > 9).encoding.names == ["size"]


@pytest.mark.parametrize(
    "query",
    [pl.Series([7, 2]), pa.array([7, 2]), pl.DataFrame({"id": [7, 2]}), pa.table({"id": [7, 2]})],
)
def test_a_query_may_come_from_another_library(query):
    graph = read_graph(NODES)
    source = to_query_source(to_graph_source(NODES, None, None, TableOptions()), query)
    list(source.stream_nodes(graph.encoding, graph.x.shape[1]))
    assert IDS[source.query_index].tolist() == [7, 2]


@pytest.mark.parametrize("convert", [to_reader, lambda edges: iter(edges.to_numpy())])
def test_an_exhausted_stream_of_edges_is_rejected(convert):
    stream = convert(EDGES[["source", "target"]])
    assert read_graph(NODES, stream).edges[0].shape == (2, 57)
    with pytest.raises(InputError, match="edges is a stream with no rows left"):
        read_graph(NODES, stream)


def test_the_estimator_reads_a_stream_once():
    nodes = NODES[["id", "size", "label"]]
    estimator = make_fast_estimator(readout="graph")
    z = estimator.fit_transform(to_reader(nodes), edges=to_reader(EDGES))
    np.testing.assert_array_equal(z, estimator.transform(nodes, edges=EDGES))
    assert estimator.feature_names_in_.tolist() == ["id", "size", "label"]

    y = pd.DataFrame({"label": np.where(IDS < 30, Y, None)})
    score = estimator.score(to_reader(nodes), to_reader(y), edges=to_reader(EDGES))
    assert score == estimator.score(nodes, y, edges=EDGES)


def test_refine_edges_gives_the_pandas_result():
    nodes = NODES[["id", "size"]]
    settings = {"gsr.add_ratio": 0.5, "gsr.steps": 2}
    actual = refine_edges(pl.from_pandas(nodes), to_duckdb(EDGES), settings=settings)
    pd.testing.assert_frame_equal(actual, refine_edges(nodes, EDGES, settings=settings))
