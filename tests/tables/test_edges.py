import networkx as nx
import numpy as np
import pytest

from s3gcl_plugin.errors import InputError


@pytest.mark.parametrize("header", ["src,dst", "From,To", "citing,cited"])
def test_endpoint_columns_are_found_under_alternative_names(
    header, reference, read_graph, assert_reference_graph
):
    assert_reference_graph(read_graph(edges=reference.edges.replace("source,target", header)))


def test_edge_header_overrides_header_detection(read_graph):
    assert read_graph(edges="a,e\n7,NA\n", edge_header=1).edges[0].tolist() == [[2], [3]]


def test_weights_duplicates_and_isolated_nodes_are_kept(read_graph, caplog):
    edge_index, weights = read_graph(edges="Weight,source,target\n2,a,7\n0.5,a,7\n1,007,NA\n").edges
    assert edge_index.tolist() == [[0, 0, 1], [2, 2, 3]]
    assert weights.tolist() == [2, 0.5, 1]
    assert "without edges are kept: 1" in caplog.text
    assert "row 6, column 'id': 'e'" in caplog.text


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,07,1", "column 'target': '07' is not in the node table"),
        ("a,,1", "column 'target': '' is blank"),
        ("a,e,-1", "column 'weight': '-1' must be a non-negative number"),
        ("a,e,", "column 'weight': '' must be"),
        ("a,e,1e999", "column 'weight': '1e999' is not a finite number"),
    ],
)
def test_an_invalid_edge_is_reported_with_its_file_row_and_column(row, message, read_graph):
    with pytest.raises(InputError, match=rf"edges\.csv, row 3, {message}"):
        read_graph(edges=f"source,target,weight\na,e,1\n{row}\n")


NUMBERED_NODES = "id,x\n0,0.5\n1,0.7\n2,0.1\n3,0.2\n"
EDGE_LISTS = {
    "no header": "0,1\n2,1\n3,0\n",
    "spaces": "0 1\n2 1\n3 0\n",
    "aligned": "  0   1\n  2   1 \n  3\t0\n",
    "SNAP": "# Undirected graph\n# Nodes: 4 Edges: 3\n# FromNodeId\tToNodeId\n0\t1\n2\t1\n3\t0\n",
    "KONECT": "% sym unweighted\n% 3 4 4\n0 1 \n2 1 \n3 0 \n",
    "comments within": "0 1\n# more\n2 1\n\n3 0\n# the end, at last",
    "spaced header": "from to\n0 1\n2 1\n3 0\n",
    "numbered header": "node1\tnode2\n0\t1\n2\t1\n3\t0\n",
    "floats": "source,target\n0.0,1\n2.0,1\n3.0,0\n",
    "times": "0 1 1217567877\n2 1 1217573801\n3 0 1217606247\n",
    "comments without a space": "#Directed graph\n#source target\n0 1\n2 1\n3 0\n",
    "savetxt": "".join(f"{u:.18e} {v:.18e}\n" for u, v in [(0, 1), (2, 1), (3, 0)]),
    "paired names": "gene1 gene2 sources\n0 1 1\n2 1 2\n3 0 1\n",
    "signs": "0 1 1\n2 1 -1\n3 0 1\n",
    "other columns": "when,payer,payee\nMay,0,1\nMay,2,1\nJune,3,0\n",
}


@pytest.mark.parametrize("nodes", [NUMBERED_NODES, None], ids=["with nodes", "alone"])
@pytest.mark.parametrize("format_name", EDGE_LISTS)
def test_common_edge_list_formats_are_read(format_name, nodes, read_graph):
    if nodes is None and format_name == "other columns":
        with pytest.raises(InputError, match="--source and --target"):
            read_graph(nodes, EDGE_LISTS[format_name])
        return
    graph = read_graph(nodes, EDGE_LISTS[format_name])
    assert graph.ids.text.to_pylist() == ["0", "1", "2", "3"]
    assert graph.edges[0].tolist() == [[0, 2, 3], [1, 1, 0]]
    assert graph.edges[1] is None


@pytest.mark.parametrize(
    "write",
    [
        nx.write_edgelist,
        nx.write_weighted_edgelist,
        lambda graph, path: nx.write_edgelist(graph, path, delimiter=","),
    ],
)
def test_networkx_edge_lists_are_read_with_their_weights(write, tmp_path, read_graph):
    graph = nx.Graph()
    graph.add_edge(0, 1, kind="a, b", weight=np.float64(2.5))
    graph.add_edge(2, 3, weight=8, since=2020)
    write(graph, tmp_path / "list.txt")
    edge_index, weights = read_graph(NUMBERED_NODES, tmp_path / "list.txt").edges
    assert edge_index.tolist() == [[0, 2], [1, 3]]
    assert weights.tolist() == [2.5, 8]


@pytest.mark.parametrize(
    ("edges", "edge_count"),
    [
        ("ann,bob\nbob,cy\n", 2),
        ("ann bob\ncy dee\n", 2),
        ("n1,n2\nn3,n4\n", 2),
        ("#py,#go\n#go,#c\n", 2),
        ("ann,ann\nann,cy\n", 2),
        ("ann,bob,1\ncy,dee,2\n", 2),
        ("person,friend,calls\ncy,dee,2\n", 1),
        ("actor,film\nAnn Lee,Up\n", 1),
        ("follower followee\ncy dee\n", 1),
        ("citing,cited\nbob,cy\n", 1),
    ],
)
def test_the_header_is_detected_without_a_node_table(edges, edge_count, read_graph):
    assert read_graph(None, edges).edges[0].shape == (2, edge_count)


def test_the_relation_of_a_triple_is_not_a_node(read_graph):
    assert read_graph(None, "a\tlikes\tb\nb\tlikes\tc\n").ids.text.to_pylist() == ["a", "b", "c"]


def test_unknown_endpoints_are_dropped_only_with_drop_unknown(read_graph, caplog):
    edges = "zed,a,1\na,e,2\ne,zed,3\n"
    with pytest.raises(InputError, match=r"row 1, .* 2 of 3 edges .* --drop-unknown"):
        read_graph(edges=edges)
    edge_index, weights = read_graph(edges=edges, drop_unknown=True).edges
    assert edge_index.tolist() == [[0], [4]]
    assert weights.tolist() == [2]
    assert "Dropped 2 of 3 edges" in caplog.text
    with pytest.raises(InputError, match="no edges between the ids"):
        read_graph(edges="source,target\nx,y\n", drop_unknown=True)


def test_duplicate_and_self_loop_counts_are_logged(read_graph, caplog):
    caplog.set_level("INFO")
    read_graph(edges="a,e\ne,a\na,e\n7,7\n7,a\n")
    assert "5 edges, taken as 2 undirected ones" in caplog.text
    assert "are merged: 2. Self-loops are not used: 1." in caplog.text


def test_edges_with_the_status_removed_are_dropped(read_graph):
    refined = "source,target,status,score\na,e,kept,1\na,7,removed,0\n7,e,added,1\n"
    assert read_graph(edges=refined).edges[0].tolist() == [[0, 2], [4, 4]]


@pytest.mark.parametrize("edges", ["", "source,target\n"])
def test_an_empty_edge_table_is_valid_for_inference_but_not_for_fitting(
    edges, make_source, read_graph
):
    ids = read_graph().ids
    assert make_source(edges=edges).read_edges(ids)[0].shape == (2, 0)
    with pytest.raises(InputError, match="has no edges"):
        read_graph(edges=edges)


@pytest.mark.parametrize("edges", ["ann,bob\ncy,dee\n", "Ann Lee\tBob Wu\nCy Young\tDee Fox\n"])
def test_an_ambiguous_first_row_is_rejected(edges, read_graph):
    with pytest.raises(InputError, match=r"--edge-header 1 .* --edge-header 0"):
        read_graph(None, edges)
    assert read_graph(None, edges, edge_header=0).edges[0].shape == (2, 2)


def test_a_first_edge_with_a_comment_is_not_skipped_as_a_title(read_graph):
    with pytest.raises(InputError, match="row 1"):
        read_graph(None, "1 2 # first\n2 3\n3 4\n")


def test_edges_of_weight_zero_are_counted_apart(read_graph, caplog):
    caplog.set_level("INFO")
    read_graph(edges="source,target,weight\na,e,1e-60\na,7,0\n7,e,0\n")
    assert "3 weighted edges, taken as 1 undirected ones" in caplog.text
    assert "Edges of weight 0 are counted apart: 2." in caplog.text
