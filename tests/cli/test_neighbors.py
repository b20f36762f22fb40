from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from click.testing import CliRunner

from s3gcl_plugin import InputError, S3GCLEstimator
from s3gcl_plugin.cli.s3gcl import main
from s3gcl_plugin.pipeline.links import neighbors

FAST_SETTINGS = {"optim.max_epoch": 3, "s3gcl.hidden_channels": 16, "s3gcl.out_channels": 8}
GRAPH_FLAGS = ("--nodes", "nodes.csv", "--edges", "edges.csv")
parametrize_commands = pytest.mark.parametrize("command", ["similar", "links"])


def invoke_command(command, *arguments):
    command_line = [command, "model", *map(str, arguments), "--out", "out.csv", "--overwrite"]
    return CliRunner().invoke(main, command_line, catch_exceptions=False)


def compute_pairs(command, *arguments):
    result = invoke_command(command, *arguments)
    assert result.exit_code == 0, result.output
    return pd.read_csv("out.csv", dtype={"score": "float32"})


def get_error_message(command, *arguments):
    result = invoke_command(command, *arguments)
    assert result.exit_code == 1, result.output
    return result.output


def parse_node_indices(ids):
    return ids.str.removeprefix("n").astype(int)


@pytest.fixture(scope="module")
def ring_graph():
    """A random geometric graph on the unit circle, with the coordinates as features."""
    rng = np.random.default_rng(0)
    ids = np.array([f"n{index}" for index in range(300)])
    angle = rng.random(300) * 2 * np.pi
    nodes = pd.DataFrame({"user": ids, "east": np.cos(angle), "north": np.sin(angle)})
    is_near = np.cos(angle[:, None] - angle) > 0.98
    is_linked = is_near & (rng.random((300, 300)) < 0.4)
    pairs = np.argwhere(np.triu(is_linked, 1))
    return nodes, pd.DataFrame(ids[pairs], columns=["source", "target"])


@pytest.fixture(scope="module")
def nodes(ring_graph):
    return ring_graph[0]


@pytest.fixture(scope="module")
def edges(ring_graph):
    return ring_graph[1]


@pytest.fixture(scope="module")
def estimator(nodes, edges):
    return S3GCLEstimator(settings=FAST_SETTINGS).fit(nodes, edges=edges)


@pytest.fixture(autouse=True)
def input_files(nodes, edges, estimator, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nodes.to_csv("nodes.csv", index=False)
    edges.to_csv("edges.csv", index=False)
    estimator.save("model")


def test_similar_returns_the_highest_cosine_similarities(nodes, estimator):
    z = estimator.transform(nodes)
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    cosines = z @ z.T
    np.fill_diagonal(cosines, -np.inf)
    top_cosines = -np.sort(-cosines)[:, :4]

    pairs = compute_pairs("similar", "--nodes", "nodes.csv", "--top", 4)
    assert list(pairs.source) == list(nodes.user.repeat(4))
    np.testing.assert_allclose(pairs.score, top_cosines.ravel(), atol=1e-6)
    pair_cosines = cosines[parse_node_indices(pairs.source), parse_node_indices(pairs.target)]
    np.testing.assert_allclose(pairs.score, pair_cosines, atol=1e-6)


def test_links_exclude_known_edges_and_outperform_the_baselines(nodes, edges, estimator):
    links = estimator.links(nodes, edges=edges)
    known_pairs = set(map(frozenset, edges.values))
    assert known_pairs.isdisjoint(map(frozenset, links[["source", "target"]].values))
    assert list(links.source) == list(nodes.user.repeat(10))
    assert (links.groupby("source").score.diff().dropna() <= 0).all()
    recall = links.attrs["recall"]
    assert recall["learned"] > recall["adamic_adar"] > 3 * recall["popularity"]

    stdout = invoke_command("links", *GRAPH_FLAGS).stdout
    assert f"Adamic-Adar finds {recall['adamic_adar']:.1%}" in stdout
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", dtype={"score": "float32"}), links)


@parametrize_commands
def test_a_query_of_ids_selects_their_rows_in_its_order(command):
    all_pairs = compute_pairs(command, *GRAPH_FLAGS)
    expected = all_pairs.set_index("source").loc[["n7", "n2"]].reset_index()
    for query in ["n7\nn2\n", "id\nn7\nn2\nn7\n", "User\nn7\nn2", "user,note\nn7,a\nn2,b\n"]:
        Path("query.csv").write_text(query)
        pairs = compute_pairs(command, *GRAPH_FLAGS, "--query", "query.csv")
        pd.testing.assert_frame_equal(pairs, expected, obj=repr(query))


@parametrize_commands
def test_a_cold_start_node_gets_targets_with_similar_features(nodes, command):
    Path("query.csv").write_text("user,east,north\nnew,1,0\nn3,0,0\nnewer,1,0\n")
    pairs = compute_pairs(command, *GRAPH_FLAGS, "--query", "query.csv")
    assert list(pairs.source.unique()) == ["new", "n3", "newer"]
    cold_start_targets = pairs.target[pairs.source != "n3"]
    assert nodes.set_index("user").east[cold_start_targets].min() > 0.9


@parametrize_commands
@pytest.mark.parametrize(
    "query", ["unknown", "unknown\nn1\n", "id\nn1\nunknown\n", "user,note\nunknown,a\n"]
)
def test_the_error_names_an_unknown_id(command, query):
    Path("query.csv").write_text(query)
    message = get_error_message(command, *GRAPH_FLAGS, "--query", "query.csv")
    assert "'unknown'" in message
    assert "not a node of the graph" in message


@parametrize_commands
def test_a_top_above_the_node_count_returns_all_valid_targets(edges, command):
    Path("query.csv").write_text("user,east,north\nnew,1,0\nn3,0,0\n")
    num_excluded = (edges == "n3").sum().sum() if command == "links" else 0
    pairs = compute_pairs(command, *GRAPH_FLAGS, "--query", "query.csv", "--top", 10**9)
    assert pairs.source.value_counts().to_dict() == {"new": 300, "n3": 299 - num_excluded}


@pytest.mark.parametrize("num_nodes", [2, 4, 30])
def test_a_complete_graph_has_no_missing_links(nodes, num_nodes):
    nodes[:num_nodes].to_csv("nodes.csv", index=False)
    all_edges = pd.DataFrame(combinations(nodes.user[:num_nodes], 2), columns=["source", "target"])
    all_edges.to_csv("edges.csv", index=False)
    links = compute_pairs("links", *GRAPH_FLAGS)
    assert links.empty
    assert list(links) == ["source", "target", "score"]


def test_missing_edges_and_an_invalid_top_are_rejected(nodes, estimator, monkeypatch):
    assert "--edges" in get_error_message("links", "--nodes", "nodes.csv")
    with pytest.raises(InputError, match="top=0"):
        estimator.similar(nodes, top=0)
    monkeypatch.setattr(neighbors, "MAX_PAIRS", 1000)
    assert "limit of 1,000 pairs" in get_error_message("similar", *GRAPH_FLAGS)


def test_a_query_frames_default_index_is_not_read_as_ids(nodes, estimator):
    nodes = nodes.assign(user=np.arange(300))
    features = nodes[["east", "north"]]
    pairs = estimator.similar(nodes, query=features[200:202].reset_index(drop=True))
    assert list(pairs.source.unique()) == [300, 301]
    assert list(pairs.target[::10]) == [200, 201]
    with pytest.raises(InputError, match="need ids"):
        estimator.similar(nodes.assign(user=nodes.user + 1), query=features[:1])


def test_links_do_not_depend_on_inference_mode_or_autocast(nodes, edges, estimator):
    with torch.inference_mode(), torch.autocast("cpu"):
        links = estimator.links(nodes, edges=edges, query="n1")
    pd.testing.assert_frame_equal(links, estimator.links(nodes, edges=edges, query=["n1"]))


@parametrize_commands
def test_the_nodes_may_be_a_feature_matrix(nodes, edges, command):
    x = nodes[["east", "north"]].to_numpy()
    edge_index = edges.apply(parse_node_indices).to_numpy()
    estimator = S3GCLEstimator(settings=FAST_SETTINGS).fit(x, edges=edge_index)
    find_pairs = getattr(estimator, command)
    assert list(find_pairs(x, edges=edge_index, query=[5, 1], top=1).source) == [5, 1]

    query_x = x[[200, 100]]
    pairs = find_pairs(x, edges=edge_index, query=query_x, top=3)
    assert list(pairs.source.unique()) == [300, 301]
    cosines = (x[pairs.target] * query_x.repeat(3, 0)).sum(1)
    assert cosines.min() > 0.9


@parametrize_commands
def test_the_graph_may_have_no_features(nodes, edges, command):
    estimator = S3GCLEstimator(settings=FAST_SETTINGS).fit(None, edges=edges)
    pairs = getattr(estimator, command)(None, edges=edges, query=["n5"], top=3)
    x = nodes[["east", "north"]].to_numpy()
    cosines = x[parse_node_indices(pairs.target)] @ x[5]
    assert cosines.min() > 0.8


@pytest.mark.parametrize("query", [["n1", "unknown"], pd.DataFrame({"east": [0.5]})])
def test_an_error_in_a_python_query_names_the_query(nodes, estimator, query):
    with pytest.raises(InputError, match="the query"):
        estimator.similar(nodes, query=query)
