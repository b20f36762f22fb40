"""The memory that this process may use, within the limits of a container or a SLURM job."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Memory(NamedTuple):
    """The `total` and the `available` memory, in bytes."""

    total: int
    available: int


class _CgroupLayout(NamedTuple):
    """A cgroup's file names, and the prefix of its hierarchical totals in `memory.stat`."""

    limit_file: str
    usage_file: str
    stat_prefix: str


_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
_LAYOUT_BY_CONTROLLER = {
    "": _CgroupLayout("memory.max", "memory.current", ""),  # cgroup v2 names no controller
    "memory": _CgroupLayout("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def get_usable_memory() -> Memory:
    """Return the machine's memory, capped by the limits of this process's cgroups."""
    system_memory = psutil.virtual_memory()
    limits = [Memory(system_memory.total, system_memory.available), *_iterate_cgroup_limits()]
    total = min(limit.total for limit in limits)
    available = min(limit.available for limit in limits)
    return Memory(total, available)


def _iterate_cgroup_limits() -> Iterator[Memory]:
    if not _MEMBERSHIP_FILE.exists():
        return
    for line in _MEMBERSHIP_FILE.read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _LAYOUT_BY_CONTROLLER:
            continue
        own_cgroup = Path(path.lstrip("/"))
        # SLURM sets the limit on a job's cgroup, and runs the job's steps in its children.
        for cgroup in (own_cgroup, *own_cgroup.parents):
            directory = _CGROUP_ROOT / controller / cgroup
            with suppress(OSError, ValueError):  # hidden from a container, or the limit is `max`
                yield _read_cgroup_limit(directory, _LAYOUT_BY_CONTROLLER[controller])


def _read_cgroup_limit(directory: Path, layout: _CgroupLayout) -> Memory:
    limit = int((directory / layout.limit_file).read_text())
    usage = int((directory / layout.usage_file).read_text())
    stat_lines = (directory / "memory.stat").read_text().splitlines()
    stats = dict(line.split() for line in stat_lines)
    # The page cache counts as usage, but the kernel reclaims it on demand.
    active_cache = int(stats.get(f"{layout.stat_prefix}active_file", 0))
    inactive_cache = int(stats.get(f"{layout.stat_prefix}inactive_file", 0))
    available = limit - usage + active_cache + inactive_cache
    return Memory(limit, max(available, 0))
