import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from s3gcl_plugin.cli import graphgym, s3gcl

DOCS = Path(__file__).parents[2] / "docs"
SMALL = ["csbm.num_nodes", "200", "csbm.num_features", "16", "optim.max_epoch", "2"]


def run_page(page):
    """Run a page's Python and shell examples, and return the Python names that they define."""
    namespace = {}
    text = (DOCS / f"{page}.md").read_text("utf-8")
    for language, code in re.findall(r"```(python|bash)\n(.*?)```", text, re.S):
        if language == "python":
            exec(code, namespace)
        elif "pip install" not in code:
            for line in code.splitlines():
                run_command(*shlex.split(line))
    return namespace


def run_command(program, *arguments):
    if program == "graphgym":
        result = CliRunner().invoke(graphgym.main, [*arguments, *SMALL], catch_exceptions=False)
    else:
        result = CliRunner().invoke(s3gcl.main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_quick_start_runs():
    assert run_page("quick_start")["z"].shape == (5, 64 + 32)
    assert Path("report.html").exists()


def test_the_composed_design_runs():
    run_page("composing")
    assert Path("results/s3gcl_csbm/agg/test/best.json").exists()


def test_the_library_guide_runs(capsys):
    namespace = run_page("library")
    accuracy = float(capsys.readouterr().out.splitlines()[0])
    assert accuracy > 0.6
    assert namespace["logits"].shape == (300, 2)
    assert namespace["z"].shape == (300, 64 + 32)
