"""Held-out scores with their intervals, as `fit` prints them and a saved model stores them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from s3gcl_plugin.evaluation.metrics import compute_average_precision
from s3gcl_plugin.evaluation.targets import Target
from s3gcl_plugin.pipeline.ensemble.specs import LEARNER_DISPLAY_NAMES

TRANSDUCTIVE = "transductive"
"""The setting of nodes in the training graph, with their edges and the other nodes' labels."""
COLD_START = "cold_start"
"""The setting of nodes with features only, which the encoder was not trained on."""
SETTING_NAMES = {TRANSDUCTIVE: "transductive nodes", COLD_START: "cold-start nodes"}
"""The display name of each evaluation setting."""
METRIC_NAMES = {"accuracy": "accuracy", "auc": "ROC AUC", "r2": "R²", "mae": "mean absolute error"}
"""The display name of each metric."""
ROW_NAMES = {
    "model": "this model",
    "model_test": "this model, on the test mask",
    "label_propagation": "label propagation",
    "neighbor_mean_trees": "trees on neighbour means",
    "features_only": "columns alone",
    "majority_class": "majority class",
    "mean": "mean",
}
"""The name of each row in :attr:`Scores.rows`, by its identifier in a saved model."""
MODEL_ROW = ROW_NAMES["model"]
"""The name of the row of the model's own scores."""
CHANCE_MESSAGE = "The model is not significantly better than a constant prediction."
"""What the printed scores and the report say if :attr:`Scores.is_chance`."""

_ROW_IDENTIFIERS = {name: identifier for identifier, name in ROW_NAMES.items()}
_JACKKNIFE_GROUPS = 30
# Student's t for 95%, times √2 for the sampling error of both this sample and a future one.
_INTERVAL_FACTOR = 2.05 * 2**0.5
_MAX_RARE_SHARE = 0.1
_MAX_RARE_CLASSES = 5


class Score(NamedTuple):
    """A metric's `value` on `node_count` nodes.

    `low` and `high` bound a 95% prediction interval for its value on as many other nodes.
    """

    value: float
    low: float
    high: float
    node_count: int

    @classmethod
    def measure(cls, target: Target, y: Tensor, outputs: Tensor) -> Score:
        """Score `outputs` against `y`, with an interval from a delete-a-group jackknife."""
        node_count = len(y)
        value = target.compute_metrics(y, outputs)[target.metric]
        group = torch.arange(node_count) % _JACKKNIFE_GROUPS
        replicates = []
        for deleted_group in range(min(_JACKKNIFE_GROUPS, node_count)):
            mask = group != deleted_group
            replicates.append(target.compute_metrics(y[mask], outputs[mask])[target.metric])

        margin = _INTERVAL_FACTOR * float(np.std(replicates)) * (len(replicates) - 1) ** 0.5
        margin = max(margin, 3 / node_count)  # the rule of three, for a sample without errors
        lower_bound = 0 if target.classes else min(value, -1)
        return cls(value, max(value - margin, lower_bound), min(value + margin, 1), node_count)

    def __str__(self) -> str:
        return f"{100 * self.value:z.1f} ({100 * self.low:z.1f} to {100 * self.high:z.1f})"


class RareClass(NamedTuple):
    """The transductive metrics of class `name`, whose fraction of the labels is `share`."""

    name: str
    share: float
    average_precision: float
    recall: float


@dataclass(frozen=True)
class Scores:
    """The held-out scores of a fit. `str` gives the summary that `s3gcl fit` prints.

    Attributes:
        metric: The metric of `rows`: `accuracy`, `auc` or `r2`.
        rows: For `this model` and each baseline, the score in the settings `transductive` and,
            where it applies, `cold_start`.
        other_metrics: The model's other metrics on transductive nodes.
        rare_classes: The metrics of the rarest classes.
        learner_shares: For each setting, each base learner's share of the importance.
        confusion_labels: The labels of the rows and columns of `confusion`.
        confusion: The confusion matrix of the transductive nodes, with a row per true label.
        is_chance: Whether the model's transductive interval includes a constant prediction's score.
    """

    metric: str
    rows: dict[str, dict[str, Score]]
    other_metrics: dict[str, float] = field(default_factory=dict)
    rare_classes: list[RareClass] = field(default_factory=list)
    learner_shares: dict[str, dict[str, float]] = field(default_factory=dict)
    confusion_labels: list[str] = field(default_factory=list)
    confusion: list[list[int]] = field(default_factory=list)
    is_chance: bool = False

    def to_json(self) -> dict[str, Any]:
        """Return the manifest's entry `scores`."""
        rows = {
            _ROW_IDENTIFIERS[name]: {setting: score._asdict() for setting, score in row.items()}
            for name, row in self.rows.items()
        }
        return {
            "metric": self.metric,
            "rows": rows,
            "other_metrics": self.other_metrics,
            "rare_classes": [rare_class._asdict() for rare_class in self.rare_classes],
            "learner_shares": self.learner_shares,
            "confusion_labels": self.confusion_labels,
            "confusion": self.confusion,
            "is_chance": self.is_chance,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Scores:
        """Return the scores that :meth:`to_json` turned into `saved`."""
        rows = {
            ROW_NAMES[identifier]: {setting: Score(**score) for setting, score in row.items()}
            for identifier, row in saved["rows"].items()
        }
        return cls(
            metric=saved["metric"],
            rows=rows,
            other_metrics=saved["other_metrics"],
            rare_classes=[RareClass(**entry) for entry in saved["rare_classes"]],
            learner_shares=saved["learner_shares"],
            confusion_labels=saved["confusion_labels"],
            confusion=saved["confusion"],
            is_chance=saved["is_chance"],
        )

    def format_other_metrics(self) -> dict[str, str]:
        """Return :attr:`other_metrics` as text, by their display names."""
        return {
            METRIC_NAMES[metric]: f"{value:.4g}" if metric == "mae" else f"{value:.1%}"
            for metric, value in self.other_metrics.items()
        }

    def format_table(self) -> list[list[str]]:
        """Return the cells of a table of :attr:`rows`, of which the first row is the header."""
        model_scores = self.rows[MODEL_ROW]
        table = [["", *(SETTING_NAMES[setting] for setting in model_scores)]]
        for name, row in self.rows.items():
            table.append([name, *(str(row.get(setting, "")) for setting in model_scores)])
        node_counts = [f"{score.node_count:,}" for score in model_scores.values()]
        table.append(["nodes scored", *node_counts])
        return table

    def __str__(self) -> str:
        lines = [f"Held-out {METRIC_NAMES[self.metric]} in percent, with 95% intervals:"]
        for name, *cells in self.format_table():
            aligned_cells = "".join(f"{cell:>26}" for cell in cells)
            lines.append(f"  {name:<28}{aligned_cells}".rstrip())

        model_node_count = self.rows[MODEL_ROW][TRANSDUCTIVE].node_count
        for name, row in self.rows.items():
            node_count = row[TRANSDUCTIVE].node_count
            if node_count != model_node_count:
                lines.append(f"The score of {name!r} is computed on {node_count:,} nodes.")
        if self.is_chance:
            lines.append(CHANCE_MESSAGE)
        for name, text in self.format_other_metrics().items():
            lines.append(f"On {SETTING_NAMES[TRANSDUCTIVE]} the {name} is {text}.")
        for rare_class in self.rare_classes:
            lines.append(
                f"The rare class {rare_class.name!r} has {rare_class.share:.1%} of the labels: "
                f"average precision {rare_class.average_precision:.1%}, "
                f"recall {rare_class.recall:.1%}."
            )
        for setting, shares in self.learner_shares.items():
            entries = [f"{LEARNER_DISPLAY_NAMES[name]} {shares[name]:.0%}" for name in shares]
            listing = ", ".join(entries) or "none"
            lines.append(f"Base learners for {SETTING_NAMES[setting]}: {listing}.")
        return "\n".join(lines)


def score_rare_classes(
    target: Target, y: Tensor, outputs: Tensor, all_labels: Tensor
) -> list[RareClass]:
    """Score `outputs` against `y`, for the rarest classes that occur in `y`.

    A rare class's share of `all_labels` is under 10%, and under half the uniform one.
    """
    if target.classes is None:
        return []
    shares = all_labels.bincount(minlength=target.width) / len(all_labels)
    max_share = min(_MAX_RARE_SHARE, 0.5 / target.width)
    rarest_first = shares.argsort(stable=True).tolist()
    rare_indices = [index for index in rarest_first if shares[index] < max_share and index in y]

    log_probabilities = outputs.log_softmax(1)
    rare_classes = []
    for index in rare_indices[:_MAX_RARE_CLASSES]:
        class_mask = y == index
        class_scores = log_probabilities[:, index].contiguous()
        is_correct = outputs[class_mask].argmax(1) == index
        rare_class = RareClass(
            name=str(target.classes[index]),
            share=float(shares[index]),
            average_precision=compute_average_precision(class_mask, class_scores),
            recall=float(is_correct.double().mean()),
        )
        rare_classes.append(rare_class)
    return rare_classes
