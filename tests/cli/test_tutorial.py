"""The code blocks of the tutorial and the deployment guide run as written."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from click.testing import CliRunner

from s3gcl_plugin.cli.s3gcl import main

DOCS = Path(__file__).parents[2] / "docs"
TRAIN_NODE_COUNT = 1400


def read_code_blocks(file_name):
    """Return the language and the code of each Python or bash block of a page."""
    return re.findall(r"```(python|bash)\n(.*?)```", (DOCS / file_name).read_text(), re.DOTALL)


def run_command(line):
    program, *arguments = shlex.split(line)
    assert program == "s3gcl"
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_tutorial_and_deployment_examples_predict_cold_start_nodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    outputs = []
    for language, code in read_code_blocks("tutorial.md"):
        if language == "python":
            exec(code, namespace)
        else:
            outputs.extend(run_command(line) for line in code.splitlines())

    fit_output = outputs[0]
    for heading in "transductive nodes", "cold-start nodes":
        assert heading in fit_output
    for baseline in "columns alone", "majority class", "label propagation":
        assert baseline in fit_output

    labels = np.array(["cycling", "chess", "gardening"])[namespace["interest"]]
    cold_start = pd.read_csv("predictions.csv")
    transductive = pd.read_csv("everyone.csv")
    assert cold_start["id"].tolist() == namespace["ids"][TRAIN_NODE_COUNT:].tolist()
    assert (cold_start["prediction"] == labels[TRAIN_NODE_COUNT:]).mean() > 0.6
    assert (transductive["prediction"] == labels[:TRAIN_NODE_COUNT]).mean() > 0.9
    from_python = namespace["estimator"].predict_frame(namespace["new"])
    pd.testing.assert_frame_equal(from_python, cold_start, check_dtype=False, atol=1e-4)

    namespace["new_nodes"] = namespace["new"]
    for language, code in read_code_blocks("deployment.md"):
        if language == "python":
            exec(code, namespace)
    assert namespace["classes"] == cold_start["prediction"].tolist()
    np.testing.assert_allclose(namespace["probabilities"], cold_start.filter(like="p_"), atol=1e-4)
