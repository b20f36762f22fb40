import pytest
import torch
from sklearn import metrics

from s3gcl_plugin.evaluation.metrics import (
    compute_average_precision,
    compute_classification_metrics,
    compute_regression_metrics,
)


def test_multiclass_metrics_match_scikit_learn():
    true = torch.randint(5, (200,))
    logits = torch.randn(200, 5)
    predicted = logits.argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(true, predicted),
        "f1": metrics.f1_score(true, predicted, average="macro"),
    }
    assert compute_classification_metrics(true, logits) == pytest.approx(expected)


def test_binary_metrics_match_scikit_learn_with_tied_scores():
    true = torch.randint(2, (200,))
    logits = torch.randn(200, 2).round()
    predicted = logits.argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(true, predicted),
        "precision": metrics.precision_score(true, predicted),
        "recall": metrics.recall_score(true, predicted),
        "f1": metrics.f1_score(true, predicted),
        "auc": metrics.roc_auc_score(true, logits[:, 1] - logits[:, 0]),
    }
    assert compute_classification_metrics(true, logits) == pytest.approx(expected)


def test_average_precision_is_the_mean_precision_at_each_positive():
    is_positive = torch.tensor([True, False, True, False])
    scores = torch.tensor([0.9, 0.5, 0.5, 0.1])
    assert compute_average_precision(is_positive, scores) == pytest.approx((1 + 2 / 3) / 2)


def test_r2_of_constant_labels_is_zero():
    assert compute_regression_metrics(torch.ones(4), torch.ones(4)) == {"r2": 0.0, "mae": 0.0}
