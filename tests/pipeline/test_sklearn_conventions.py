from copy import deepcopy
from functools import partial

import joblib
import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from s3gcl_plugin import S3GCLEstimator, S3GCLRegressor
from s3gcl_plugin.pipeline import fitting

TINY_SETTINGS = {
    "optim.max_epoch": 1,
    "s3gcl.hidden_channels": 4,
    "s3gcl.out_channels": 2,
    "s3gcl.order": 1,
    "s3gcl.k": 1,
}
DIFFERENT_MESSAGE = "It raises a ValueError, but its message names nodes and not samples."
EXPECTED_FAILURES = {
    "check_complex_data": DIFFERENT_MESSAGE,
    "check_dtype_object": DIFFERENT_MESSAGE,
    "check_estimators_empty_data_messages": DIFFERENT_MESSAGE,
    "check_estimators_nan_inf": DIFFERENT_MESSAGE,
    "check_fit2d_1sample": DIFFERENT_MESSAGE,
    "check_fit2d_predict1d": DIFFERENT_MESSAGE,
    "check_n_features_in_after_fitting": DIFFERENT_MESSAGE,
    "check_supervised_y_2d": "PyG and OGB store labels as a column, so that causes no warning.",
    "check_supervised_y_no_nan": "NaN means that a node has no label.",
}
REGRESSOR_EXPECTED_FAILURES = {
    "check_regressor_data_not_an_array": "A frame's columns are encoded, and an array's are not.",
}


@pytest.fixture(scope="module")
def cached_fit_graph():
    """`fit_graph`, which trains once for each distinct graph and settings.

    The checks convert the same few data sets to many containers and types. Each is still parsed by
    the estimator, and a result that differs in any way is trained anew.
    """
    fit_graph = fitting.fit_graph
    model_by_key = {}

    def fit_graph_once(graph, *arguments):
        key = joblib.hash((graph, arguments))
        if key not in model_by_key:
            model_by_key[key] = fit_graph(graph, *arguments)
        return deepcopy(model_by_key[key])

    return fit_graph_once


def get_expected_failures(estimator):
    if isinstance(estimator, S3GCLRegressor):
        return EXPECTED_FAILURES | REGRESSOR_EXPECTED_FAILURES
    return EXPECTED_FAILURES


@parametrize_with_checks(
    [
        S3GCLEstimator(settings=TINY_SETTINGS, compare=False),
        S3GCLRegressor(settings=TINY_SETTINGS, compare=False),
    ],
    expected_failed_checks=get_expected_failures,
    xfail_strict=True,
)
def test_estimator_passes_scikit_learn_check(estimator, check, cached_fit_graph, monkeypatch):
    if check.func is not estimator_checks.check_fit_idempotent:  # it compares two trainings
        monkeypatch.setattr(fitting, "fit_graph", cached_fit_graph)
    if check.func is estimator_checks.check_methods_subset_invariance:
        # The regressor computes in float32 and returns float64. Whether it meets the float64
        # tolerance depends on the processor, so the check gets scikit-learn's float32 tolerance.
        assert_allclose = partial(estimator_checks.assert_allclose, rtol=1e-4)
        monkeypatch.setattr(estimator_checks, "assert_allclose", assert_allclose)
    check(estimator)
