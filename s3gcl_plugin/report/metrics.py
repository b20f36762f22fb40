"""The display names, formats and ranking directions of metrics."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_PERCENTAGE_LABELS = {
    "accuracy": "Accuracy",
    "auc": "ROC AUC",
    "ap": "Average precision",
    "recall_at_20": "Recall at 20",
    "f1": "F1",
    "precision": "Precision",
    "recall": "Recall",
    "nmi": "NMI",
    "ari": "ARI",
}
_ERROR_LABELS = {"mae": "MAE", "mse": "MSE", "rmse": "RMSE"}
_LABELS = _PERCENTAGE_LABELS | _ERROR_LABELS | {"loss": "Loss"}


@dataclass(frozen=True)
class Metric:
    """One of the metrics in `stats.json`.

    Attributes:
        key: Its key in that file.
        sign: 1 if a higher value is better, and -1 if a lower one is.
    """

    key: str
    sign: int = 1

    @property
    def label(self) -> str:
        """The display name."""
        return _LABELS.get(self.key, self.key)

    @property
    def is_percentage(self) -> bool:
        """Whether the values are fractions that are displayed as percentages."""
        return self.key in _PERCENTAGE_LABELS

    def format_values(self, values: np.ndarray) -> str:
        """Format the mean of `values`, with their standard deviation if there are several."""
        format_spec = ".4g"
        unit = ""
        if self.is_percentage:
            values = 100 * values
            format_spec = ".2f"
            unit = "%"
        text = format(values.mean(), format_spec)
        if len(values) > 1:
            text += f" ± {values.std():{format_spec}}"
        return text + unit


ACCURACY = Metric("accuracy")
LOSS = Metric("loss", sign=-1)


def find_metrics(row: Mapping[str, Any]) -> list[Metric]:
    """Return the standard metrics in a row of `stats.json`, or the loss if it has none."""
    metrics = [Metric(key) for key in _PERCENTAGE_LABELS if key in row]
    metrics += [Metric(key, sign=-1) for key in _ERROR_LABELS if key in row]
    return metrics or [LOSS]
