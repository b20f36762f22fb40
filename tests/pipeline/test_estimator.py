import gc
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin import InputError, S3GCLEstimator, S3GCLRegressor, TableOptions, refine_edges
from s3gcl_plugin.methods.s3gcl import S3GCL
from tests.synthetic_tables import FAST_SETTINGS, make_fast_estimator

pytestmark = pytest.mark.usefixtures("few_trees")

Y = np.arange(150) % 3
X = np.random.default_rng(0).normal(2 * np.eye(6)[Y]).astype(np.float32)
EDGES = np.stack([np.arange(147), np.arange(3, 150)])
IDS = np.array([f"n{index}" for index in range(150)])
FRAME = pd.DataFrame(X, IDS, list("abcdef"))
PAIRS = IDS[EDGES.T]


def assert_same_model(first, second):
    torch.testing.assert_close(
        first.model_.state_dict(), second.model_.state_dict(), atol=0, rtol=0
    )
    assert first.scores_ == second.scores_


@pytest.fixture(scope="module")
def fitted():
    return make_fast_estimator().fit(X, Y, edges=EDGES)


def test_every_form_of_arrays_gives_the_same_model(fitted):
    data = Data(torch.from_numpy(X), torch.from_numpy(EDGES), y=torch.from_numpy(Y))
    adjacency = sparse.coo_array((np.ones(147), EDGES), (150, 150))
    for nodes, y, edges in [
        (data, None, None),
        (X, Y, EDGES.T),
        (sparse.csr_array(X), Y, adjacency),
    ]:
        z = make_fast_estimator().fit_transform(nodes, y, edges=edges)
        np.testing.assert_allclose(z, fitted.transform(X), atol=1e-4)


def test_frames_keep_their_ids_and_labels():
    y = np.where(np.arange(150) < 120, 10 * Y, -1)
    estimator = make_fast_estimator().fit(FRAME, y, edges=PAIRS)
    assert estimator.classes_.tolist() == [0, 10, 20]
    table = estimator.predict_frame(FRAME[::-1])
    assert table["id"].tolist() == IDS[::-1].tolist()
    assert table["prediction"].tolist() == estimator.predict(FRAME)[::-1].tolist()
    assert (table["prediction"] == 10 * Y[::-1]).mean() > 0.7
    np.testing.assert_array_equal(estimator.predict(FRAME.iloc[:, ::-1]), estimator.predict(FRAME))


@pytest.mark.parametrize(
    "convert_y", [lambda y: y, lambda y: y.values, lambda y: y.rename("other")]
)
def test_a_column_that_equals_y_is_not_a_feature(convert_y):
    rng = np.random.default_rng(1)
    frame = FRAME.assign(kind=rng.choice(["p", "q", "r"], 150))
    other = FRAME.assign(kind=rng.choice(["p", "q", "r"], 150))
    estimator = make_fast_estimator().fit(frame, convert_y(frame["kind"]), edges=PAIRS)
    np.testing.assert_array_equal(estimator.predict_proba(other), estimator.predict_proba(FRAME))
    assert estimator.score(other, other["kind"]) < 0.5


@pytest.mark.parametrize("classes", [[2, 10, 1], [True, False, True], [0.5, 1.5, 2.0]])
def test_score_matches_the_labels_of_a_csv_file(classes, tmp_path):
    y = np.array(classes)[Y]
    FRAME.assign(label=y).to_csv(tmp_path / "nodes.csv", index_label="id")
    estimator = make_fast_estimator(tables=TableOptions(task="classes"))
    estimator.fit(tmp_path / "nodes.csv", edges=PAIRS)
    is_correct = estimator.predict(FRAME).astype(str) == y.astype(str)
    assert estimator.score(FRAME, y) == pytest.approx(is_correct.mean())
    assert is_correct.mean() > 0.7


def test_score_skips_unlabelled_nodes_and_counts_an_unknown_class_as_an_error(fitted):
    is_correct = fitted.predict(X) == Y
    assert fitted.score(X, np.where(Y == 0, -1, Y)) == pytest.approx(is_correct[Y > 0].mean())
    assert fitted.score(X, np.where(Y == 0, 7, Y)) == pytest.approx((is_correct & (Y > 0)).mean())


def test_a_series_is_aligned_by_id():
    shuffled = pd.Series(Y, IDS).sample(frac=1, random_state=0)
    aligned = make_fast_estimator().fit(FRAME, shuffled, edges=PAIRS)
    positional = make_fast_estimator().fit(FRAME, Y, edges=PAIRS)
    assert_same_model(aligned, positional)
    assert aligned.score(FRAME, shuffled) == positional.score(FRAME, Y)


def test_classes_and_probabilities_are_in_numpys_order():
    y = np.array(["c1", "c2", "c10"])[Y]
    estimator = make_fast_estimator().fit(X, y, edges=EDGES)
    assert estimator.classes_.tolist() == ["c1", "c10", "c2"]
    assert roc_auc_score(y, estimator.predict_proba(X), multi_class="ovr") > 0.9


def test_fit_and_predict_preserve_the_global_state_and_the_inputs(tmp_path):
    def get_global_state():
        generators = random.getstate(), np.random.get_state()[1:3], torch.get_rng_state().tolist()
        return repr([*generators, torch.get_num_threads(), torch.is_grad_enabled(), cfg])

    initial_state = get_global_state()
    x = X.copy()
    edges = EDGES.copy()
    estimator = make_fast_estimator(settings=FAST_SETTINGS | {"num_threads": 3}, compare=True)
    estimator.fit(x, Y, edges=edges)
    estimator.save(tmp_path / "model")
    S3GCLEstimator.load(tmp_path / "model").predict(x, edges=edges, labels=Y)
    assert get_global_state() == initial_state
    np.testing.assert_array_equal(x, X)
    np.testing.assert_array_equal(edges, EDGES)

    references = [weakref.ref(x), weakref.ref(edges)]
    del x, edges
    gc.collect()
    assert all(reference() is None for reference in references)


def test_the_default_dtype_and_inference_mode_do_not_affect_the_model(fitted):
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            estimator = make_fast_estimator().fit(X, Y, edges=EDGES)
        probabilities = estimator.predict_proba(X, edges=EDGES, labels=Y)
    finally:
        torch.set_default_dtype(torch.float32)
    expected = fitted.predict_proba(X, edges=EDGES, labels=Y)
    np.testing.assert_allclose(probabilities, expected, atol=1e-5)


def test_concurrent_fits_equal_sequential_ones():
    def fit_estimator(seed):
        settings = FAST_SETTINGS | {"s3gcl.out_channels": 4 + seed, "optim.max_epoch": 20}
        return make_fast_estimator(settings=settings, random_state=seed).fit(X, Y, edges=EDGES)

    with ThreadPoolExecutor(2) as executor:
        concurrent_estimators = list(executor.map(fit_estimator, range(2)))
    for seed, estimator in enumerate(concurrent_estimators):
        assert_same_model(estimator, fit_estimator(seed))


def test_random_state_determines_the_weights_and_the_split(fitted):
    assert_same_model(make_fast_estimator(random_state=0).fit(X, Y, edges=EDGES), fitted)
    other = make_fast_estimator(random_state=np.random.RandomState(1)).fit(X, Y, edges=EDGES)
    assert not other.model_.encoder.weight.equal(fitted.model_.encoder.weight)
    # Label propagation has no weights, so its score depends on the split alone.
    noisy_labels = np.random.default_rng(0).permutation(Y)
    baseline = [
        make_fast_estimator(random_state=seed, compare=True)
        .fit(X, noisy_labels, edges=EDGES)
        .scores_.rows["label propagation"]
        for seed in (1, 2)
    ]
    assert baseline[0] != baseline[1]


def test_a_keyboard_interrupt_propagates(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(S3GCL, "loss", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        make_fast_estimator().fit(X, Y, edges=EDGES)


@pytest.mark.parametrize(("readout", "width"), [("auto", 14), ("graph", 645)])
def test_the_output_can_be_a_frame(readout, width):
    estimator = make_fast_estimator(readout=readout).set_output(transform="pandas")
    z = estimator.fit_transform(FRAME, Y, edges=PAIRS)
    assert z.columns.tolist() == [f"z_{index}" for index in range(width)]
    assert z.index.equals(FRAME.index)
    assert estimator.n_features_in_ == 6
    assert list(estimator.feature_names_in_) == list("abcdef")


@pytest.mark.parametrize(
    ("readout", "expected"), [(None, "graph"), ("mlp", "mlp"), ("auto", "auto")]
)
def test_the_configs_readout_applies_unless_the_argument_overrides_it(readout, expected, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("model: {type: s3gcl}\ns3gcl: {readout: graph}")
    estimator = make_fast_estimator(config=config, readout=readout).fit(X, Y, edges=EDGES)
    estimator.save(tmp_path / "model")
    assert S3GCLEstimator.load(tmp_path / "model").readout == expected


def test_the_default_model_reads_edges_only_if_they_are_given(fitted):
    without_edges = fitted.predict_proba(X)
    with_edges = fitted.predict_proba(X, edges=EDGES)
    assert np.abs(with_edges - without_edges).max() > 0.1


def test_a_continuous_target_needs_the_regressor(tmp_path):
    price = 1e9 + 40 * X[:, 0].astype(float)
    with pytest.raises(InputError, match="S3GCLRegressor"):
        make_fast_estimator().fit(X, price, edges=EDGES)
    train_price = np.where(np.arange(150) < 100, price, np.nan)
    make_fast_estimator(S3GCLRegressor).fit(X, train_price, edges=EDGES).save(tmp_path / "model")
    loaded = S3GCLEstimator.load(tmp_path / "model")
    assert loaded.score(X[100:], price[100:]) > 0.95
    assert loaded.predict_frame(X).columns.tolist() == ["id", "prediction"]


@pytest.mark.parametrize(
    "settings",
    [
        {"s3gcl.low_filter": "cheb_low_free"},
        {"s3gcl.loss": "cross_pass_plain"},
        {"optim.optimizer": "sgd"},
        {"dataset.transform": "gsr", "gsr.add_ratio": 1, "gsr.steps": 2},
    ],
)
def test_settings_affect_the_training(settings, fitted):
    changed = make_fast_estimator(settings=FAST_SETTINGS | settings).fit(X, Y, edges=EDGES)
    assert not changed.model_.encoder.weight.equal(fitted.model_.encoder.weight)


def test_predict_rejects_a_different_feature_count(fitted):
    with pytest.raises(InputError, match="has 5 features"):
        fitted.predict(X[:, :5])


def test_refine_edges_adds_only_new_pairs():
    table = refine_edges(X, EDGES, settings={"gsr.add_ratio": 1, "gsr.steps": 2})
    assert table.columns.tolist() == ["source", "target", "status", "score"]
    assert len({frozenset(pair) for pair in table[["source", "target"]].to_numpy()}) == 2 * 147


def test_refine_edges_writes_the_added_weight():
    table = refine_edges(X, EDGES, settings={"gsr.add_ratio": 1, "gsr.added_weight": 0.25})
    assert set(zip(table.status, table.weight, strict=True)) == {("kept", 1), ("added", 0.25)}
