import copy

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from s3gcl_plugin import InputError, TableOptions
from s3gcl_plugin.errors import use_option_syntax
from s3gcl_plugin.tables.parsing.labels import match_labels
from s3gcl_plugin.tables.sources.array_source import ArraySource
from s3gcl_plugin.tables.sources.python_objects import to_graph_source

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3)).astype(np.float32)
Y = RNG.integers(3, size=30)
IDS = RNG.permutation(30)
EDGES = np.stack([np.arange(29), np.arange(1, 30)], 1)
FRAME = pd.DataFrame(X, columns=list("cab")).assign(id=IDS)


def read_objects(nodes, y=None, edges=EDGES, **options):
    return to_graph_source(nodes, edges, y, TableOptions(**options)).read()


def read_first_batch(graph, nodes):
    source = to_graph_source(nodes, None, None, TableOptions())
    return next(source.stream_nodes(graph.encoding, graph.x.shape[1]))


@pytest.mark.parametrize("column", [Y, Y.astype(float), Y.astype(str), pd.Categorical(Y)])
@pytest.mark.parametrize("convert", [np.array, list, pd.Series, torch.tensor])
def test_a_column_that_equals_y_is_not_a_feature(column, convert):
    graph = read_objects(FRAME.assign(kind=column), convert(np.where(np.arange(30) < 25, Y, -1)))
    assert graph.encoding.names == ["a", "b", "c"]
    assert graph.label == "kind"


def test_the_source_column_of_a_regression_target_is_not_a_feature():
    frame = FRAME.assign(price=np.exp(X[:, 0]))
    assert read_objects(frame, frame.price.to_numpy(np.float64)).encoding.names == ["a", "b", "c"]
    assert read_objects(frame, 2 * frame.price).encoding.names == ["a", "b", "c"]


BY_ID = pd.Series(Y, pd.Index(IDS, name="id"))
NAMED = FRAME.assign(id=[f"n{item}" for item in IDS])


@pytest.mark.parametrize(
    ("nodes", "y"),
    [
        (FRAME, pd.Series(Y)),
        (FRAME, BY_ID.sort_index()),
        (FRAME.set_index("id"), BY_ID[::-1]),
        (FRAME.set_index("id").rename_axis(None), BY_ID[::-1].rename_axis(None)),
        (FRAME.set_axis(IDS + 100), pd.Series(Y, IDS + 100)),
        (FRAME.set_axis(IDS + 100), pd.Series(Y, IDS + 100).sort_index()),
        (NAMED, pd.Series(Y, NAMED["id"].to_numpy()).sort_index()),
        (NAMED, dict(zip(NAMED["id"][::-1], Y[::-1], strict=True))),
        (NAMED.set_index("id"), pd.Series(Y)),
        (X, pd.Series(Y, np.arange(10, 40))),
        (X, pd.Series(Y).rename_axis("id")[::-1]),
    ],
)
def test_a_series_is_aligned(nodes, y):
    assert read_objects(nodes, y, None).y.tolist() == Y.tolist()


def test_known_labels_are_aligned_when_serving():
    source = to_graph_source(FRAME, None, BY_ID[::-1], TableOptions())
    assert (
        next(source.stream_nodes(read_objects(FRAME).encoding, 3)).labels.cells.to_pylist()
        == Y.tolist()
    )


def test_a_series_may_label_only_some_nodes():
    assert read_objects(FRAME, BY_ID[:9]).y.tolist() == [*Y[:9], *[-1] * 21]


@pytest.mark.parametrize(
    ("nodes", "y", "message"),
    [
        (FRAME, pd.Series(Y)[::-1], "could be ids or the frame's index"),
        (X, pd.Series(Y, IDS), "could be ids or positions"),
        (NAMED, pd.Series(Y, [*NAMED["id"][:29], "other"]), "29 of the 30 node ids"),
        (FRAME, Y[:9], "9 labels, but there are 30 nodes"),
    ],
)
def test_labels_that_cannot_be_aligned_are_rejected(nodes, y, message):
    with pytest.raises(InputError, match=message):
        read_objects(nodes, y, None)


def test_a_single_option_value_becomes_a_tuple():
    options = TableOptions(unlabelled="NA", ignore="city", keep_label=-1, categorical=["a", 0])
    assert options.unlabelled == ("NA",)
    assert options.ignore == ("city",)
    assert options.keep_label == ("-1",)
    assert options.categorical == ("a", "0")


def test_errors_use_the_python_syntax_of_an_option():
    expected = r"give TableOptions\(drop_unknown=True\)"
    with use_option_syntax("python"), pytest.raises(InputError, match=expected):
        read_objects(FRAME[:20])


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: Data(x=x), lambda x: {"x": x}])
def test_named_features_are_matched_by_name(wrap):
    frame = FRAME[["c", "a", "b"]]
    graph = read_objects(wrap(frame))
    for nodes in (frame[["b", "c", "a"]], Data(x=frame[["b", "c", "a"]])):
        np.testing.assert_array_equal(read_first_batch(graph, nodes).x, graph.x)


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: Data(x=x)])
def test_a_model_fitted_on_a_matrix_warns_about_named_columns(wrap, caplog):
    graph = read_objects(X)
    np.testing.assert_array_equal(read_first_batch(graph, wrap(pd.DataFrame(X)[[2, 0, 1]])).x, X)
    assert "taken in order" not in caplog.text
    np.testing.assert_array_equal(read_first_batch(graph, wrap(FRAME[["c", "a", "b"]])).x, X)
    assert "taken in order" in caplog.text


def test_a_model_fitted_on_a_table_rejects_a_matrix():
    with pytest.raises(InputError, match="fitted on a table"):
        read_first_batch(read_objects(FRAME), X)


@pytest.mark.parametrize("frame", [FRAME, FRAME.drop(columns="id").set_axis(IDS)])
def test_a_subset_of_a_frame_gives_the_induced_subgraph(frame):
    graph = read_objects(frame[10:], pd.Series(Y, frame.index)[10:], drop_unknown=True)
    expected = EDGES[np.isin(EDGES, IDS[10:]).all(1)]
    assert IDS[10:][graph.edges[0].T].tolist() == expected.tolist()


@pytest.mark.parametrize("edges", [EDGES, pd.DataFrame(EDGES, columns=["source", "target"])])
def test_a_subset_of_a_matrix_rejects_the_full_edge_list(edges):
    assert read_objects(X, edges=edges).edges[0].T.tolist() == EDGES.tolist()
    with pytest.raises(InputError, match="not among the nodes 0 to 19"):
        read_objects(X[10:], edges=edges, drop_unknown=True)


@pytest.mark.parametrize("nodes", [X, FRAME])
def test_edges_are_optional(nodes):
    assert read_objects(nodes, Y, None).edges[0].shape == (2, 0)


@pytest.mark.parametrize("y", [Y, X[:, 0].astype(np.float64)])
def test_input_arrays_are_neither_aliased_nor_modified(y):
    inputs = {
        "x": X.copy(),
        "y": y.copy(),
        "edge_index": EDGES.T.copy(),
        "edge_weight": np.ones(29, np.float32),
        "train_mask": Y > 0,
    }
    before = copy.deepcopy(inputs)
    graph = read_objects(inputs, edges=None)
    outputs = [
        graph.x,
        graph.y,
        *graph.edges,
        *graph.masks.values(),
        read_first_batch(graph, inputs).x,
    ]
    assert not any(
        np.shares_memory(output, array) for output in outputs for array in inputs.values()
    )
    np.testing.assert_equal(inputs, before)


@pytest.mark.parametrize(
    ("masks", "known"),
    [({}, [0, 1, 2]), ({"train_mask": [0], "val_mask": [1]}, [0]), ({"test_mask": [1]}, [0, 2])],
)
def test_streamed_arrays_mask_the_held_out_labels(masks, known):
    masks = {name: np.isin(np.arange(3), rows) for name, rows in masks.items()}
    labels = read_first_batch(read_objects(X), {"x": X[:3], "y": np.arange(3), **masks}).labels
    class_index = match_labels(labels, (0, 1, 2), TableOptions())
    assert class_index[class_index >= 0].tolist() == known


def test_a_list_of_data_is_one_graph_with_its_weights():
    part = Data(torch.from_numpy(X[:2]), torch.tensor([[0], [1]]), edge_attr=torch.tensor([[2.0]]))
    graph = read_objects([part, part], edges=None)
    assert [item.tolist() for item in graph.edges] == [[[0, 2], [1, 3]], [2, 2]]
    part.edge_attr = torch.ones(1, 2)
    assert read_objects(part, edges=None).edges[1] is None
    part.weight = torch.tensor([3])
    assert read_objects(part, edges=None).edges[1].tolist() == [3]


@pytest.mark.parametrize("suffix", [None, "graphml", "gexf"])
def test_networkx_graphs_and_graph_files_are_read(suffix, tmp_path):
    graph = nx.karate_club_graph()
    nx.set_node_attributes(graph, {node: node / 2 for node in graph}, "size")
    graph.add_node(34)
    path = tmp_path / f"graph.{suffix}"
    if suffix:
        getattr(nx, f"write_{suffix}")(graph, path)
    actual = read_objects(path if suffix else graph, edges=None, label="club")
    assert actual.ids.text.to_pylist() == list(map(str, range(35)))
    assert actual.classes == ("Mr. Hi", "Officer")
    assert actual.encoding.names == ["size"]
    assert actual.y[34] == -1
    edge_index, weights = actual.edges
    assert list(zip(*edge_index, weights, strict=True)) == list(graph.edges(data="weight"))
    if suffix:
        path.write_bytes(path.read_bytes()[:-50])
        with pytest.raises(InputError, match="is truncated"):
            read_objects(path, edges=None)


def test_a_networkx_graph_may_have_any_nodes_and_vectors():
    graph = nx.grid_2d_graph(2, 2)
    nx.set_node_attributes(graph, {node: torch.tensor(node) / 2 for node in graph}, "x")
    assert read_objects(graph, edges=None).x.tolist() == [[0, 0], [0, 0.5], [0.5, 0], [0.5, 0.5]]
    assert read_objects(nx.path_graph(3), edges=None).encoding.is_structural
    assert read_objects(None, edges=EDGES).encoding.is_structural


def test_a_column_that_y_recodes_is_a_feature_only_if_categorical():
    frame = FRAME.assign(kind=np.array(["red", "green", "blue"])[Y])
    y = frame.kind.astype("category").cat.codes.to_numpy()
    assert read_objects(frame, y).encoding.names == ["a", "b", "c"]
    assert "kind" in read_objects(frame, y, categorical="kind").encoding.names
    assert "kind" in read_objects(frame, y > 0).encoding.names


@pytest.mark.parametrize("y", [Y + 1, X[:, 0] ** 2])
def test_a_matrix_column_that_equals_y_is_not_a_feature(y):
    x = np.insert(X, 1, y, axis=1)
    graph = read_objects(x, y)
    np.testing.assert_array_equal(graph.x, X)
    np.testing.assert_array_equal(read_first_batch(graph, x).x, X)
    with pytest.raises(InputError, match="lacks columns"):
        read_first_batch(graph, X)


@pytest.mark.parametrize("task", ["auto", "classes", "number"])
def test_an_infinite_label_is_rejected(task):
    with pytest.raises(InputError, match=r"row 29.*'inf'"):
        read_objects(X, np.append(Y[:-1], np.inf), task=task)


def test_a_node_in_both_train_and_test_masks_is_held_out():
    arrays = {
        "x": np.eye(4, dtype=np.float32),
        "y": np.array([0, 1, 0, 1]),
        "train_mask": np.array([1, 1, 1, 0], bool),
        "test_mask": np.array([0, 0, 1, 1], bool),
    }
    (batch,) = ArraySource("the graph", arrays).stream_nodes(None, 4)
    assert batch.labels.cells.to_pylist() == [0, 1, None, None]


def test_none_and_minus_one_both_select_header_detection():
    assert TableOptions().node_header is None
    assert TableOptions(node_header=-1, edge_header=-1) == TableOptions()
    with pytest.raises(InputError, match="at least 0"):
        TableOptions(edge_header=-2)
