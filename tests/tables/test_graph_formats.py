"""Every supported format gives back the nodes, edges and weights that were written."""

import json
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import torch

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.sources.paths import is_whole_graph, open_graph
from s3gcl_plugin.tables.sources.table_source import TableSource


def generate_graph(seed):
    """Return a random graph whose last node is isolated. An odd seed gives it weights."""
    generator = np.random.default_rng(seed)
    node_count = int(generator.integers(6, 40))
    edge_count = int(generator.integers(node_count, 2 * node_count))
    graph = nx.gnm_random_graph(node_count, edge_count, seed)
    graph.add_node(node_count)
    scale = 10.0 ** [0, -60, 60][seed // 2 % 3]
    if seed % 2:
        for _, _, attributes in graph.edges(data=True):
            attributes["weight"] = scale * float(generator.uniform(0.1, 9))
    return graph


def write_delimited(graph, path, separator, header=True):
    nx.to_pandas_edgelist(graph).to_csv(path, sep=separator, index=False, header=header)


def write_workbook(graph, path):
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"id": list(graph)}).to_excel(workbook, sheet_name="nodes", index=False)
        nx.to_pandas_edgelist(graph).to_excel(workbook, sheet_name="edges", index=False)


def to_arrays(graph):
    arrays = {"edge_index": np.array(graph.edges).T, "num_nodes": np.array(len(graph))}
    if nx.is_weighted(graph):
        arrays["edge_weight"] = np.array([weight for *_, weight in graph.edges(data="weight")])
    return arrays


def write_tensors(graph, path):
    torch.save({name: torch.tensor(array) for name, array in to_arrays(graph).items()}, path)


def write_matrix_market(graph, path, symmetry):
    field = "real" if nx.is_weighted(graph) else "pattern"
    scipy.io.mmwrite(path, nx.to_scipy_sparse_array(graph), field=field, symmetry=symmetry)


def write_json(graph, path, edges_key):
    path.write_text(json.dumps(nx.node_link_data(graph, edges=edges_key)))


EDGE_LIST_WRITERS = {
    "comma.csv": partial(write_delimited, separator=","),
    "semicolon.csv": partial(write_delimited, separator=";"),
    "tab.tsv": partial(write_delimited, separator="\t"),
    "pipe.txt": partial(write_delimited, separator="|"),
    "space.txt": partial(write_delimited, separator=" "),
    "headerless.csv": partial(write_delimited, separator=",", header=False),
    "headerless.txt": partial(write_delimited, separator=" ", header=False),
    "networkx.txt": nx.write_edgelist,
    "edges.parquet": lambda graph, path: nx.to_pandas_edgelist(graph).to_parquet(path),
}
GRAPH_FILE_WRITERS = {
    "graph.graphml": nx.write_graphml,
    "graph.gexf": nx.write_gexf,
    "graph.gml": nx.write_gml,
    "graph.net": nx.write_pajek,
    "edges.json": partial(write_json, edges_key="edges"),
    "links.json": partial(write_json, edges_key="links"),
    "symmetric.mtx": partial(write_matrix_market, symmetry="symmetric"),
    "general.mtx": partial(write_matrix_market, symmetry="general"),
    "dense.mtx": lambda graph, path: scipy.io.mmwrite(path, nx.to_numpy_array(graph)),
}
WRITERS = {
    **EDGE_LIST_WRITERS,
    **GRAPH_FILE_WRITERS,
    "graph.xlsx": write_workbook,
    "graph.npz": lambda graph, path: np.savez(path, **to_arrays(graph)),
    "graph.pt": write_tensors,
}


def compress_file(path, suffix):
    compressed_path = path.with_name(path.name + suffix)
    with pa.output_stream(compressed_path) as stream:
        stream.write(path.read_bytes())
    return compressed_path


def assert_same_graph(actual, expected, first_id=0):
    nodes = [int(node) - first_id for node in actual.ids.text.to_pylist()]
    assert sorted(nodes) == sorted(expected)
    edge_index, weights = actual.edges
    weights = np.ones(edge_index.shape[1]) if weights is None else weights
    pairs = [frozenset([nodes[source], nodes[target]]) for source, target in edge_index.T]
    expected_edges = expected.edges(data="weight", default=1)
    expected_weights = {frozenset(pair): weight for *pair, weight in expected_edges}
    assert set(pairs) == set(expected_weights)
    np.testing.assert_allclose(weights, [expected_weights[pair] for pair in pairs], rtol=1e-12)


def assert_round_trip(graph, path, file_name):
    first_id = int(file_name.endswith(".mtx"))
    options = TableOptions()
    if is_whole_graph(path):
        assert_same_graph(open_graph(path, options).read(), graph, first_id)
    if file_name in EDGE_LIST_WRITERS | GRAPH_FILE_WRITERS:
        connected = graph.edge_subgraph(graph.edges)
        expected = connected if file_name in EDGE_LIST_WRITERS else graph
        assert_same_graph(TableSource(None, path, options).read(), expected, first_id)
        nodes = pd.DataFrame({"id": list(graph)[::-1], "x": np.linspace(0, 1, len(graph))})
        assert_same_graph(TableSource(nodes, path, options).read(), graph)


@pytest.mark.parametrize("file_name", WRITERS)
def test_random_graphs_survive_a_round_trip(file_name, tmp_path):
    for seed in range(6):
        graph = generate_graph(seed)
        WRITERS[file_name](graph, tmp_path / file_name)
        assert_round_trip(graph, tmp_path / file_name, file_name)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".zst", ".lz4"])
def test_compressed_graphs_survive_a_round_trip(suffix, tmp_path):
    for seed, file_name in enumerate(["comma.csv", "graph.graphml", "graph.gml", "general.mtx"]):
        graph = generate_graph(seed)
        WRITERS[file_name](graph, tmp_path / file_name)
        assert_round_trip(graph, compress_file(tmp_path / file_name, suffix), file_name)


@pytest.fixture
def read_file(tmp_path):
    def read_text(file_name, text, nodes=None, **options):
        (tmp_path / file_name).write_text(text)
        return TableSource(nodes, tmp_path / file_name, TableOptions(**options)).read()

    return read_text


BANNER = "%%MatrixMarket matrix coordinate pattern general\n"


@pytest.mark.parametrize("ids", [[3, 2, 1], [2, 1, 0]])
def test_a_node_table_numbers_the_rows_of_a_matrix_from_0_or_1(ids, read_file):
    graph = read_file("graph.mtx", BANNER + "3 3 1\n1 2", pd.DataFrame({"id": ids}))
    assert graph.edges[0].tolist() == [[2], [1]]


@pytest.mark.parametrize("ids", [[0, 1, 2, 3], [1, 2], [2, 3, 4]])
def test_a_node_table_that_does_not_number_the_rows_is_rejected(ids, read_file):
    with pytest.raises(InputError, match="either 1 to 3, or 0 to 2"):
        read_file("graph.mtx", BANNER + "3 3 1\n1 2\n", pd.DataFrame({"id": ids}))


def test_the_rows_of_a_matrix_file_are_the_rows_of_the_features(tmp_path):
    (tmp_path / "graph.mtx").write_text(BANNER + "3 3 1\n1 2\n")
    edge_index, _ = TableSource(None, tmp_path / "graph.mtx", TableOptions()).read_row_edges()
    assert edge_index.tolist() == [[0], [1]]


def test_a_rectangular_matrix_is_read_only_as_bipartite(read_file):
    text = BANNER + "2 3 2\n1 1\n2 1\n"
    with pytest.raises(InputError, match=r"2 rows and 3 columns .* --bipartite"):
        read_file("graph.mtx", text)
    graph = read_file("graph.mtx", text, bipartite=True)
    expected_ids = ["source:1", "source:2", "target:1", "target:2", "target:3"]
    assert graph.ids.text.to_pylist() == expected_ids
    assert graph.edges[0].tolist() == [[0, 1], [2, 2]]


def test_a_graph_format_under_another_suffix_is_named(read_file):
    text = BANNER + "3 3 1\n1 2\n"
    with pytest.raises(InputError, match=r"Matrix Market.* --edge-format 'mtx'"):
        read_file("edges.txt", text)
    assert len(read_file("edges.txt", text, edge_format="mtx").ids) == 3
    assert len(read_file("edges.net", "1 2\n", edge_format="list").ids) == 2


def test_pajek_nodes_without_lines_are_numbered(read_file):
    graph = read_file("graph.net", "% a comment\n*Vertices 3\n*Arcs\n1 2\n*Edges\n2 1\n")
    assert graph.ids.text.to_pylist() == ["1", "2", "3"]
    assert graph.edges[0].shape == (2, 2)


def test_gml_labels_that_repeat_are_classes_and_not_ids(read_file):
    nodes = "".join(f'node [ id {node} label "{"ab"[node % 2]}" ] ' for node in range(6))
    text = f"graph [ {nodes} edge [ source 0 target 1 value 3 ] ]"
    graph = read_file("graph.gml", text, weight="value")
    assert len(graph.ids) == 6
    assert graph.classes == ("a", "b")
    assert graph.edges[1].tolist() == [3]


@pytest.mark.parametrize(
    ("file_name", "text", "message"),
    [
        ("graph.mtx", BANNER + "3 3 2\n1 2\n", "is truncated"),
        ("graph.mtx", BANNER + "3 3 1\n0 2\n", "is not in the mtx format"),
        ("graph.mtx", BANNER.replace("pattern", "real") + "2 2 1\n1 2 -1\n", "non-negative"),
        ("graph.mtx", BANNER.replace("pattern", "complex") + "2 2 1\n1 2 1 1\n", "complex"),
        ("graph.net", '*Vertices 2\n1 "a"\n2 "a"\n*Edges\n1 2\n', "only 1 different ids"),
        ("graph.net", '*Vertices 2\n1 "a"\n2 "b"\n*Edges\n1 3\n', "'3' is not among its nodes"),
        ("graph.net", "*Vertices 3\n*Edgeslist\n1 2 3\n", "Edgeslist"),
        ("graph.net", '*Vertices 3\n1 "a"\n', "is truncated"),
        ("graph.net", "1 2\n", "--edge-format"),
        ("graph.gml", "graph [ node [ id 0", "is truncated"),
        ("graph.json", '[{"source": 0, "target": 1}]', "has the keys 'nodes'"),
        (
            "graph.json",
            '{"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 0, "target": 1}]}',
            "the endpoint 0 is not among its nodes",
        ),
    ],
)
def test_an_invalid_graph_file_is_rejected(file_name, text, message, read_file):
    with pytest.raises(InputError, match=message):
        read_file(file_name, text)


def test_gml_keeps_exponents_and_parallel_edges(read_file):
    nodes = 'node [ id 0 label "a 1e5" ] node [ id 1 label "b" ]'
    edges = "edge [ source 0 target 1 weight 1e-05 ] edge [ source 0 target 1 weight 2.5e+01 ]"
    graph = read_file("graph.gml", f"graph [ {nodes} {edges} ]")
    assert graph.ids.text.to_pylist() == ["a 1e5", "b"]
    assert graph.edges[1].tolist() == pytest.approx([1e-5, 25])


def test_fractions_in_an_integer_matrix_are_not_truncated(read_file):
    text = BANNER.replace("pattern", "integer") + "3 3 2\n1 2 0.5\n2 3 2\n"
    assert read_file("graph.mtx", text).edges[1].tolist() == [0.5, 2]
