"""A table that is not an edge list is rejected, and the advised flag gives the right graph."""

import re
import shlex

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from s3gcl_plugin.errors import InputError

KARATE = nx.Graph(nx.karate_club_graph().edges)
PAIRS = list(KARATE.edges)
NAMED = nx.relabel_nodes(KARATE, lambda node: f"n{node}")


def format_rows(rows, separator=" "):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def list_pairs(graph):
    ids = graph.ids.text.to_pylist()
    return {frozenset([ids[source], ids[target]]) for source, target in graph.edges[0].T}


def assert_same_graph(actual, expected):
    assert set(actual.ids.text.to_pylist()) == set(map(str, expected))
    assert list_pairs(actual) == {frozenset(map(str, edge)) for edge in expected.edges}


def parse_first_advice(error):
    """Return the options of the first sentence of `error` that has a flag."""
    advice = re.search(r"[Gg]ive (--.*?)(\. |\.$)", str(error))[1]
    words = [word for word in shlex.split(advice) if word != "and"]
    names = [flag.removeprefix("--").replace("-", "_") for flag in words[::2]]
    values = [int(value) if value.isdecimal() else value for value in words[1::2]]
    return dict(zip(names, values, strict=True))


def to_adjacency(graph):
    return nx.to_pandas_adjacency(graph, sorted(graph), dtype=int)


def build_triples(relation):
    return format_rows([(u, relation(u + v), v) for u, v in PAIRS], "\t")


CYCLE = nx.cycle_graph(4)
REGULAR = nx.circulant_graph(12, [1, 6])
INDEX = pd.DataFrame(np.array(PAIRS).T)
MATRIX = "adjacency matrix"
OTHER_LAYOUTS = {
    "matrix": (to_adjacency(KARATE).to_csv(), MATRIX, KARATE),
    "matrix, header": (to_adjacency(KARATE).to_csv(index=False), MATRIX, KARATE),
    "matrix, row names": (to_adjacency(KARATE).to_csv(header=False), MATRIX, KARATE),
    "matrix, bare": (format_rows(to_adjacency(KARATE).values / 1), MATRIX, KARATE),
    "matrix, text ids": (to_adjacency(NAMED).to_csv(index_label="id"), MATRIX, NAMED),
    "matrix, text header": (to_adjacency(NAMED).to_csv(index=False), MATRIX, NAMED),
    "matrix, R": (to_adjacency(NAMED).to_csv(sep=" ", index_label=False), MATRIX, NAMED),
    "matrix, blanks": (to_adjacency(NAMED).replace(0, "").to_csv(), MATRIX, NAMED),
    "matrix, booleans": (to_adjacency(NAMED).astype(bool).to_csv(), MATRIX, NAMED),
    "matrix, small": (format_rows(to_adjacency(CYCLE).values), MATRIX, CYCLE),
    "matrix, frame": (to_adjacency(KARATE), MATRIX, KARATE),
    "matrix, named frame": (to_adjacency(NAMED), MATRIX, NAMED),
    "index": (format_rows(INDEX.values), "edge index", KARATE),
    "index, pandas": (INDEX.to_csv(), "edge index", KARATE),
    "index, header": (INDEX.to_csv(index=False), "edge index", KARATE),
    "index, frame": (INDEX, "edge index", KARATE),
    "index, row names": (INDEX.set_axis(["u", "v"]).to_csv(header=False), "edge index", KARATE),
    "index, text ids": (format_rows(np.array(NAMED.edges).T, ","), "edge index", NAMED),
    "index, small": (format_rows(np.array(CYCLE.edges).T), "edge index", CYCLE),
    "counts": ("34 78\n" + format_rows(PAIRS), "count line", KARATE),
    "counts, commas": ("34,78\n" + format_rows(PAIRS, ","), "count line", KARATE),
    "counts, swapped": ("78 34\n" + format_rows(PAIRS), "count line", KARATE),
    "counts, doubled": ("34 156\n" + format_rows(PAIRS), "count line", KARATE),
    "counts, text ids": ("34 78\n" + format_rows(NAMED.edges), "count line", NAMED),
    "counts, size": ("34 34 78\n" + format_rows(PAIRS), "count line", KARATE),
    "counts, size, commas": ("34,34,78\n" + format_rows(PAIRS, ","), "count line", KARATE),
    "counts, size, weights": (
        "34 34 78\n" + format_rows([(*pair, 2) for pair in PAIRS]),
        "count line",
        KARATE,
    ),
    "counts, weights": (
        "34 78\n" + format_rows([(*pair, 2) for pair in PAIRS]),
        "count line",
        KARATE,
    ),
    "triples": (build_triples(lambda key: f"_rel{key % 3}"), "triples", KARATE),
    "triples, numeric": (build_triples(lambda key: key % 3), "triples", KARATE),
    "triples, codes": (build_triples(lambda key: 100 + key % 3), "triples", KARATE),
    "row numbers": (
        format_rows([(row, *pair) for row, pair in enumerate(PAIRS)], ","),
        "first column",
        KARATE,
    ),
    "tags": (format_rows([("e", *pair) for pair in PAIRS]), "first column", KARATE),
    "adjlist": ("\n".join(nx.generate_adjlist(KARATE)), "neighbours", KARATE),
    "adjlist, text ids": ("\n".join(nx.generate_adjlist(NAMED, ",")), "neighbours", NAMED),
    "adjlist, colons": (
        format_rows([(f"{node}:", *KARATE[node]) for node in KARATE]),
        "neighbours",
        KARATE,
    ),
    "adjlist, lists": (
        pd.DataFrame(nx.to_dict_of_lists(NAMED).items(), columns=["node", "friends"]).to_csv(
            index=False
        ),
        "lists of neighbours",
        NAMED,
    ),
    "adjlist, one cell": (
        format_rows([(node, " ".join(map(str, KARATE[node]))) for node in KARATE], "\t"),
        "lists of neighbours",
        KARATE,
    ),
    "adjlist, one long row": (
        "a b c d\nb c\nc d\nd e\n",
        "neighbours",
        nx.Graph(["ab", "ac", "ad", "bc", "cd", "de"]),
    ),
    "adjlist, regular": (
        format_rows([(node, *REGULAR[node]) for node in REGULAR]),
        "adjacency list",
        REGULAR,
    ),
    "Pajek, weights": ("\n".join(nx.generate_pajek(KARATE)), "Pajek", KARATE),
    "GML": ("\n".join(nx.generate_gml(KARATE)), "GML", KARATE),
}


@pytest.mark.parametrize("layout", OTHER_LAYOUTS)
def test_another_layout_is_named_and_its_flag_gives_the_graph(layout, read_graph):
    edges, description, expected = OTHER_LAYOUTS[layout]
    with pytest.raises(InputError, match=description) as caught:
        read_graph(None, edges)
    options = parse_first_advice(caught.value)
    graph = read_graph(None, edges, **options)
    assert_same_graph(graph, expected)
    assert (graph.edges[1] is not None) == layout.endswith("weights")


@pytest.mark.parametrize("layout", ["matrix", "index", "counts", "triples, numeric"])
def test_another_layout_is_rejected_with_a_node_table_too(layout, read_graph):
    edges, description, expected = OTHER_LAYOUTS[layout]
    nodes = "id,x\n" + format_rows([(node, node / 7) for node in range(34)], ",")
    with pytest.raises(InputError, match=description) as caught:
        read_graph(nodes, edges)
    assert_same_graph(read_graph(nodes, edges, **parse_first_advice(caught.value)), expected)


@pytest.mark.parametrize(
    ("edges", "options"),
    [
        ("3 2\n1 2\n2 3\n", {"first_edge_row": 1}),
        ("0 1 1\n1 0 2\n2 1 0\n", {"edge_format": "list"}),
        (build_triples(lambda key: key % 3), {"source": "column 1", "target": "column 2"}),
    ],
)
def test_the_alternative_flag_reads_each_row_as_an_edge(edges, options, read_graph):
    with pytest.raises(InputError, match=next(iter(options)).replace("_", "-")):
        read_graph(None, edges)
    assert read_graph(None, edges, **options).edges[0].shape[1] == edges.count("\n")


@pytest.mark.parametrize(
    "edges",
    [
        "Ann Lee Bob Wu\nBob Wu Cy Young\nCy Young Ann Lee\n",
        "Ann Lee Bob Wu 2\nCy Young Dee Fox 3\n",
        "node 1 node 2\nnode 2 node 3\nnode 3 node 1\n",
        "source target\nAnn Lee Bob Wu\nBob Wu Cy Young\n",
        "Ann Lee Bob\nBob Cy\nCy Dee\nDee Bob\n",
        "Ann Bob\n" * 100 + "Bob Cy Young\n",
        "Ann Lee Paris\nBob Wu Rome\nCy Young Paris\n",
        "((0, 0), 1) ((0, 1), 1)\n((0, 1), 1) ((1, 1), 1)\n",
    ],
)
def test_ids_that_contain_the_separator_are_rejected(edges, read_graph):
    with pytest.raises(InputError, match="separate the columns by tabs"):
        read_graph(None, edges)


@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
@pytest.mark.parametrize("data", [True, False])
def test_tuple_ids_are_read_whole(delimiter, data, read_graph):
    grid = nx.grid_2d_graph(5, 5)
    graph = read_graph(None, "\n".join(nx.generate_edgelist(grid, delimiter, data)))
    assert_same_graph(graph, grid)
    assert graph.edges[1] is None


@pytest.mark.parametrize(
    "edges",
    [
        "a b {'strength': 2, 'weight': 5}\nb c {}\n",
        'a b {"strength": 2, "weight": 5}\nb c {}\n',
        "source,target,data\na,b,\"{'weight': 5, 'strength': 2}\"\nb,c,{}\n",
    ],
)
def test_a_weight_is_read_from_an_attribute_dictionary(edges, read_graph):
    assert read_graph(None, edges).edges[1].tolist() == [5, 1]
    assert read_graph(None, edges, weight="strength").edges[1].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("edges", "flag"),
    [
        ("user item\nu1 m1\nu2 m1\n", "--edge-header"),
        ("user,action,item_id\nann,buys,1\nbob,views,2\n", "--source"),
    ],
)
def test_an_ambiguous_header_needs_a_flag(edges, flag, read_graph):
    with pytest.raises(InputError, match=flag):
        read_graph(None, edges)


def test_a_repeated_header_is_not_an_edge(read_graph):
    with pytest.raises(InputError, match=r"row 3, .* repeats the header"):
        read_graph(None, "source,target\na,b\n" * 2)


def test_a_comment_with_a_separator_is_not_an_edge(read_graph):
    assert len(read_graph(None, "# FromNodeId\tToNodeId\n0\t1\n1\t2\n" * 2).ids) == 3


def test_a_matrix_keeps_its_isolated_nodes_and_weights(read_graph):
    graph = read_graph(None, ",a,b,c\nc,0,0,0\nb,2.5,0,0\na,0,4,0\n", edge_format="matrix")
    assert graph.ids.text.to_pylist() == ["c", "b", "a"]
    assert graph.edges[0].tolist() == [[1, 2], [2, 1]]
    assert graph.edges[1].tolist() == [2.5, 4]


def generate_graphs():
    for seed, node_count in enumerate([4, 6, 9, 15, 30, 60]):
        yield nx.gnm_random_graph(node_count, node_count + seed**2, seed)
        yield nx.barabasi_albert_graph(node_count, 1 + seed % 2, seed)
        yield nx.star_graph(node_count)
        yield nx.cycle_graph(node_count)
    yield from map(nx.path_graph, range(2, 6))
    yield KARATE


@pytest.mark.parametrize("column_count", [2, 3, 4])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_ordinary_lists_need_no_flag(column_count, is_reversed, make_source):
    generator = np.random.default_rng(0)
    for graph in generate_graphs():
        pairs = np.array(graph.edges) + generator.integers(2)
        pairs = pairs[:, ::-1] if is_reversed else pairs
        weights = generator.integers(1, 6, len(pairs))
        times = generator.integers(10**9, 2 * 10**9, len(pairs))
        rows = np.column_stack([pairs, weights, times])[:, :column_count]
        row_index, actual_weights = make_source(None, format_rows(rows)).read_row_edges()
        assert row_index.T.tolist() == pairs.tolist()
        assert column_count == 2 or actual_weights.tolist() == weights.tolist()


@pytest.mark.parametrize(
    "edges",
    [
        "0 1 2\n1 2 3\n2 3 4\n",
        "1 2 1\n2 3 1\n3 1 1\n",
        "4\n0 1\n1 2\n2 3\n",
        "A graph of 3 edges\n0 1\n1 2\n2 3\n",
        "a b friend\nb c friend\nc d rival\n",
        "a likes b 0.5\nb likes c 0.7\nc hates d 0.1\n",
        "a,b,1,2024-01-31,x\nb,c,2,2024-02-01,x\nc,d,1,2024-02-01,y\n",
        "ann,Up,2024-01-31\nbob,Up,2024-02-01\nann,Jaws,2024-02-02\n",
        "source,target\na (1),b\nb,c)\nc),d\n",
    ],
)
def test_unusual_lists_need_no_flag(edges, read_graph):
    assert read_graph(None, edges).edges[0].shape == (2, 3)


@pytest.mark.parametrize(
    ("edges", "description"),
    [
        (format_rows([(100 + 20 * row, *pair) for row, pair in enumerate(PAIRS)]), "first column"),
        (build_triples(lambda key: f"P{key}"), "triples"),
    ],
)
def test_times_and_many_relations_are_not_endpoints(edges, description, read_graph):
    with pytest.raises(InputError, match=description) as caught:
        read_graph(None, edges)
    assert_same_graph(read_graph(None, edges, **parse_first_advice(caught.value)), KARATE)


def test_counts_between_two_node_types_are_weights(read_graph):
    generator = np.random.default_rng(0)
    rows = generator.integers([1000, 1, 1], [1100, 20, 20], (300, 3))
    assert read_graph(None, format_rows(rows)).edges[1].tolist() == rows[:, 2].tolist()


def test_the_count_line_of_a_symmetric_tree_is_rejected(read_graph):
    rows = [(21, 20), *nx.star_graph(20).to_directed().edges]
    with pytest.raises(InputError, match="count line"):
        read_graph(None, format_rows(rows))


def test_a_multiline_adjacency_list_is_rejected(read_graph):
    with pytest.raises(InputError, match="multiline adjacency list"):
        read_graph(None, "\n".join(nx.generate_multiline_adjlist(KARATE)))


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (format_rows([("u", "v"), *PAIRS, (3, "NULL")], ","), "'NULL' looks like a missing value"),
        (format_rows([(34, 78), ("source", "target"), *PAIRS]), "row 2, .* a header or a footer"),
        (format_rows(np.random.default_rng(0).normal(size=(30, 2))), "look like measurements"),
    ],
)
def test_unlikely_ids_need_a_flag_without_a_node_table(edges, message, read_graph):
    with pytest.raises(InputError, match=message):
        read_graph(None, edges)
    assert len(read_graph(None, edges, edge_format="list").ids) > 34


def test_a_text_id_among_numeric_ids_is_a_node(read_graph):
    assert len(read_graph(None, format_rows([*PAIRS, ("root", 0), ("root", "top")])).ids) == 36


@pytest.mark.parametrize("graph", [NAMED, nx.convert_node_labels_to_integers(KARATE, 100)])
def test_the_default_pandas_header_is_not_an_edge(graph, read_graph):
    edges = pd.DataFrame(list(graph.edges)).to_csv(index=False)
    assert_same_graph(read_graph(None, edges), graph)


def test_weights_below_the_default_pandas_header_are_read(read_graph):
    edges = pd.DataFrame([(*pair, 0.5) for pair in NAMED.edges]).to_csv(index=False)
    assert read_graph(None, edges).edges[1].tolist() == [0.5] * len(PAIRS)


@pytest.mark.parametrize("names", [[0, 1, 2], ["_c0", "_c1", "_c2"], ["V1", "V2", "V3"]])
def test_numbered_columns_are_read_by_position_and_checked(names, read_graph):
    weighted = pd.DataFrame([(u, v, 1 + u % 3) for u, v in PAIRS], columns=names)
    assert_same_graph(read_graph(None, weighted), KARATE)
    triples = pd.DataFrame([(u, (u + v) % 3, v) for u, v in PAIRS], columns=names)
    with pytest.raises(InputError, match="triples"):
        read_graph(None, triples)


def test_dense_triples_are_distinguished_from_weights_in_the_range_of_the_ids(read_graph):
    generator = np.random.default_rng(0)
    pairs = list(nx.complete_graph(range(1, 21), nx.DiGraph).edges)
    triples = [(u, generator.integers(55), v) for u, v in pairs]
    with pytest.raises(InputError, match="triples"):
        read_graph(None, format_rows(triples))
    weighted = [(u, v, generator.integers(1, 21)) for u, v in pairs]
    assert read_graph(None, format_rows(weighted)).edges[1].tolist() == [w for _, _, w in weighted]
