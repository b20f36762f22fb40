"""The report page of a saved model. It shows the stored scores, and needs no data."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from s3gcl_plugin.pipeline.ensemble.scores import (
    CHANCE_MESSAGE,
    METRIC_NAMES,
    MODEL_ROW,
    SETTING_NAMES,
    TRANSDUCTIVE,
    RareClass,
    Scores,
)
from s3gcl_plugin.pipeline.ensemble.specs import LEARNER_DISPLAY_NAMES
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.report.canvas import COLORS, GREY, create_subplots, format_label
from s3gcl_plugin.report.section import Page, Section, Table


def build_model_page(directory: Path) -> Page:
    """Return the page of the model that is saved in `directory`."""
    model = Model.load(directory)
    subtitle = _describe_model(model)
    column_sections = list(_build_column_sections(model))
    if model.scores is None:
        text = (
            "`s3gcl fit` stores them if it has enough labels. For a model from graphgym, give the "
            "directory of its run."
        )
        warning = Section("This model has no scores", text, is_warning=True)
        return Page(directory.name, subtitle, {}, [warning, *column_sections])

    scores = Scores.from_json(model.scores)
    sections = [*_build_score_sections(scores), *column_sections]
    return Page(directory.name, subtitle, _format_headline(scores), sections)


def _describe_model(model: Model) -> str:
    if model.target is None:
        return "A model that embeds nodes."
    output = f"one of {len(model.classes):,} classes" if model.classes else "a number"
    return f"A model that predicts {model.target.name or 'a label'!r}, as {output}."


def _format_headline(scores: Scores) -> dict[str, str]:
    headline = {}
    for setting, score in scores.rows[MODEL_ROW].items():
        headline[f"{METRIC_NAMES[scores.metric]}, {SETTING_NAMES[setting]}"] = f"{score.value:.1%}"
    for metric_name, text in scores.format_other_metrics().items():
        headline[f"{metric_name}, {SETTING_NAMES[TRANSDUCTIVE]}"] = text
    return headline


def _build_score_sections(scores: Scores) -> Iterator[Section]:
    if scores.is_chance:
        yield Section("No better than chance", CHANCE_MESSAGE, is_warning=True)

    text = (
        "Each node is scored by its out-of-fold prediction. Transductive nodes have their edges "
        "and the other folds' labels. Cold-start nodes have only their features, and the encoder "
        "was trained without them. Each line is a 95% prediction interval for the score on as many "
        "other nodes."
    )
    header, *rows = scores.format_table()
    header[0] = f"{METRIC_NAMES[scores.metric]}, %"
    table = Table(header, rows, "As a table")
    yield Section("Held-out scores", text, _plot_intervals(scores), [table])

    if any(scores.learner_shares.values()):
        text = "Each base learner's share of the meta-learner's weight. Those under 3% are omitted."
        yield Section("Base learners", text, _plot_learner_shares(scores.learner_shares))

    text = "The predictions for the transductive nodes. The colour is the fraction of the row."
    figure = _plot_confusion(scores.confusion_labels, np.array(scores.confusion))
    yield Section("Confusion matrix", text, figure)

    if scores.rare_classes:
        text = "Average precision measures how well a class's probability ranks its nodes first."
        header = ["Class", "Share of the labels", "Average precision", "Recall"]
        rows = [_format_rare_class(rare_class) for rare_class in scores.rare_classes]
        yield Section("Rare classes", text, tables=[Table(header, rows)])


def _format_rare_class(rare_class: RareClass) -> list[str]:
    metrics = rare_class.share, rare_class.average_precision, rare_class.recall
    return [rare_class.name, *(f"{metric:.1%}" for metric in metrics)]


def _build_column_sections(model: Model) -> Iterator[Section]:
    if model.encoding is None or not model.encoding.columns:
        return
    names_by_kind = defaultdict(list)
    for column in model.encoding.columns:
        names_by_kind[column.kind].append(column.name)
    rows = [[kind, ", ".join(names)] for kind, names in names_by_kind.items()]
    table = Table(["Read as", "Columns"], rows)
    yield Section("Columns", "The columns that a node table must have.", tables=[table])


def _plot_intervals(scores: Scores) -> Figure:
    settings = list(scores.rows[MODEL_ROW])
    row_count = len(scores.rows)
    figure, all_axes = create_subplots(len(settings), 0.9 + 0.38 * row_count, sharey=True)
    for axes, setting in zip(all_axes, settings, strict=True):
        axes.sharex(all_axes[0])
        for index, (name, row) in enumerate(scores.rows.items()):
            if setting not in row:
                continue
            score = row[setting]
            color = COLORS[0] if name.startswith(MODEL_ROW) else GREY
            axes.plot([score.low, score.high], [index, index], color=color)
            axes.plot(score.value, index, "o", color=color)
            axes.annotate(
                f"{score.value:.1%}",
                (score.value, index),
                xytext=(0, 5),
                textcoords="offset points",
                ha="center",
            )
        axes.set_yticks(range(row_count), scores.rows)
        title = f"{METRIC_NAMES[scores.metric]}, {SETTING_NAMES[setting]}"
        axes.set(title=title, ylim=(row_count - 0.5, -0.8))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _plot_learner_shares(learner_shares: dict[str, dict[str, float]]) -> Figure:
    max_bar_count = max(map(len, learner_shares.values()))
    figure, all_axes = create_subplots(len(learner_shares), 0.6 + 0.36 * max_bar_count)
    for axes, (setting, shares) in zip(all_axes, learner_shares.items(), strict=True):
        names = [LEARNER_DISPLAY_NAMES[name] for name in shares]
        bars = axes.barh(names, list(shares.values()), 0.66)
        axes.bar_label(bars, fmt="{:.0%}", padding=4)
        axes.set(title=SETTING_NAMES[setting], xticks=[])
        axes.set(xlim=(0, 1.1), ylim=(max_bar_count - 0.5, -0.5))
        axes.grid(False)
    return figure


def _plot_confusion(names: list[str], counts: np.ndarray) -> Figure:
    figure, (axes,) = create_subplots(1, 1.8 + 0.34 * len(names))
    fractions = counts / counts.sum(1, keepdims=True).clip(1)
    axes.pcolormesh(fractions, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    for row, column in np.argwhere(counts):
        color = "white" if fractions[row, column] > 0.5 else "black"
        text = f"{counts[row, column]:,}"
        axes.text(column + 0.5, row + 0.5, text, color=color, ha="center", va="center")
    cell_centers = np.arange(len(names)) + 0.5
    axes.set_xticks(cell_centers, map(format_label, names), rotation=35, ha="right")
    axes.set_yticks(cell_centers, map(format_label, names))
    axes.set(xlabel="Predicted", ylabel="True", ylim=(len(names), 0))
    axes.grid(False)
    return figure
