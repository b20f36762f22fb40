import html
import json
import random
import re
import shutil
from base64 import b64decode
from pathlib import Path
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from sklearn.neighbors import NearestNeighbors
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.cli.s3gcl import main
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.search import run_grid
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.report import graph_sections
from s3gcl_plugin.report.grid import read_grid
from s3gcl_plugin.report.page import write_report

FIXTURES = Path(__file__).parents[1] / "fixtures"
VERSION_1_RESULTS = FIXTURES / "results_v1" / "csbm"
TSNE_TITLE = "t-SNE of the embeddings"
S3GCL_TITLES = ["Learned filters", TSNE_TITLE, "Similarity"]


@pytest.fixture
def render_report(tmp_path):
    """Write the report of a results directory, and return its HTML."""

    def render_report(results, data_directory=None):
        write_report(results, tmp_path / "report.html", data_directory)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return render_report


def parse_figures(page):
    """Return the strings in each SVG figure of `page`, by the title of its section."""
    images = re.findall(r'<img alt="(.*?)" src="data:image/svg\+xml;base64,(.*?)"', page)
    figures = {}
    for title, payload in images:
        svg = ElementTree.fromstring(b64decode(payload))
        figures[html.unescape(title)] = [element.text for element in svg.iterfind(".//{*}text")]
    return figures


def read_best_metrics(results, split):
    return json.loads((results / "agg" / split / "best.json").read_text())


def replace_in_config(results, old, new):
    path = results / "config.yaml"
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_experiment_page_has_every_figure_and_escapes_markup(
    render_report, markup_results, markup_class_names
):
    page = render_report(markup_results)

    figures = parse_figures(page)
    assert list(figures) == ["Training", "GSR's changes", "Baselines", *S3GCL_TITLES]
    assert not re.search("<script|<u>|<img src=x", page)
    assert "<h1>&lt;script&gt;run</h1>" in page
    printable_classes = {name.replace("\x07", " ") for name in markup_class_names}
    assert printable_classes <= set(figures[TSNE_TITLE])

    mean, deviation = re.search(r"<dd>(.*?) ± (.*?)%</dd>", page).groups()
    expected = read_best_metrics(markup_results, "test")
    assert float(mean) == pytest.approx(100 * expected["accuracy"], abs=0.011)
    assert float(deviation) == pytest.approx(100 * expected["accuracy_std"], abs=0.011)
    summary = json.loads((markup_results / "0" / "summary.json").read_text())
    assert str(summary["edges_added"]) in figures["GSR's changes"]


def test_moved_data_gives_a_warning_unless_data_dir_is_passed(
    render_report, markup_results, tmp_path
):
    results = shutil.copytree(markup_results, tmp_path / "results")
    config_text = (results / "config.yaml").read_text()
    data_directory = re.search(r"^  dir: (.*)", config_text, re.MULTILINE)[1]
    replace_in_config(results, data_directory, str(tmp_path / "missing"))

    page = render_report(results / "1")
    assert "The data could not be loaded" in page
    assert list(parse_figures(page)) == ["Training", "GSR's changes", "Learned filters"]

    page = render_report(results / "1", data_directory)
    assert "Similarity" in parse_figures(page)


def test_missing_benchmark_is_not_downloaded(render_report, create_results, monkeypatch):
    results = create_results()
    replace_in_config(results, "format: CSBM", "format: Benchmark")
    load_source = Mock()
    monkeypatch.setattr("s3gcl_plugin.graphgym.run.replay.load_source", load_source)
    assert "The data could not be loaded" in render_report(results)
    load_source.assert_not_called()


def test_changed_feature_count_omits_the_model_figures(render_report, create_results):
    results = create_results()
    replace_in_config(results, "num_features: 12", "num_features: 9")
    (results / "data.json").unlink()  # results of earlier releases have no fingerprint
    page = render_report(results)
    assert "The data has changed" in page
    assert "Similarity" not in parse_figures(page)


@pytest.mark.parametrize(
    ("overrides", "expected_titles"),
    [
        ({"model.type": "gnn", "optim.optimizer": "adam"}, []),
        ({"probe.cold_start": True}, S3GCL_TITLES),
        ({"csbm.degree": 0}, S3GCL_TITLES),
    ],
)
def test_page_has_only_the_applicable_figures(
    render_report, create_results, overrides, expected_titles
):
    page = render_report(create_results(overrides))
    assert list(parse_figures(page)) == ["Training", "Baselines", *expected_titles]


@pytest.mark.parametrize(("table_format", "cold_start"), [("csv", True), ("parquet", False)])
def test_tsne_of_an_embedding_table_aligns_rows_with_labels(
    render_report, create_results, monkeypatch, table_format, cold_start
):
    overrides = {
        "model.type": "raw",
        "csbm.mu": 500.0,
        "output.embeddings": True,
        "output.format": table_format,
        "probe.cold_start": cold_start,
    }
    plot_nodes = Mock(wraps=graph_sections.plot_nodes)
    monkeypatch.setattr(graph_sections, "plot_nodes", plot_nodes)

    page = render_report(create_results(overrides))

    assert TSNE_TITLE in parse_figures(page)
    points, labels, _ = plot_nodes.call_args.args
    _, neighbor_index = NearestNeighbors(n_neighbors=1).fit(points).kneighbors()
    assert (labels[neighbor_index[:, 0]] == labels).mean() > 0.9


def test_version_1_results_render_and_preserve_global_state(render_report):
    def get_global_state():
        numpy_state = np.random.get_state()[1].tolist()
        return cfg.dump(), random.getstate(), numpy_state, torch.get_rng_state().tolist()

    load_config("gsr_default", {"seed": 11})
    expected_state = get_global_state()
    page = render_report(VERSION_1_RESULTS)
    assert get_global_state() == expected_state
    assert list(parse_figures(page)) == ["Training", "Baselines", *S3GCL_TITLES]


def test_three_unlabelled_nodes_render_without_baselines(render_report, create_results, tmp_path):
    features = np.random.default_rng(0).random((3, 1), np.float32)
    np.savez(tmp_path / "graph.npz", x=features, edge_index=np.array([[0, 1, 2], [1, 2, 0]]))
    overrides = {"dataset.format": "Files", "dataset.dir": tmp_path, "dataset.name": "graph.npz"}
    page = render_report(create_results(overrides))
    assert list(parse_figures(page)) == ["Training", *S3GCL_TITLES]


@pytest.mark.usefixtures("in_process_worker")
def test_grid_is_ranked_on_validation_and_lists_failed_points(
    render_report, create_results, tmp_path
):
    grid_path = tmp_path / "small.txt"
    grid_path.write_text(
        "s3gcl.k k [10, 2]\ncsbm.homophily h [0.5, 1.0]\n\ndataset.format f ['Files']\n"
    )
    config_path = create_results() / "config.yaml"
    grid_results = run_grid(config_path, grid_path, {"out_dir": str(tmp_path)}, jobs=1)
    directory = tmp_path / "config_grid_small"
    scores = {path.name: read_best_metrics(path, "val")["auc"] for path in directory.glob("*-k=*/")}

    grid = read_grid(directory)
    best_names = [best.directory.name for best in grid_results.best]
    assert [ranking.points[0].name for ranking in grid.rankings] == best_names
    for ranking, homophily in zip(grid.rankings, [0.5, 1.0], strict=True):
        assert str(ranking.dataset) == f"CSBM, csbm.homophily {homophily}"
        best, second = ranking.points
        assert scores[best.name] >= scores[second.name]
    assert grid.find_varied_keys(grid.points) == ["csbm.homophily", "s3gcl.k"]
    scores_by_k = grid.group_scores("s3gcl.k", grid.rankings[0].metric)
    assert list(scores_by_k) == ["2", "10"]
    expected_scores = [score for name, score in scores.items() if "-k=2-" in name]
    assert sorted(scores_by_k["2"]) == sorted(expected_scores)
    ((failed_name, failure),) = grid_results.failures.items()
    assert grid.unfinished == {failed_name: failure.message}

    page = render_report(directory)
    assert {"csbm.homophily", "s3gcl.k"} <= set(parse_figures(page)["Each option's effect"])
    assert {"csbm.homophily", "10"} <= set(parse_figures(page)["Methods as the data changes"])
    assert "1 of the points failed" in page

    (directory / "agg" / "points.json").write_text('{"poi')
    with pytest.raises(InputError, match=r"points\.json is truncated or corrupt"):
        read_grid(directory)


def test_truncated_statistics_raise_an_input_error(render_report, markup_results, tmp_path):
    results = shutil.copytree(markup_results, tmp_path / "results")
    (results / "1" / "val" / "stats.json").write_text('{"epoch": 1, "lo')
    with pytest.raises(InputError, match="truncated or corrupt"):
        render_report(results)
    assert not (tmp_path / "report.html").exists()


def test_command_replaces_a_file_only_with_overwrite(tmp_path):
    model_directory = FIXTURES / "model_v1" / "model"  # its page has no figure to render
    output_path = tmp_path / "report.html"

    def invoke_report(results, *flags):
        return CliRunner().invoke(main, ["report", str(results), "--out", str(output_path), *flags])

    assert "holds no finished run" in invoke_report(tmp_path).output
    output_path.write_text("existing content")
    assert "--overwrite" in invoke_report(model_directory).output
    assert output_path.read_text() == "existing content"
    assert invoke_report(model_directory, "--overwrite").exit_code == 0
    assert output_path.read_text(encoding="utf-8").startswith("<!doctype html>")
