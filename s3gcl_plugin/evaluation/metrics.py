"""Classification and regression metrics of tensors.

scikit-learn is imported inside the functions, so that serving a model does not load it.
"""

import numpy as np
import torch
from torch import Tensor


def compute_classification_metrics(
    true: Tensor, scores: Tensor, threshold: float = 0.5
) -> dict[str, float]:
    """Score predictions against the true classes.

    These metrics are written in torch, because scikit-learn's take over ten times as long.
    `s3gcl fit` computes them hundreds of times for its intervals, so it would be over a tenth
    slower, and GraphGym computes them for every split at every evaluated epoch.

    Args:
        true: The classes [N].
        scores: Logits or log-probabilities [N, C], or the probability [N] of class 1.
        threshold: With two classes, the probability above which class 1 is predicted.

    Returns:
        `accuracy` and the macro-averaged `f1`. With two classes, `f1`, `precision` and `recall`
        are those of class 1, and the ROC `auc` is added.
    """
    if scores.dim() == 2 and scores.size(1) > 2:
        return _compute_multiclass_metrics(true, scores.argmax(1))
    if scores.dim() == 2:
        margin = scores[:, 1] - scores[:, 0]  # ranks without the ties of a saturated probability
        return _compute_binary_metrics(true == 1, margin.sigmoid() > threshold, margin)
    return _compute_binary_metrics(true == 1, scores > threshold, scores)


def compute_regression_metrics(true: Tensor, predicted: Tensor) -> dict[str, float]:
    """Return `r2` and the mean absolute error `mae` of values [N]. A constant `true` has R² 0."""
    from sklearn.metrics import mean_absolute_error, r2_score

    true_values = true.numpy(force=True)
    predicted_values = predicted.numpy(force=True)
    r2 = r2_score(true_values, predicted_values) if true_values.var() > 0 else 0.0
    mae = mean_absolute_error(true_values, predicted_values)
    return {"r2": float(r2), "mae": float(mae)}


def compute_average_precision(is_positive: Tensor, scores: Tensor) -> float:
    """Return the average precision of ranking the mask `is_positive` [N] by `scores` [N]."""
    from sklearn.metrics import average_precision_score

    finite_scores = scores.cpu().double().nan_to_num()  # a log-probability may be -inf
    true = is_positive.numpy(force=True)
    return float(average_precision_score(true, finite_scores.numpy(force=True)))


def compute_confusion_matrix(true: Tensor, predicted: Tensor, num_classes: int) -> np.ndarray:
    """Return the counts [num_classes, num_classes], with a row for each true class."""
    from sklearn.metrics import confusion_matrix

    labels = np.arange(num_classes)
    return confusion_matrix(true.numpy(force=True), predicted.numpy(force=True), labels=labels)


def _compute_multiclass_metrics(true: Tensor, predicted: Tensor) -> dict[str, float]:
    is_correct = true == predicted
    f1_denominators = torch.cat([true, predicted]).bincount()
    true_positives = true[is_correct].bincount(minlength=len(f1_denominators))
    class_f1 = 2 * true_positives / f1_denominators
    return {
        "accuracy": float(is_correct.double().mean()),
        "f1": float(class_f1[f1_denominators > 0].mean()),
    }


def _compute_binary_metrics(true: Tensor, predicted: Tensor, scores: Tensor) -> dict[str, float]:
    true_positives = int((true & predicted).sum())
    actual_positives = int(true.sum())
    predicted_positives = int(predicted.sum())
    return {
        "accuracy": float((true == predicted).double().mean()),
        "precision": true_positives / max(predicted_positives, 1),
        "recall": true_positives / max(actual_positives, 1),
        "f1": 2 * true_positives / max(actual_positives + predicted_positives, 1),
        "auc": _compute_roc_auc(true, scores),
    }


def _compute_roc_auc(is_positive: Tensor, scores: Tensor) -> float:
    """Return the fraction of (positive, negative) pairs in the right order. A tie counts half."""
    positive_scores = scores[is_positive]
    negative_scores = scores[~is_positive].sort().values
    pair_count = len(positive_scores) * len(negative_scores)
    if pair_count == 0:
        return 0.5
    lower_count = torch.searchsorted(negative_scores, positive_scores).sum()
    lower_or_equal_count = torch.searchsorted(negative_scores, positive_scores, right=True).sum()
    return float(lower_count + lower_or_equal_count) / 2 / pair_count
