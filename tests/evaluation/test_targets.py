import numpy as np
import pytest
import torch
from sklearn import metrics

from s3gcl_plugin.evaluation.targets import ClassificationTarget, RegressionTarget
from s3gcl_plugin.pipeline.ensemble.scores import Score
from s3gcl_plugin.pipeline.serving.targets import deserialize_target, serialize_target


def test_the_confusion_matrix_merges_the_least_frequent_classes():
    y = torch.cat([torch.arange(22), torch.arange(2, 22)])
    target = ClassificationTarget(tuple(range(22)))
    names, counts = target.compute_confusion(y, target.encode(torch.full_like(y, 2)))
    assert names == [*map(str, range(2, 22)), "others"]
    expected = np.zeros((21, 21))
    expected[:, 0] = 2
    np.testing.assert_array_equal(counts, expected)


def test_regression_metrics_are_in_the_unit_of_the_labels():
    y = 1e9 + 3 * torch.randn(50, dtype=torch.float64)
    target = RegressionTarget.fit(y, "price")
    torch.testing.assert_close(target.decode(target.encode(y))[:, 0], y, atol=1e-5, rtol=0)
    assert deserialize_target(serialize_target(target)) == target

    outputs = target.encode(y) + torch.randn(50, 1)
    predicted = target.decode(outputs)
    expected = {
        "r2": metrics.r2_score(y, predicted),
        "mae": metrics.mean_absolute_error(y, predicted),
    }
    assert target.compute_metrics(y, outputs) == pytest.approx(expected)


@pytest.mark.parametrize("target", [ClassificationTarget(("a", "b", "c")), RegressionTarget(0, 1)])
def test_the_gradient_and_the_hessian_match_autograd(target):
    outputs = torch.randn(1, target.width)
    encoded = target.encode(torch.tensor([1]))
    mean = target.apply_inverse_link(outputs)
    torch.testing.assert_close(target.apply_inverse_link(target.apply_link(mean)), mean)

    compute_gradient = torch.func.grad(target.compute_loss)
    torch.testing.assert_close(compute_gradient(outputs, encoded), mean - encoded)

    hessian = torch.func.jacrev(compute_gradient)(outputs, encoded)
    diagonal, rank_one = target.compute_hessian(mean)
    torch.testing.assert_close(hessian[0, :, 0], diagonal[0].diag() - rank_one.T @ rank_one)


def test_folds_are_stratified_by_class():
    y = torch.tensor([0] * 50 + [1] * 5 + [-1] * 7)[torch.randperm(62)]
    folds = ClassificationTarget((0, 1)).assign_folds(y, 5)
    assert folds[y == 0].bincount().tolist() == [10] * 5
    assert folds[y == 1].bincount().tolist() == [1] * 5


def test_the_prediction_interval_of_a_score_has_95_percent_coverage():
    target = ClassificationTarget((0, 1, 2))

    def sample_labels_and_outputs():
        y = torch.randint(3, (150,))
        return y, 1.5 * target.encode(y) + torch.randn(150, 3)

    is_covered = []
    for _ in range(200):
        score = Score.measure(target, *sample_labels_and_outputs())
        accuracy = target.compute_metrics(*sample_labels_and_outputs())["accuracy"]
        is_covered.append(score.low <= accuracy <= score.high)
    assert 0.9 < np.mean(is_covered) < 0.99
