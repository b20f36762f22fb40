"""Small experiments, and functions that read their output for comparisons."""

import json

import torch

from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from tests import conftest

# Exact comparisons between processes need the same device and thread count.
TINY = conftest.TINY | {
    "accelerator": "cpu",
    "num_threads": 1,
    "optim.max_epoch": 4,
    "train.eval_period": 2,
}
GNN = {"model.type": "gnn", "gnn.layers_mp": 2, "gnn.layer_type": "sageconv", "gnn.dropout": 0.2}
DEADLOCK_TIMEOUT_SECONDS = 900  # for subprocesses; only one that hangs can reach it


def add_tiny_settings(settings):
    """Return `TINY | settings`, without the keys of `TINY` that such a run would never read."""
    merged = TINY | settings
    unread_groups = []
    if merged.get("model.type", "s3gcl") != "s3gcl":
        unread_groups.append("s3gcl")
    if merged["dataset.format"] != "CSBM":
        unread_groups.append("csbm")
    used = {key: value for key, value in TINY.items() if key.split(".")[0] not in unread_groups}
    return used | settings


def run_tiny_experiment(output_directory, settings, repeat=1):
    load_config("s3gcl_csbm", TINY | {"out_dir": output_directory.parent} | settings)
    return run_experiment(output_directory.name, repeat)


def to_cli_arguments(settings):
    """Return `settings` as the command's `KEY VALUE` arguments."""
    return [str(argument) for item in settings.items() for argument in item]


def read_statistics(directory):
    """Return the rows of every statistics file under `directory`, without the timings."""
    rows_by_path = {}
    for path in [*directory.rglob("stats.json"), *directory.rglob("best.json")]:
        rows = [drop_timings(json.loads(line)) for line in path.read_text().splitlines()]
        rows_by_path[path.relative_to(directory).as_posix()] = rows
    return rows_by_path


def drop_timings(row):
    return {key: value for key, value in row.items() if not key.startswith(("time", "eta"))}


def read_last_weights(run_directory):
    last_checkpoint = max(run_directory.glob("ckpt/*.ckpt"), key=lambda path: int(path.stem))
    return torch.load(last_checkpoint, weights_only=True)["state_dict"]


def snapshot_files(directory):
    """Return the inode and the contents of each file. An atomic rewrite changes the inode."""
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path: (path.stat().st_ino, path.read_bytes()) for path in paths}
