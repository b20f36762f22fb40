import pytest
import torch
import torch.nn.functional as F
from sklearn import linear_model

from s3gcl_plugin.evaluation.design_matrix import BlockFeatures
from s3gcl_plugin.evaluation.linear_classifier import Examples, fit_linear_classifier
from s3gcl_plugin.evaluation.logistic import fit_logistic_path
from s3gcl_plugin.tensors.ridge import solve_ridge


def make_blobs(count, noise=1.0):
    y = torch.arange(count) % 3
    return Examples(F.one_hot(y, 6) + noise * torch.randn(count, 6), y)


def test_the_solvers_match_scikit_learn():
    z, y = make_blobs(90)
    x = z - z.mean(0)
    targets = F.one_hot(y).float()

    ridge_weight = solve_ridge(x.T @ x, x.T @ targets, 2.0)
    expected_weight = linear_model.Ridge(2.0).fit(x, targets).coef_
    assert ridge_weight.T.numpy() == pytest.approx(expected_weight, abs=1e-5)

    weight, bias = next(fit_logistic_path(x, targets, x.T @ x, [2.0]))
    expected = linear_model.LogisticRegression(alpha=2, tol=1e-8).fit(x, y).predict_proba(x)
    assert (x @ weight + bias).softmax(1).numpy() == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("row_count", [8, 40], ids=["dual", "primal"])
def test_a_design_matrix_gives_the_ridge_solution_of_the_rescaled_blocks(row_count):
    x = torch.randn(row_count, 30) * torch.rand(30)
    x -= x.mean(0)
    targets = torch.randn(row_count, 2)
    features = BlockFeatures(x, targets, x.square().mean(0), [10, 5, 15])
    design = features.build_design_matrix([3, 0, 4])
    weight = design.expand_weight(solve_ridge(design.gram, design.moments, 0.5))

    scales = torch.zeros(30)
    scales[:10] = 0.6 * row_count**0.5 / x[:, :10].norm()
    scales[15:] = 0.8 * row_count**0.5 / x[:, 15:].norm()
    expected = linear_model.Ridge(0.5).fit(x * scales, targets).coef_ * scales.numpy()
    assert len(design.gram) == min(row_count, 25)
    assert weight.T.numpy() == pytest.approx(expected, abs=1e-3)


def test_probabilities_are_calibrated():
    test = make_blobs(4000)
    weight, bias = fit_linear_classifier(make_blobs(600), make_blobs(600), 3)
    confidence, predicted = F.linear(test.z, weight, bias).softmax(1).max(1)
    accuracy = (predicted == test.y).float().mean()
    assert abs(confidence.mean() - accuracy) < 0.04


def test_validation_drops_a_block_that_only_predicts_training_labels():
    train = make_blobs(300, 0.5)
    val = make_blobs(300, 0.5)
    train = Examples(torch.cat([F.one_hot(train.y), train.z], 1), train.y)
    val = Examples(torch.cat([F.one_hot(torch.randint(3, (300,))), val.z], 1), val.y)
    weight, bias = fit_linear_classifier(train, val, 3, [3, 6], [[(1, 0), (1, 1), (0, 1)]])
    predicted = F.linear(val.z, weight, bias).argmax(1)
    assert (predicted == val.y).float().mean() > 0.8


def test_constant_embeddings_give_the_majority_class():
    examples = Examples(torch.full((10, 4), 0.3), (torch.arange(10) > 2).long())
    weight, bias = fit_linear_classifier(examples, examples, 2)
    assert F.linear(examples.z, weight, bias).argmax(1).eq(1).all()


def test_a_gram_matrix_that_rounding_made_indefinite_is_solved():
    gram = torch.tensor([[1e4, -1e4 - 0.5], [-1e4 - 0.5, 1e4]])  # of a one-hot code's two columns
    weight = solve_ridge(gram, torch.tensor([[1e4], [-1e4]]), 0.002)
    torch.testing.assert_close(weight, torch.tensor([[0.5], [-0.5]]), atol=0.01, rtol=0)
