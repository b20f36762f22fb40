import os
import signal
import subprocess
import sys

import joblib
import pandas as pd
import psutil
import pytest
import torch
from filelock import FileLock, Timeout

from s3gcl_plugin.graphgym.grid.workers import create_local_workers, is_process_alive
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.directories import lock_dataset_directory
from s3gcl_plugin.machine import Memory
from tests.graphgym.experiments import (
    DEADLOCK_TIMEOUT_SECONDS,
    TINY,
    read_statistics,
    run_tiny_experiment,
    snapshot_files,
    to_cli_arguments,
)

KILLING_PLUGIN = """
import multiprocessing, os, signal, time
from s3gcl_plugin.graphgym import hookimpl
from s3gcl_plugin.graphgym.registry import get_component

def load_graph(name, directory):
    # The grid's own process calls this too, to trace which keys are read.
    is_worker = multiprocessing.current_process().name != "MainProcess"
    if is_worker and name == os.environ["KILL_WORKER_AT"]:
        os.kill(os.getpid(), signal.SIGKILL)
    if is_worker and name == os.environ["KILL_GRID_AT"]:
        grid_pid = os.getppid()
        os.getppid = lambda: grid_pid  # as on Windows, it does not change when the parent dies
        os.kill(grid_pid, signal.SIGKILL)
        time.sleep(float(os.environ["ORPHAN_LIFETIME"]))
    return get_component("format", "CSBM")(name, directory)

@hookimpl
def graphgym_register(registry):
    registry.add("format", "Fatal", load_graph)
"""


def run_grid_command(directory, kill_worker_at="", kill_grid_at="", jobs=1):
    """Run a grid in which loading the named data sets kills the worker or the grid's process."""
    flags = ["--cfg=s3gcl_csbm", "--grid=grid.txt", f"--jobs={jobs}", "--plugin=fatal.py"]
    settings = TINY | {"dataset.format": "Fatal"}
    variables = {
        "KILL_WORKER_AT": kill_worker_at,
        "KILL_GRID_AT": kill_grid_at,
        "ORPHAN_LIFETIME": str(2 * DEADLOCK_TIMEOUT_SECONDS),
    }
    return subprocess.run(
        [sys.executable, "-m", "s3gcl_plugin.cli.graphgym", *flags, *to_cli_arguments(settings)],
        cwd=directory,
        env=os.environ | variables,
        capture_output=True,  # the pipes close only when every orphaned worker has exited too
        text=True,
        timeout=DEADLOCK_TIMEOUT_SECONDS,
    )


def test_neither_a_dead_worker_nor_a_killed_grid_loses_a_finished_point(tmp_path):
    (tmp_path / "fatal.py").write_text(KILLING_PLUGIN)
    (tmp_path / "grid.txt").write_text("dataset.name d ['a','b','c','d','e']")
    directory = tmp_path / "results/s3gcl_csbm_grid_grid"

    killed = run_grid_command(tmp_path, kill_worker_at="a", kill_grid_at="c")
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    finished_files = snapshot_files(directory / "s3gcl_csbm-d=b")

    rerun = run_grid_command(tmp_path, kill_worker_at="c", jobs=2)
    assert rerun.returncode == 1
    assert "Skipping 1 finished point." in rerun.stderr
    assert "s3gcl_csbm-d=c: Its worker died" in rerun.stderr
    assert snapshot_files(directory / "s3gcl_csbm-d=b") == finished_files
    rows = pd.read_csv(directory / "agg/test_best.csv")
    assert rows["d"][rows["accuracy"].notna()].tolist() == ["a", "b", "d", "e"]
    reference = run_tiny_experiment(tmp_path / "reference", {})
    assert read_statistics(directory / "s3gcl_csbm-d=e") == read_statistics(reference.directory)


def test_an_exited_process_is_not_alive_even_before_it_is_reaped():
    command = [sys.executable, "-c", "input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        process = psutil.Process(child.pid)
        assert is_process_alive(process)
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)  # it remains a zombie
        assert not is_process_alive(process)
    assert not is_process_alive(process)


@pytest.fixture
def mock_machine(monkeypatch):
    def set_resources(memory_gib=64, gpu_count=0):
        monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
        monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
        memory = Memory(total=memory_gib * 2**30, available=memory_gib * 2**30)
        monkeypatch.setattr("s3gcl_plugin.graphgym.grid.workers.get_usable_memory", lambda: memory)

    return set_resources


@pytest.mark.parametrize(
    ("task_count", "jobs", "thread_count", "memory_gib", "expected"),
    [
        (24, None, None, 64, [1] * 8),
        (24, 3, None, 64, [2] * 3),
        (24, None, 4, 64, [4] * 2),
        (2, 8, None, 64, [4] * 2),
        (24, None, None, 5, [4] * 2),
        (24, None, None, 1, [8]),
    ],
)
def test_cores_are_divided_without_oversubscription(
    mock_machine, task_count, jobs, thread_count, memory_gib, expected
):
    mock_machine(memory_gib)
    workers = create_local_workers(task_count, jobs, thread_count, gpu=True)
    assert [worker.thread_count for worker in workers] == expected


@pytest.mark.parametrize(("jobs", "expected"), [(None, ["5", "7"]), (3, ["5", "7", "5"])])
def test_the_visible_gpus_are_assigned_round_robin(mock_machine, monkeypatch, jobs, expected):
    mock_machine(gpu_count=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    workers = create_local_workers(24, jobs, thread_count=None, gpu=True)
    assert [worker.environment["CUDA_VISIBLE_DEVICES"] for worker in workers] == expected


def test_the_dataset_directory_is_locked_only_inside_the_block(tmp_path):
    load_config("s3gcl_cora", {"dataset.dir": tmp_path})
    competing_lock = FileLock(tmp_path / ".loading.lock", blocking=False)
    with lock_dataset_directory(), pytest.raises(Timeout):
        competing_lock.acquire()
    with competing_lock:
        assert competing_lock.is_locked
