import os
import subprocess
import sys
from unittest.mock import patch

import pytest
import torch
import yaml
from click.testing import CliRunner

from s3gcl_plugin.cli.graphgym import main
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.host.ranks import Ranks
from tests.graphgym.experiments import TINY, read_statistics, run_tiny_experiment, to_cli_arguments

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
OPTIMIZER_PLUGIN = """
from torch_geometric.graphgym import register
register.register_optimizer("custom", register.optimizer_dict["adam"])
"""


def test_two_gloo_processes_match_one_and_write_each_result_once(tmp_path):
    settings = TINY | {"csbm.num_nodes": 3000, "s3gcl.batch_size": 500}
    arguments = ["--cfg=s3gcl_csbm", "--repeat=2", *to_cli_arguments(settings), "devices", "2"]
    # Every rank must load the plugin, and nothing else from the working directory.
    working_directory = tmp_path / ".work"
    working_directory.mkdir()
    (working_directory / "custom.py").write_text(OPTIMIZER_PLUGIN)
    (working_directory / "click.py").write_text(
        "raise SystemExit('imported from the working directory')"
    )
    arguments += ["--plugin=custom", "optim.optimizer", "custom"]
    process = subprocess.run(
        [sys.executable, "-P", "-m", "s3gcl_plugin.cli.graphgym", *arguments, "out_dir", tmp_path],
        env=os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK},
        cwd=working_directory,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Results are in") == 1
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["s3gcl_csbm"]
    assert yaml.safe_load((tmp_path / "s3gcl_csbm/config.yaml").read_text())["devices"] == 2

    reference = run_tiny_experiment(tmp_path / "reference", settings, repeat=2)
    distributed_rows = read_statistics(tmp_path / "s3gcl_csbm")
    reference_rows = read_statistics(reference.directory)
    assert distributed_rows.keys() == reference_rows.keys()
    for path, rows in reference_rows.items():
        assert len(distributed_rows[path]) == len(rows)
    accuracy = distributed_rows["agg/test/best.json"][0]["accuracy"]
    assert accuracy == pytest.approx(reference.best["test"]["accuracy"], abs=0.01)


@pytest.mark.parametrize(
    ("node_count", "batch_size", "world_size"), [(10, 4, 1), (11, 1, 2), (7, 100, 3)]
)
def test_the_ranks_cover_every_node_in_equally_many_batches(node_count, batch_size, world_size):
    batches = []
    batch_counts = set()
    for rank in range(world_size):
        ranks = Ranks(rank, world_size)
        batch_count = ranks.count_steps(node_count, batch_size)
        rank_batches = ranks.shard_into_batches(torch.arange(node_count), batch_count)
        batches.extend(rank_batches)
        batch_counts.add(len(rank_batches))
    assert len(batch_counts) == 1
    assert min(map(len, batches)) >= 2
    assert sorted(torch.cat(batches).tolist()) == list(range(node_count))


def test_each_process_selects_the_gpu_of_its_local_rank():
    load_config("s3gcl_csbm")
    with patch.multiple(torch.cuda, is_available=lambda: True, device_count=lambda: 2):
        assert Ranks(3, 4, 1, 2).select_device() == torch.device("cuda:1")
        with pytest.raises(InputError, match="3 processes need a GPU each"):
            Ranks(0, 3, 0, 3).select_device()


def test_an_unsatisfiable_device_count_is_rejected(tmp_path):
    with pytest.raises(InputError, match="each needs a process"):
        run_tiny_experiment(tmp_path / "run", {"devices": 2})
    result = CliRunner().invoke(
        main, ["--cfg=s3gcl_csbm", *to_cli_arguments(TINY), "devices", "100000"]
    )
    assert result.exit_code == 1
    assert "devices is 100000, but there are" in result.output
