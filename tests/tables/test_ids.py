import pandas as pd
import pytest

from s3gcl_plugin.errors import InputError

EDGES = "source,target\n1,2\n"


def test_ids_are_text_and_neither_they_nor_the_label_become_features(read_graph):
    graph = read_graph()
    assert graph.ids.text.to_pylist() == ["a", "007", "7", "NA", "e"]
    assert [feature.name for feature in graph.encoding.columns] == [
        "active",
        "age",
        "city",
        "mean income",
    ]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("x,Node ID\n5,1\n6,2\n", "Node ID"),
        ("user_id,team_id,x\n1,5,7\n2,5,8\n", "user_id"),
        ("x,paper\n0.5,1\n0.7,2\n", "paper"),
        (",x\n1,0.5\n2,0.7\n", "unnamed 1"),
    ],
)
def test_the_only_id_candidate_is_chosen(nodes, expected, read_graph):
    assert read_graph(nodes, EDGES).encoding.id_column == expected


@pytest.mark.parametrize("header", ["id,user_id", "paper,user"])
def test_an_ambiguous_id_column_is_rejected(header, read_graph):
    nodes = f"{header}\n2,1\n1,2\n"
    (first, second) = header.split(",")
    with pytest.raises(InputError, match=f"'{first}', '{second}' could each .* --id"):
        read_graph(nodes, EDGES)
    assert read_graph(nodes, EDGES, id=second).ids.text.to_pylist() == ["1", "2"]


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ("id\n1\n2\n\n1\n", {}, r"nodes\.csv, row 5, column 'id': '1' is also the id in row 2"),
        ("id,x\n1,0\n,1\n", {}, "row 3, column 'id': '' is blank"),
        ("x,y\n1,1\n1,1\n", {}, "no column is named 'id' .* --id"),
        ("name\n1\n2\n", {"id": "nme"}, "Unknown column 'nme'. Did you mean 'name'"),
        ("id\n1\n2\n", {"label": "ID", "id": "id"}, "both the id and the label"),
    ],
)
def test_invalid_ids_are_rejected(nodes, options, message, read_graph):
    with pytest.raises(InputError, match=message):
        read_graph(nodes, EDGES, **options)


def test_integer_ids_in_any_order_match_however_they_are_stored(read_graph):
    nodes = pd.DataFrame({"id": [2**40, 5, -1]})
    for endpoints in ([-1, 2**40], [-1.0, 2.0**40], ["-1", str(2**40)]):
        graph = read_graph(nodes, pd.DataFrame([endpoints], columns=["source", "target"]))
        assert graph.edges[0].tolist() == [[2], [0]]
    assert graph.ids.values.to_pylist() == [2**40, 5, -1]


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("id,crm_id\n1,8\n2,9\n", "id"),
        ("id,new_id\n8,2\n9,1\n", "new_id"),
        ("id,name\n8,1\n9,2\n", "name"),
        (",userId\n1,2\n2,1\n", "userId"),
    ],
)
def test_the_id_column_matches_the_edges_and_secondary_ids_are_ignored(nodes, expected, read_graph):
    encoding = read_graph(nodes, EDGES).encoding
    assert encoding.id_column == expected
    assert encoding.names == []


def test_the_default_index_does_not_replace_an_incomplete_id_column(read_graph):
    with pytest.raises(InputError, match="'0' is not in the node table's column 'id'"):
        read_graph(pd.DataFrame({"id": [1, 2, 3]}), "0,1\n1,2\n")


def test_a_float_id_matches_an_integer_only_without_an_exact_match(read_graph):
    assert read_graph("id\n1\n1.0\n2.0\n", "1.0,2\n1.00,1\n").edges[0].tolist() == [[1, 0], [2, 0]]
