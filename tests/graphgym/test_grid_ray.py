import subprocess
import sys
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import pytest

from tests.graphgym.experiments import (
    DEADLOCK_TIMEOUT_SECONDS,
    TINY,
    read_statistics,
    run_tiny_experiment,
    to_cli_arguments,
)

pytestmark = pytest.mark.skipif(find_spec("ray") is None, reason="needs the ray extra")

# Ray's API server queries cloud metadata addresses, even with usage statistics and the dashboard
# disabled. A grid does not need it, so the head node starts without it.
HEAD_NODE_SCRIPT = """
import sys
from unittest.mock import patch
import ray

with patch("ray._private.node.Node.start_api_server"):
    context = ray.init(
        "local", num_cpus=1, num_gpus=0, include_dashboard=False, log_to_driver=False,
        object_store_memory=80 * 2**20, _temp_dir=sys.argv[1],
    )
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


@pytest.fixture
def cluster_address(monkeypatch):
    # Not in tmp_path, which is too long for the path of a socket.
    with TemporaryDirectory(ignore_cleanup_errors=True) as ray_directory:
        for name, value in {**LOOPBACK_ONLY, "HOME": ray_directory}.items():
            monkeypatch.setenv(name, value)
        command = [sys.executable, "-c", HEAD_NODE_SCRIPT, ray_directory]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as head_node:
            address = head_node.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield address


def test_a_grid_runs_on_a_local_ray_cluster(cluster_address, tmp_path):
    (tmp_path / "grid.txt").write_text("optim.base_lr lr [1e30,0.01]")
    arguments = [
        "--cfg=s3gcl_csbm",
        "--grid=grid.txt",
        f"--ray={cluster_address}",
        *to_cli_arguments(TINY),
    ]
    process = subprocess.run(
        [sys.executable, "-m", "s3gcl_plugin.cli.graphgym", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=DEADLOCK_TIMEOUT_SECONDS,
    )
    assert process.returncode == 1
    assert "s3gcl_csbm-lr=1e+30: The loss became NaN" in process.stderr
    reference = run_tiny_experiment(tmp_path / "reference", {"optim.base_lr": 0.01})
    point_directory = tmp_path / "results/s3gcl_csbm_grid_grid/s3gcl_csbm-lr=0.01"
    assert read_statistics(point_directory) == read_statistics(reference.directory)
