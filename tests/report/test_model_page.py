"""The report page of a saved model."""

import base64
import re

import numpy as np
import pytest

from s3gcl_plugin import S3GCLRegressor
from s3gcl_plugin.pipeline.ensemble.scores import CHANCE_MESSAGE
from s3gcl_plugin.report.page import write_report
from tests.synthetic_tables import make_community_tables, make_fast_estimator

Y = np.where(np.arange(200) % 20 == 0, 0, 1 + np.arange(200) % 2)  # class 0 is rare
NODES, EDGES = make_community_tables(Y)


def render_report(estimator, directory):
    """Return the HTML of the estimator's report, and the SVG of all its figures."""
    estimator.save(directory / "model")
    write_report(directory / "model", directory / "report.html")
    html = (directory / "report.html").read_text()
    encoded_figures = re.findall(r'base64,([^"]*)', html)
    svg = "".join(base64.b64decode(figure).decode() for figure in encoded_figures)
    return html, svg


def test_page_shows_the_scores_and_escapes_class_names(markup_class_names, tmp_path):
    labels = np.array(markup_class_names)[Y]
    estimator = make_fast_estimator(compare=True).fit(NODES, labels, edges=EDGES)
    html, svg = render_report(estimator, tmp_path)
    for row in estimator.scores_.rows.values():
        assert str(row["transductive"]) in html
    for title in "Base learners", "Confusion matrix", "Rare classes":
        assert title in html
    assert f">{np.max(estimator.scores_.confusion)}<" in svg
    assert "&lt;img src=x" in html
    assert "<img src=x" not in html + svg


@pytest.mark.parametrize(
    ("y", "expected"), [(NODES["a"] + Y, "mean absolute"), (None, "no scores")]
)
def test_regression_and_unlabelled_models_have_a_page(y, expected, tmp_path):
    estimator = make_fast_estimator(S3GCLRegressor).fit(NODES, y, edges=EDGES)
    html, _ = render_report(estimator, tmp_path)
    assert expected in html


@pytest.mark.parametrize("is_chance", [False, True])
def test_page_says_if_the_model_is_no_better_than_a_constant(is_chance, tmp_path):
    labels = np.random.default_rng(0).permutation(Y) if is_chance else Y
    estimator = make_fast_estimator().fit(NODES, labels, edges=EDGES)
    html, _ = render_report(estimator, tmp_path)
    assert (CHANCE_MESSAGE in str(estimator.scores_)) == is_chance
    assert (CHANCE_MESSAGE in html) == is_chance
