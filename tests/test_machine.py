import shutil

import pytest
import torch

from s3gcl_plugin import machine
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.workers import create_local_workers
from s3gcl_plugin.methods.s3gcl import method
from s3gcl_plugin.tables.limits import check_memory
from s3gcl_plugin.tensors import memory

MIB = 2**20
CPU = torch.device("cpu")
CGROUP_V1_FILES = {
    "memory.limit_in_bytes": 100 * MIB,
    "memory.usage_in_bytes": 90 * MIB,
    "memory.stat": f"inactive_file 1\ntotal_inactive_file {30 * MIB}\ntotal_active_file 0",
}
CGROUP_V2_FILES = {
    "memory.max": 100 * MIB,
    "memory.current": 90 * MIB,
    "memory.stat": f"inactive_file {20 * MIB}\nactive_file {10 * MIB}",
}
LAYOUTS = {
    "container": ("0::/", {".": CGROUP_V2_FILES}),
    "slurm": (
        "0::/job/step",
        {"job": CGROUP_V2_FILES, "job/step": CGROUP_V2_FILES | {"memory.max": "max"}},
    ),
    "v1": ("5:cpu,cpuacct:/\n4:memory:/job\n0::/", {"memory/job": CGROUP_V1_FILES}),
    "v1 container": ("4:memory:/docker/hidden", {"memory": CGROUP_V1_FILES}),
}


@pytest.mark.parametrize(("membership", "groups"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_memory_check_respects_the_cgroup_limit(tmp_path, monkeypatch, membership, groups):
    for group, files in groups.items():
        (tmp_path / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / group / name).write_text(f"{content}\n")
    (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(machine, "_MEMBERSHIP_FILE", tmp_path / "membership")
    monkeypatch.setattr(machine, "_CGROUP_ROOT", tmp_path)

    assert machine.get_usable_memory() == (100 * MIB, 40 * MIB)
    assert len(create_local_workers(8, None, None, gpu=False)) == 1
    with pytest.raises(InputError, match="limit is half"):
        check_memory(51 * MIB, "This")
    with pytest.raises(InputError, match="Shrink it"):
        memory.require_memory(41 * MIB, CPU, "This", "Shrink it.")


def test_limit_without_cgroups_is_the_physical_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_MEMBERSHIP_FILE", tmp_path / "absent")
    assert machine.get_usable_memory().total == machine.psutil.virtual_memory().total


def test_insufficient_temporary_disk_space_raises_before_preprocessing(tmp_path, monkeypatch, run):
    full_disk = shutil.disk_usage(tmp_path)._replace(free=10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full_disk)
    for module in (memory, method):
        monkeypatch.setattr(module, "MAX_RESIDENT_BYTES", 0)
    monkeypatch.setattr("s3gcl_plugin.graphgym.components.s3gcl.derive_inputs_cached", pytest.fail)
    with pytest.raises(InputError, match="Set TMPDIR"):
        run()
