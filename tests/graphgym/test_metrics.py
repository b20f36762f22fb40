"""The loss and the metrics of a run, against GraphGym's and scikit-learn's."""

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch_geometric.graphgym.loss import compute_loss

from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.metrics import compute_task_metrics
from s3gcl_plugin.graphgym.run.module import compute_configured_loss


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize(
    ("task_type", "output_count", "label_count"),
    [
        ("classification", 1, 1),
        ("classification", 4, 1),
        ("classification", 3, 3),
        ("regression", 2, 2),
    ],
)
def test_the_stock_losses_match_graphgym(
    stock_config, reduction, task_type, output_count, label_count
):
    load_config(stock_config, {"dataset.task_type": task_type, "model.size_average": reduction})
    pred = torch.randn(9, output_count)
    true = torch.randint(2, (9, label_count))
    torch.testing.assert_close(compute_configured_loss(pred, true), compute_loss(pred, true))


def test_the_loss_and_the_metrics_ignore_missing_labels(stock_config):
    load_config(stock_config, {"dataset.task_type": "classification_multilabel"})
    pred = torch.randn(60, 3)
    true = torch.randint(2, (60, 3)).float()
    true[torch.rand(60, 3) < 0.3] = torch.nan
    is_labelled = ~true.isnan()
    loss, scores = compute_configured_loss(pred, true)
    torch.testing.assert_close(loss, compute_loss(pred[is_labelled], true[is_labelled])[0])

    columns = []
    for labels, logits, mask in zip(true.T, pred.T, is_labelled.T, strict=True):
        columns.append((labels[mask].numpy(), logits[mask].numpy()))
    expected = {
        "accuracy": np.mean([metrics.accuracy_score(y, logits > 0) for y, logits in columns]),
        "auc": np.mean([metrics.roc_auc_score(*column) for column in columns]),
        "ap": np.mean([metrics.average_precision_score(*column) for column in columns]),
    }
    for predictions in (scores, pred):
        actual = compute_task_metrics(true, predictions, "classification_multilabel")
        assert actual == pytest.approx(expected)
