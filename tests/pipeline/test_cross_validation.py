import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.model_selection import GridSearchCV, cross_val_score

from s3gcl_plugin import InputError, S3GCLEstimator, S3GCLRegressor, TableOptions
from tests.synthetic_tables import make_community_tables, make_fast_estimator

pytestmark = pytest.mark.usefixtures("few_trees")

Y = np.arange(240) % 2
# The features are noise, so only a prediction that reads the edges is better than chance.
NODES, EDGES = make_community_tables(Y, signal=0, degree=12, homophily=1)
EDGE_INDEX = np.stack([pd.Index(NODES["id"]).get_indexer(EDGES[name]) for name in EDGES])
LABELLED = NODES.assign(label=Y)
TRAIN = LABELLED[:160]
HELD_OUT = LABELLED[160:]
SPLIT = [(np.arange(160), np.arange(160, 240))]


def make_fold_estimator(kind=S3GCLEstimator, **arguments):
    return make_fast_estimator(kind, tables=TableOptions(drop_unknown=True), **arguments)


@pytest.fixture(scope="module")
def fold_estimator():
    return make_fold_estimator().fit(TRAIN, edges=EDGES)


def test_grid_search_over_readout_scores_held_out_nodes_with_their_edges():
    grid = {"readout": ["mlp", "auto", "graph"]}
    search = GridSearchCV(
        make_fold_estimator(), grid, scoring="roc_auc", cv=SPLIT, refit=False, error_score="raise"
    )
    search.fit(NODES, Y, edges=EDGES)
    mlp_score, auto_score, graph_score = search.cv_results_["mean_test_score"]
    assert mlp_score < 0.7
    assert min(auto_score, graph_score) > 0.95


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        (pl.from_pandas(LABELLED), pl.from_pandas(EDGES)),
        (NODES.drop(columns="id"), EDGE_INDEX),
        (NODES[["id"]], EDGES),
    ],
)
def test_cross_val_score_uses_the_edges_of_any_frame_with_ids(nodes, edges):
    scores = cross_val_score(make_fold_estimator(), nodes, Y, cv=SPLIT, params={"edges": edges})
    assert scores.min() > 0.9


def test_edges_that_are_routed_to_score_join_the_training_nodes():
    with sklearn.config_context(enable_metadata_routing=True):
        estimator = make_fold_estimator().set_fit_request(edges=True).set_score_request(edges=True)
        scores = cross_val_score(estimator, LABELLED, Y, cv=SPLIT, params={"edges": EDGES})
    assert scores.min() > 0.9


def test_the_regressor_reads_the_training_targets_of_neighbors():
    y = 10 * Y + np.random.default_rng(1).normal(size=240)
    estimator = make_fold_estimator(S3GCLRegressor)
    assert cross_val_score(estimator, NODES, y, cv=SPLIT, params={"edges": EDGES}).min() > 0.7


@pytest.mark.parametrize("edges", [None, EDGES])
def test_held_out_nodes_are_predicted_in_the_whole_graph_without_their_labels(
    fold_estimator, edges
):
    train_y = np.where(np.arange(240) < 160, Y, -1)
    expected = fold_estimator.predict_proba(NODES, edges=EDGES, labels=train_y)[160:]
    for nodes in (HELD_OUT, HELD_OUT.assign(label=1 - Y[160:]), NODES[160:]):
        actual = fold_estimator.predict_proba(nodes, edges=edges)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert fold_estimator.predict_frame(HELD_OUT)["id"].tolist() == HELD_OUT["id"].tolist()


def test_the_labels_argument_applies_to_held_out_nodes(fold_estimator):
    expected = fold_estimator.predict_proba(LABELLED, edges=EDGES)[160:]
    actual = fold_estimator.predict_proba(HELD_OUT, labels=Y[160:])
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_the_graph_readout_embeds_held_out_nodes_in_the_whole_graph():
    estimator = make_fold_estimator(readout="graph").fit(NODES[:160], edges=EDGES)
    expected = estimator.transform(NODES, edges=EDGES)[160:]
    # The nodes are in another order, and the adjacency embedding amplifies rounding errors.
    np.testing.assert_allclose(estimator.transform(NODES[160:]), expected, atol=2e-4)


def test_a_saved_fold_has_no_ids_and_predicts_other_rows_as_the_estimator_does(
    fold_estimator, tmp_path
):
    fold_estimator.save(tmp_path / "model")
    assert not any(b"node00" in path.read_bytes() for path in (tmp_path / "model").iterdir())
    loaded = S3GCLEstimator.load(tmp_path / "model")
    for nodes in (NODES, NODES.drop(columns="id"), NODES.assign(id=NODES["id"] + "new")):
        np.testing.assert_array_equal(
            fold_estimator.predict_proba(nodes), loaded.predict_proba(nodes)
        )


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES, EDGES[:240], "repeat one edge"),
        (NODES, EDGES[:240].to_numpy(), "repeat one edge"),
        (NODES[list("abcd")].to_numpy(), EDGE_INDEX, "give a data frame"),
        (pl.from_pandas(NODES[list("abcd")]), EDGE_INDEX, "add an id column"),
        (NODES, sparse.coo_array((np.ones(len(EDGES)), EDGE_INDEX)), "pairs of ids"),
        (NODES.drop(columns="id"), nx.Graph(EDGE_INDEX.T.tolist()), "to_pandas_edgelist"),
    ],
)
def test_cross_validation_stops_if_a_fold_would_get_a_wrong_graph(nodes, edges, message):
    with pytest.raises(ValueError, match=f"(?s)All the 2 fits failed.*{message}"):
        splits = [(np.arange(1, 240), [0]), (np.arange(80, 240), np.arange(80))]
        cross_val_score(make_fold_estimator(), nodes, Y, cv=splits, params={"edges": edges})


def test_cross_validation_without_drop_unknown_names_the_option():
    with pytest.raises(ValueError, match=r"TableOptions\(drop_unknown=True\)"):
        cross_val_score(make_fast_estimator(), NODES, Y, cv=2, params={"edges": EDGES})


def test_edges_that_may_be_sliced_can_be_fitted_but_not_used_for_held_out_nodes():
    estimator = make_fold_estimator().fit(TRAIN, edges=EDGES[:160])
    with pytest.raises(InputError, match="repeat one edge"):
        estimator.predict(HELD_OUT)
