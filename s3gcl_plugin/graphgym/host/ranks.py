"""Distributed training: the rank of this process, its device, and launching `torchrun`."""

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import joblib
import torch
from torch import Tensor
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.imports import pl

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host.process_state import preserve_environment
from s3gcl_plugin.methods.training.steps import count_batches, shuffle_into_batches

_MAX_PROCESSES_PER_CORE = 2


@dataclass(frozen=True)
class Ranks:
    """The rank of this process among the processes of a distributed run.

    Attributes:
        rank: The index of this process among all processes.
        world_size: The number of processes.
        local_rank: The index of this process on its machine.
        local_world_size: The number of processes on this machine.
    """

    rank: int = 0
    world_size: int = 1
    local_rank: int = 0
    local_world_size: int = 1

    @classmethod
    def from_environment(cls) -> Ranks:
        """Read `torchrun`'s environment variables. Without them there is one process."""
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
        return cls(*(int(os.environ[name]) for name in names))

    @property
    def is_writer(self) -> bool:
        """Whether this is the one process that writes results."""
        return self.rank == 0

    def count_steps(self, node_count: int, batch_size: int) -> int:
        """Return the number of batches in an epoch, which is the same on every rank."""
        if node_count < self.world_size:
            raise InputError(f"{node_count} nodes are too few for {self.world_size} processes.")
        return count_batches(node_count, batch_size, self.world_size)

    def shard_into_batches(
        self, node_index: Tensor, batch_count: int, generator: torch.Generator | None = None
    ) -> tuple[Tensor, ...]:
        """Shuffle this rank's shard of `node_index` into `batch_count` batches."""
        shard = node_index[self.rank :: self.world_size]
        return shuffle_into_batches(shard, batch_count, generator)

    def select_device(self) -> torch.device:
        """Return this process's device: a GPU if there is one, unless `accelerator` is cpu."""
        if cfg.devices > self.world_size:
            raise InputError(
                f"devices is {cfg.devices}, and each needs a process, but there are "
                f"{self.world_size}. Outside torchrun, the graphgym command starts them."
            )
        if not _is_gpu_enabled():
            return torch.device("cpu")
        _check_gpu_count(self.local_world_size)
        return torch.device("cuda", self.local_rank)

    def build_trainer_arguments(self) -> dict[str, Any]:
        """Return the arguments that run Lightning's `Trainer` on this process's device."""
        arguments: dict[str, Any] = {
            "accelerator": self.select_device().type,
            "devices": self.local_world_size,
        }
        if self.world_size == 1:  # by default, Lightning would read ranks from SLURM or MPI
            environments = import_module(f"{pl.__name__}.plugins.environments")
            arguments["plugins"] = environments.LightningEnvironment()
        else:
            arguments["num_nodes"] = self.world_size // self.local_world_size
            arguments["strategy"] = pl.strategies.DDPStrategy(find_unused_parameters=True)
        return arguments


def launch_ranks(module: str, arguments: list[str]) -> None:
    """Run `python -m module arguments` under `torchrun`, in `devices` local processes."""
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    core_count = joblib.cpu_count()
    if _is_gpu_enabled():
        _check_gpu_count(cfg.devices)
    elif cfg.devices > _MAX_PROCESSES_PER_CORE * core_count:
        raise InputError(
            f"devices is {cfg.devices}, but there are {core_count} cores and no GPU in use."
        )
    cores_per_process = max(core_count // cfg.devices, 1)
    thread_count = min(cores_per_process, torch.get_num_threads())
    flags = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={cfg.devices}"]
    with preserve_environment():
        os.environ["OMP_NUM_THREADS"] = str(thread_count)
        os.environ["PYTHONSAFEPATH"] = "1"  # `python -m` must not import from the working directory
        os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # hides a spurious DDP warning
        try:
            torchrun.main([*flags, "--module", module, *arguments])
        except ChildFailedError as error:
            rank, failure = error.get_first_failure()
            raise InputError(f"Process {rank} exited with status {failure.exitcode}.") from error


def _is_gpu_enabled() -> bool:
    return cfg.accelerator != "cpu" and torch.cuda.is_available()


def _check_gpu_count(process_count: int) -> None:
    gpu_count = torch.cuda.device_count()
    if process_count > gpu_count:
        raise InputError(
            f"{process_count} processes need a GPU each, but this machine has {gpu_count}."
        )
