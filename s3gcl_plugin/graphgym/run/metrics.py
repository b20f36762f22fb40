"""The metrics of an epoch, and the selection metric that determines the best epoch."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.logger import infer_task

from s3gcl_plugin.errors import build_unknown_name_error
from s3gcl_plugin.evaluation.metrics import (
    compute_average_precision,
    compute_classification_metrics,
)
from s3gcl_plugin.graphgym.components.link_probe import RECALL_METRIC
from s3gcl_plugin.graphgym.components.self_supervised import CLUSTERING_METRICS

_MINIMIZED_METRICS = ("mae", "mse", "rmse", "loss")
_AUTO_SELECTION_ORDER = ("auc", "accuracy", "mae")
_TASK_METRICS = {
    "regression": ("mae", "mse", "rmse"),
    "classification_binary": ("accuracy", "precision", "recall", "f1", "auc"),
    "classification_multi": ("accuracy", "f1"),
    "classification_multilabel": ("accuracy", "auc", "ap"),
}


def get_selection_metric(
    settings: Mapping[str, Any], metric_names: Collection[str]
) -> tuple[str, int]:
    """Return the metric that selects the best epoch, and 1 if it is maximized or -1 if minimized.

    Args:
        settings: A config, with the keys `metric_best` and `metric_agg`.
        metric_names: The keys of a validation row.
    """
    metric = settings["metric_best"]
    if metric == "auto":
        candidates = (name for name in _AUTO_SELECTION_ORDER if name in metric_names)
        metric = next(candidates, "loss")
        is_minimized = metric in _MINIMIZED_METRICS
    elif metric_names and metric not in metric_names:
        raise build_unknown_name_error("metric_best", metric, metric_names)
    else:
        is_minimized = metric in _MINIMIZED_METRICS or settings["metric_agg"] == "argmin"
    sign = -1 if is_minimized else 1
    return metric, sign


def check_metric_best() -> None:
    """Raise :class:`InputError` if the standard training loop will not log `metric_best`."""
    if cfg.train.mode != "standard":  # a custom loop may log any metric
        return
    metric_names = ["loss", *_TASK_METRICS[infer_task()], *cfg.custom_metrics]
    if cfg.dataset.task == "link_pred":
        metric_names.append(RECALL_METRIC)
    if cfg.metric_best in CLUSTERING_METRICS and cfg.clustering.enabled:
        metric_names.extend(CLUSTERING_METRICS)
    get_selection_metric(cfg, metric_names)


def compute_task_metrics(true: Tensor, scores: Tensor, task_type: str) -> dict[str, float]:
    """Return the default metrics of the classification `task_type`. NaN labels are ignored."""
    if task_type == "classification_multilabel":
        row_count = len(true)
        return _compute_multilabel_metrics(
            true.reshape(row_count, -1), scores.reshape(row_count, -1)
        )
    if true.dim() > 1:
        true = true.squeeze(1)
    if scores.dim() > 1:
        scores = scores.squeeze(1)
    if true.shape == scores.shape:  # one probability for each label
        is_labelled = ~true.isnan()
        true = true[is_labelled]
        scores = scores[is_labelled]
    return compute_classification_metrics(true, scores, cfg.model.thresh)


def _compute_multilabel_metrics(true: Tensor, scores: Tensor) -> dict[str, float]:
    """Average each metric over the label columns that contain both classes, as OGB does."""
    if scores.min() < 0 or scores.max() > 1:  # a plugin's loss may return logits
        scores = scores.double().sigmoid()
    metric_names = _TASK_METRICS["classification_multilabel"]
    rows = []
    for label_column, score_column in zip(true.T, scores.T, strict=True):
        is_labelled = ~label_column.isnan()
        labels = label_column[is_labelled]
        label_scores = score_column[is_labelled]
        if len(labels.unique()) == 2:
            metrics = compute_classification_metrics(labels, label_scores, cfg.model.thresh)
            metrics["ap"] = compute_average_precision(labels == 1, label_scores)
            rows.append([metrics[name] for name in metric_names])
    if not rows:
        return dict.fromkeys(metric_names, torch.nan)
    means = torch.tensor(rows).mean(0).tolist()
    return dict(zip(metric_names, means, strict=True))
