import re
import subprocess
import sys
from pathlib import Path

import pytest

MODEL_FIXTURE = Path(__file__).parents[1] / "fixtures" / "model_v2_classes"
# With no timeout the progress thread prints nothing, however long the command takes.
SCRIPT = """
from s3gcl_plugin.cli import console
from s3gcl_plugin.cli.{command} import main

console.PROGRESS_INTERVAL_SECONDS = None
main()
"""
# The function and the module's globals form a cycle, which only the garbage collector frees.
PLUGIN = """
log_file = open("log.txt", "w")

def write_log():
    log_file.write("flushed")

write_log()
"""


def run_process(command, arguments, directory):
    command_line = [sys.executable, "-c", SCRIPT.format(command=command), *arguments]
    return subprocess.run(command_line, capture_output=True, text=True, cwd=directory)


@pytest.mark.parametrize(
    ("command", "arguments", "exit_status", "stderr_pattern"),
    [
        ("graphgym", ["--list"], 0, ""),
        ("s3gcl", ["report", ".", "--out=r.html"], 1, r"Error: .*no finished run.*\n"),
    ],
)
def test_exit_flushes_a_plugins_open_file_and_prints_nothing(
    tmp_path, command, arguments, exit_status, stderr_pattern
):
    (tmp_path / "local_plugin.py").write_text(PLUGIN)
    process = run_process(command, [*arguments, "--plugin=local_plugin.py"], tmp_path)
    assert process.returncode == exit_status
    assert re.fullmatch(stderr_pattern, process.stderr), process.stderr
    assert (tmp_path / "log.txt").read_text() == "flushed"


def test_exit_with_frozen_objects_prints_nothing(tmp_path):
    arguments = ["embed", MODEL_FIXTURE / "model", "--nodes", MODEL_FIXTURE / "nodes.csv"]
    process = run_process("s3gcl", [*arguments, "--out=z.npy"], tmp_path)
    assert process.returncode == 0
    assert process.stdout.startswith("Wrote")
    assert process.stderr == ""
