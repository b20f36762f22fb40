import os
import signal

import click
import pytest
from click.testing import CliRunner

from s3gcl_plugin.cli.outputs import add_output_flags
from s3gcl_plugin.cli.s3gcl import main
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.pipeline.serving.manifest import WEIGHTS_FILE, write_model_directory
from s3gcl_plugin.storage import lock_path, write_atomically


@pytest.fixture
def run_command(monkeypatch):
    """Run `callback(output_path)` as a subcommand of `s3gcl` that has `--out`."""

    def invoke_command(callback, output_path):
        @click.command()
        @add_output_flags("")
        def write_output(out, overwrite):
            callback(out)

        monkeypatch.setitem(main.commands, "write", write_output)
        return CliRunner().invoke(main, ["write", "--out", str(output_path), "--overwrite"])

    return invoke_command


def test_replacing_a_file_preserves_its_permissions_and_symbolic_links(tmp_path):
    file = tmp_path / "file"
    link = tmp_path / "link"
    file.touch(0o600)
    link.symlink_to(file)
    with write_atomically(link) as temporary_path:
        temporary_path.write_text("new")
    assert link.is_symlink()
    assert file.read_text() == "new"
    assert file.stat().st_mode & 0o777 == 0o600


def test_replacing_a_model_preserves_its_permissions(tmp_path):
    modes = {tmp_path / "model": 0o700, tmp_path / "model" / WEIGHTS_FILE: 0o600}
    write_model_directory(tmp_path / "model", {}, {}, overwrite=False)
    for path, mode in modes.items():
        path.chmod(mode)
    write_model_directory(tmp_path / "model", {}, {}, overwrite=True)
    assert {path: path.stat().st_mode & 0o777 for path in modes} == modes
    assert list(tmp_path.iterdir()) == [tmp_path / "model"]


def test_locked_output_path_stops_a_command_before_its_callback(run_command, tmp_path):
    output_path = tmp_path / "new" / "predictions.csv"
    calls = []
    with lock_path(output_path):
        assert "Another command is writing" in run_command(calls.append, output_path).output
        with pytest.raises(InputError), lock_path(output_path):
            pytest.fail("the rejected command released the lock")
    assert calls == []
    assert list(tmp_path.iterdir()) == []
    assert run_command(calls.append, output_path).exit_code == 0


def test_unwritable_output_path_stops_a_command_before_its_callback(run_command, tmp_path):
    (tmp_path / "file").touch()
    assert "can't be written" in run_command(pytest.fail, tmp_path / "file" / "model").output


def test_sigterm_removes_the_temporary_files(run_command, tmp_path):
    def terminate_during_write(output_path):
        with write_atomically(output_path) as temporary_path:
            temporary_path.touch()
            os.kill(os.getpid(), signal.SIGTERM)

    original_handler = signal.getsignal(signal.SIGTERM)
    assert run_command(terminate_during_write, tmp_path / "predictions.csv").exit_code == 143
    assert list(tmp_path.iterdir()) == []
    assert signal.getsignal(signal.SIGTERM) == original_handler
