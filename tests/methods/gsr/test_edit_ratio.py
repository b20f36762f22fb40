import logging
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from s3gcl_plugin import refine_edges
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric
from s3gcl_plugin.methods.gsr import GSR, GSROptions
from s3gcl_plugin.methods.gsr.edit_ratio import _create_operator_factory
from s3gcl_plugin.methods.gsr.refinement import Refinement
from s3gcl_plugin.transforms import PerturbEdges

QUICK = GSROptions(steps=2)


def make_graph(is_homophilic, has_informative_features, num_nodes=400):
    """Return a graph whose features form four clusters, which may or may not be the classes."""
    generator = torch.Generator().manual_seed(0)
    y = torch.arange(num_nodes) % 4
    cluster = y if has_informative_features else torch.randint(4, (num_nodes,), generator=generator)
    centers = torch.randn(4, 12, generator=generator)
    x = centers[cluster] + torch.randn(num_nodes, 12) / 2
    edge_index = torch.randint(num_nodes, (2, 3 * num_nodes), generator=generator)
    if is_homophilic:
        edge_index[1] += y[edge_index[0]] - y[edge_index[1]]
    train_mask = torch.arange(num_nodes) < num_nodes // 2
    return Data(x=x, edge_index=edge_index, y=y, train_mask=train_mask)


def to_pair_set(edge_index):
    return set(map(frozenset, edge_index.T.tolist()))


def count_edits(data, **options):
    """Return the numbers of added and of removed edges."""
    before = to_pair_set(data.edge_index)
    after = to_pair_set(GSR(QUICK, **options)(data).edge_index)
    return len(after - before), len(before - after)


@pytest.mark.parametrize("is_regression", [False, True])
def test_labels_select_edits_only_if_they_improve_prediction(is_regression):
    random_edges = make_graph(is_homophilic=False, has_informative_features=True)
    random_features = make_graph(is_homophilic=True, has_informative_features=False)
    if is_regression:
        random_edges.y = random_edges.y * 1.5
        random_features.y = random_features.y * 1.5
    assert min(count_edits(random_edges)) > 200
    assert count_edits(random_features) == (0, 0)
    assert count_edits(random_features, add_ratio=0.5)[0] > 500


@pytest.mark.parametrize(("option", "index"), [("add_ratio", 0), ("remove_ratio", 1)])
def test_labels_select_only_the_ratio_that_is_not_set(option, index):
    data = make_graph(is_homophilic=False, has_informative_features=True)
    counts = count_edits(data, **{option: 0})
    assert counts[index] == 0 < counts[1 - index]


def test_removals_prefer_injected_edges():
    clean = make_graph(is_homophilic=True, has_informative_features=True)
    clean.x += torch.randn(400, 12, generator=torch.Generator().manual_seed(1))
    noisy = PerturbEdges(add_ratio=1.0)(clean)
    removed = to_pair_set(noisy.edge_index) - to_pair_set(GSR(QUICK)(noisy).edge_index)
    assert len(removed - to_pair_set(clean.edge_index)) > 2 * len(removed) / 3 > 0


def test_each_candidate_operator_matches_that_of_the_edited_graph():
    data = make_graph(is_homophilic=False, has_informative_features=True, num_nodes=40)
    graph = Graph(data.x, data.edge_index, 2.0 + data.edge_index.sum(0) % 3)
    edits = Refinement(graph, replace(QUICK, add_ratio=1, remove_ratio=0.5)).compute_edits()
    operator = _create_operator_factory(graph, edits)(20, 10)

    subset = replace(edits, added=edits.added[:, :20], removed=edits.removed[:, :10])
    edges, weights = subset.edit_edges(graph.edges, graph.weights)
    adjacency = build_adjacency(edges, weights / graph.weights.median(), 40, self_loops=True)
    torch.testing.assert_close(operator.to_dense(), normalize_symmetric(adjacency).to_dense())


def test_labels_outside_the_training_and_validation_masks_change_nothing():
    data = make_graph(is_homophilic=False, has_informative_features=True)
    refined = GSR(QUICK)(data).edge_index
    data.y = data.y.where(data.train_mask, torch.randint(4, (400,)))
    assert GSR(QUICK)(data).edge_index.equal(refined)
    del data.train_mask
    assert count_edits(data) == (0, 0)


def test_validation_labels_count_and_test_labels_do_not():
    data = make_graph(is_homophilic=False, has_informative_features=True)
    data.train_mask = torch.arange(400) < 20  # too few on their own
    for mask_name, is_edited in ("test_mask", False), ("val_mask", True):
        graph = data.clone().update({mask_name: ~data.train_mask})
        assert (min(count_edits(graph)) > 0) == is_edited
        statuses = refine_edges(graph, settings={"gsr.steps": 2}).status
        assert ("removed" in set(statuses)) == is_edited


def test_refine_edges_logs_why_it_edits_no_edges(caplog):
    data = make_graph(is_homophilic=True, has_informative_features=False)
    nodes = pd.DataFrame(data.x.numpy()).add_prefix("f").assign(id=np.arange(400))
    edges = pd.DataFrame(data.edge_index.T, columns=["source", "target"])
    with caplog.at_level(logging.INFO):
        for table in nodes, nodes.assign(label=data.y.numpy()):
            assert set(refine_edges(table, edges, settings={"gsr.steps": 2}).status) == {"kept"}
    assert "clusters are not significantly related to the graph" in caplog.text
    assert "do not significantly improve the prediction" in caplog.text
    assert "removes no edges: only labels can show" in caplog.text
    assert "removes no edges: that does not significantly improve" in caplog.text
    assert "1.00 before, 1.00 after" in caplog.text
