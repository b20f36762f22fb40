"""Tables of methods by data sets."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from s3gcl_plugin.cli import graphgym, s3gcl
from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.datasets.splits import split_randomly
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.datasets import identify_datasets
from s3gcl_plugin.graphgym.grid.plan import build_tasks
from s3gcl_plugin.graphgym.grid.points import read_grid as read_points
from s3gcl_plugin.graphgym.registry import REGISTRIES
from s3gcl_plugin.graphgym.run.directories import write_rows
from s3gcl_plugin.pipeline.config import find_config_file
from s3gcl_plugin.report.comparison import build_comparison_tables, format_comparison
from s3gcl_plugin.report.grid import read_grid
from s3gcl_plugin.report.grid_sections import build_grid_sections
from s3gcl_plugin.report.markup import format_latex, format_markdown
from s3gcl_plugin.report.section import Table

SETTINGS = {
    "model.type": "gcn",
    "dataset.format": "Benchmark",
    "dataset.name": "Cora",
    "dataset.split_mode": "standard",
    "perturb.add_ratio": 0.0,
    "metric_best": "auto",
    "metric_agg": "argmax",
    "round": 4,
}


@pytest.fixture
def write_point(tmp_path):
    """Write the results of a point, with a run for each of `test_scores`."""

    def write_results(labels, validation_score, test_scores, metric="accuracy", is_finished=True):
        directory = tmp_path / f"point{len(list(tmp_path.iterdir()))}"
        for seed, test_score in enumerate(test_scores):
            write_rows(directory / f"{seed}/summary.json", [{"best_epoch": 0}])
            for split, score in [("train", 1), ("val", validation_score), ("test", test_score)]:
                write_rows(directory / f"{seed}/{split}/stats.json", [{"epoch": 0, metric: score}])
        (directory / "config.yaml").write_text(yaml.safe_dump(SETTINGS | labels))
        if is_finished:
            text_labels = {key: str(value) for key, value in labels.items()}
            write_rows(directory / "point.json", [{"labels": text_labels}])

    return write_results


def parse_markdown_tables(text):
    """Return each table of `text` as its cells by row name and column name."""
    tables = []
    for table_text in re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE):
        lines = table_text.splitlines()
        header, _, *rows = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in lines]
        tables.append({row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows})
    return tables


@pytest.mark.usefixtures("in_process_worker")
def test_the_documented_command_prints_every_method_on_the_public_splits(registry, monkeypatch):
    def load_small_graph(name, directory):
        graph = sample_csbm(CSBMOptions(60, len(name), 0.8, num_classes=3))
        return split_randomly(graph, [0.4, 0.3, 0.3], 0)

    monkeypatch.setitem(REGISTRIES["format"], "Benchmark", load_small_graph)
    settings = ["optim.max_epoch", "1", "train.enable_ckpt", "False", "tensorboard_agg", "False"]
    result = CliRunner().invoke(graphgym.main, ["--grid", "grids/public_splits", *settings])
    assert result.exit_code == 0, result.output

    accuracy, nmi, _ = parse_markdown_tables(result.output)
    assert list(accuracy) == ["GCN (supervised)", *nmi]
    assert {"S3GCL", "Raw", "DGI", "GRACE", "BGRL", "CCA-SSG", "GraphMAE", "GGD"} <= nmi.keys()
    directory = Path("results/configs_grid_public_splits")
    for method in nmi:
        assert list(nmi[method]) == ["Cora", "CiteSeer", "PubMed", "Mean rank"]
        (path,) = directory.glob(f"*-method={method}-data=CiteSeer-*/agg/test/best.json")
        expected = json.loads(path.read_text())
        assert accuracy[method]["CiteSeer"] == f"{100 * expected['accuracy']:.2f}"
        assert nmi[method]["CiteSeer"] == f"{100 * expected['nmi']:.2f}"


@pytest.mark.parametrize(
    ("name", "methods", "dataset_count"),
    [
        ("s3gcl_table1_homophilic", ("Raw", "S3GCL"), 7),
        ("s3gcl_table1_heterophilic", ("Raw", "S3GCL"), 7),
        ("gsr_main_table", ("GSR, published", "GCN, tuned"), 6),
    ],
)
def test_the_blocks_of_a_papers_grid_have_the_same_data_sets(name, methods, dataset_count):
    points = read_points(find_config_file(f"grids/{name}", ".txt"), "")
    points = [point for point in points if point.labels["method"] in methods]
    tasks = build_tasks(None, {}, points, name, repeat=1)
    point_counts = Counter(identify_datasets([task.settings for task in tasks]))
    assert list(point_counts.values()) == [2] * dataset_count


def test_a_cell_has_the_test_scores_of_the_best_point_on_validation(write_point, tmp_path):
    write_point({"method": "A", "optim.base_lr": 0.1}, 0.5, [0.99, 0.99])
    write_point({"method": "A", "optim.base_lr": 0.2}, 0.6, [0.70, 0.72])
    write_point({"method": "B"}, 0.1, [0.80, 0.84])
    write_point({"method": "C"}, 0.1, [0.10, 0.10])
    write_point({"method": "A", "dataset.name": "Tolokers"}, 0.9, [0.6, 0.6], "auc")
    write_point({"method": "B", "dataset.name": "Tolokers"}, 0.8, [0.5, 0.7], "auc")
    write_point({"method": "C", "dataset.name": "Tolokers"}, 0.8, [0.9], "auc", is_finished=False)

    (table,) = build_comparison_tables(read_grid(tmp_path))
    assert table.header == ["Method", "Cora", "Tolokers (ROC AUC)", "Mean rank"]
    assert table.rows == [
        ["A", "71.00 ± 1.00", "60.00 ± 0.00", "1.75"],
        ["B", "82.00 ± 2.00", "60.00 ± 10.00", "1.25"],
        ["C", "10.00 ± 0.00", "–", "–"],
    ]
    assert table.bold_cells == {(1, 1), (0, 2), (1, 2)}


def test_plain_experiments_are_compared_and_the_lowest_error_is_best(write_point, tmp_path):
    write_point({"model.type": "raw"}, 3.0, [2.0], "mae", is_finished=False)
    write_point({"model.type": "dgi"}, 1.0, [4.0], "mae", is_finished=False)
    assert read_grid(tmp_path).rankings[0].points[0].name == "point1"
    for suffix, row in [(".md", "| raw    | **2** |"), (".tex", r"raw & \textbf{2} \\")]:
        path = tmp_path / f"table{suffix}"
        CliRunner().invoke(s3gcl.main, ["report", str(tmp_path), "--out", str(path)])
        assert row in path.read_text(encoding="utf-8")
    with pytest.raises(InputError, match="give the parent"):
        format_comparison(tmp_path / "point0", ".md")


def test_the_robustness_curve_has_a_line_for_each_method(write_point, tmp_path):
    for transform, slope in [("perturb_edges", 0.5), ("perturb_edges,gsr", 0.25)]:
        for ratio in (1.0, 0.0, 0.5):
            labels = {"dataset.transform": transform, "perturb.add_ratio": ratio}
            write_point(labels, 0.5, [1 - slope * ratio])
    sections = {section.title: section for section in build_grid_sections(read_grid(tmp_path))}
    figure = sections["Methods as the data changes"].figure
    (axes,) = figure.axes
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert dict(zip(labels, [line.get_xydata().tolist() for line in axes.lines], strict=True)) == {
        "perturb_edges": [[0, 1], [0.5, 0.75], [1, 0.5]],
        "perturb_edges,gsr": [[0, 1], [0.5, 0.875], [1, 0.75]],
    }


@pytest.mark.parametrize(
    ("text", "markdown", "latex"),
    [
        ("a|b\nc", r"a\|b c", r"a\textbar{}b c"),
        ("_s3gcl_cora_", r"\_s3gcl_cora\_", r"\_s3gcl\_cora\_"),
        ("<b>[x](y)", r"\<b\>\[x\](y)", r"\textless{}b\textgreater{}{[}x{]}(y)"),
        (r"\input{x} 5% & $", r"\\input{x} 5% \& \$", r"\textbackslash{}input\{x\} 5\% \& \$"),
    ],
)
def test_text_is_escaped_in_the_caption_the_header_and_the_cells(text, markdown, latex):
    table = Table([text], [[text]], caption=text)
    assert format_markdown(table).count(markdown) == 3
    assert format_latex(table).count(latex) == 3
