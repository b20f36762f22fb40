"""A model reads later edges as it read its training edges."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch_geometric.data import Data

from s3gcl_plugin import InputError, S3GCLEstimator, TableOptions, refine_edges
from s3gcl_plugin.graphgym.data.files import load_files

SETTINGS = {"optim.max_epoch": 2, "num_threads": 1}
GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(40, 3))
NODES = pd.DataFrame(X, columns=["a", "b", "c"]).assign(id=range(40))
INDEX = GENERATOR.integers(40, size=(3, 120))
STRENGTH = GENERATOR.uniform(0.01, 1, 120)
EDGES = pd.DataFrame({"source": INDEX[0], "target": INDEX[1]})


@pytest.fixture
def fit_and_load(tmp_path):
    """Fit a model whose embeddings read edges, and load it with no table options."""

    def fit_model(nodes, edges=None, y=None, readout="graph", **options):
        estimator = S3GCLEstimator(readout, settings=SETTINGS, tables=TableOptions(**options))
        estimator.fit(nodes, y, edges=edges).save(tmp_path / "model", overwrite=True)
        return estimator.transform(nodes, edges=edges), S3GCLEstimator.load(tmp_path / "model")

    return fit_model


def test_the_fitted_columns_are_used_unless_options_name_others(fit_and_load):
    edges = EDGES.assign(agent=INDEX[2], strength=STRENGTH, weight=STRENGTH[::-1])
    z, estimator = fit_and_load(NODES, edges, source="source", target="agent", weight="strength")
    np.testing.assert_array_equal(estimator.transform(NODES, edges=edges), z)
    with pytest.raises(InputError, match="weights in the column 'strength'"):
        estimator.transform(NODES, edges=edges.drop(columns="strength"))
    with pytest.raises(InputError, match="weights in the column 'strength'"):
        estimator.similar(NODES, edges=EDGES)
    assert len(estimator.links(NODES, edges=EDGES, top=1)) == 40  # it reads no weights

    renamed = edges.rename(columns={"agent": "broker", "strength": "amount"})
    estimator.tables = TableOptions(source="source", target="broker", weight="amount")
    np.testing.assert_array_equal(estimator.transform(NODES, edges=renamed), z)


def test_a_weighted_classifier_needs_weights_only_with_edges(fit_and_load):
    y = np.arange(40) % 2
    edges = pd.DataFrame({"source": np.arange(38), "target": np.arange(2, 40)})
    _, estimator = fit_and_load(NODES, edges.assign(weight=STRENGTH[:38]), y, readout="auto")
    assert len(estimator.predict(NODES)) == 40
    with pytest.raises(InputError, match="which these edges lack"):
        estimator.predict(NODES, edges=edges)


@pytest.mark.parametrize("training_edges", [EDGES, EDGES.assign(weight=2)])
def test_an_unweighted_model_uses_weights_only_if_they_are_named(
    training_edges, fit_and_load, caplog
):
    z, estimator = fit_and_load(NODES, training_edges)
    weighted_edges = EDGES.assign(weight=STRENGTH)
    for edges in EDGES, weighted_edges:
        np.testing.assert_allclose(estimator.transform(NODES, edges=edges), z, atol=1e-6)
    assert "fitted without edge weights" in caplog.text
    estimator.tables = TableOptions(weight="weight")
    assert not np.allclose(estimator.transform(NODES, edges=weighted_edges), z)


def test_a_model_of_arrays_remembers_whether_it_had_weights(fit_and_load):
    unweighted = Data(torch.tensor(X), torch.tensor(INDEX[:2]))
    weighted = Data(**unweighted.to_dict(), edge_weight=torch.tensor(STRENGTH))
    _, estimator = fit_and_load(weighted)
    with pytest.raises(InputError, match="fitted with edge weights,"):
        estimator.transform(unweighted)
    z, estimator = fit_and_load(unweighted)
    np.testing.assert_array_equal(estimator.transform(weighted), z)


@pytest.mark.parametrize("option", ["bipartite", "shared_ids"])
def test_the_choice_of_id_spaces_is_remembered(option, fit_and_load):
    edges = EDGES.set_axis(["userId", "movieId"], axis="columns")
    z, estimator = fit_and_load(None, edges, **{option: True})
    np.testing.assert_array_equal(estimator.transform(None, edges=edges), z)
    assert (len(z) > 40) == (option == "bipartite")


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_only_the_ratios_of_weights_matter(scale, fit_and_load, tmp_path):
    expected, _ = fit_and_load(NODES, EDGES.assign(weight=STRENGTH))
    z, estimator = fit_and_load(NODES, EDGES.assign(weight=scale * STRENGTH))
    np.testing.assert_allclose(z, expected, atol=1e-3)
    z = estimator.transform(NODES, edges=EDGES.assign(weight=STRENGTH / scale))
    np.testing.assert_allclose(z, expected, atol=1e-3)

    np.savez(tmp_path / "graph.npz", x=X, edge_index=INDEX[:2], edge_weight=scale * STRENGTH)
    weights = load_files(tmp_path / "graph.npz").edge_weight
    np.testing.assert_allclose(weights / weights[0], STRENGTH / STRENGTH[0], rtol=1e-5)


@pytest.mark.parametrize("scale", [1, 1e-60, 1e60])
def test_refine_writes_weights_in_the_unit_of_the_input(scale):
    weights = scale * STRENGTH
    settings = {"gsr.add_ratio": 0.1, "gsr.steps": 2, "gsr.added_weight": 1.0, "num_threads": 1}
    table = refine_edges(NODES, EDGES.assign(weight=weights), settings=settings)
    assert table["weight"][:120].tolist() == weights.tolist()
    assert len(table) > 120
    np.testing.assert_allclose(table["weight"][120:], np.median(weights), rtol=0.2)


def test_weights_that_are_all_zero_are_rejected(fit_and_load):
    with pytest.raises(InputError, match="Every edge has the weight 0"):
        fit_and_load(NODES, EDGES.assign(weight=0))
