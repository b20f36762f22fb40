from itertools import islice

import pytest
import torch
from sklearn.linear_model import Ridge

from s3gcl_plugin.tensors.ridge import (
    compute_leave_one_out_residuals,
    factorize_gram,
    iterate_ridge,
    solve_ridge,
)
from s3gcl_plugin.tensors.sparse import SparseMatrix


def make_regression(row_count=20, feature_count=5):
    x = torch.randn(row_count, feature_count, dtype=torch.double) + 1
    targets = torch.randn(row_count, 2, dtype=torch.double)
    return x, targets


def fit_reference_weights(x, targets, penalty):
    model = Ridge(penalty, fit_intercept=False).fit(x.numpy(), targets.numpy())
    return torch.from_numpy(model.coef_.T)


@pytest.mark.parametrize("feature_count", [5, 30])
def test_direct_solution_matches_scikit_learn(feature_count):
    x, targets = make_regression(feature_count=feature_count)
    weights = solve_ridge(x.T @ x, x.T @ targets, 0.3)
    torch.testing.assert_close(weights, fit_reference_weights(x, targets, 0.3))


def test_singular_gram_matrix_is_factorized_without_a_penalty():
    x = torch.randn(1, 40).repeat(5000, 1)
    gram = x.T @ x
    original = gram.clone()
    factor = factorize_gram(gram, 0.0)
    assert (factor.diagonal() > 0).all()
    assert (factor @ factor.T - gram).abs().max() < 2e-3 * gram.trace()
    assert gram.equal(original)


def test_leave_one_out_errors_match_refitting_without_each_row():
    x, targets = make_regression()
    penalty = 0.1 * (x - x.mean(0)).square().sum(0).mean().item()
    expected = torch.empty(len(x), dtype=torch.double)
    for row in range(len(x)):
        train_mask = torch.arange(len(x)) != row
        model = Ridge(penalty).fit(x[train_mask].numpy(), targets[train_mask].numpy())
        prediction = torch.from_numpy(model.predict(x[row, None].numpy()))
        expected[row] = (prediction - targets[row]).square().sum()
    residuals = compute_leave_one_out_residuals(x, targets, 0.1)
    torch.testing.assert_close(residuals.square().sum(1), expected)


@pytest.mark.parametrize("convert_features", [torch.clone, SparseMatrix.from_dense])
def test_conjugate_gradients_converge_to_each_columns_masked_solution(convert_features):
    x, targets = make_regression()
    mask = torch.rand(targets.shape) < 0.7
    mean = x.mean(0)
    iterates = iterate_ridge(convert_features(x), mean, targets, mask.double(), 0.3)
    weights, outputs = list(islice(iterates, 8))[-1]

    centered = x - mean
    for column, rows in enumerate(mask.T):
        expected = fit_reference_weights(centered[rows], targets[rows, column], 0.3)
        torch.testing.assert_close(weights[:, column], expected)
    torch.testing.assert_close(outputs, centered @ weights)
