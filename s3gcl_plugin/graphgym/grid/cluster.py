"""Grid workers on a Ray cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import ray

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.grid.task import Failure, Task, run_task


class RayWorker:
    """A Ray actor, which keeps its process, its caches and its GPU between tasks.

    Ray's stateless tasks are unsuitable: a reused process stays on the GPU that CUDA was first
    initialized with.
    """

    def __init__(self, thread_count: int, gpu_count: int) -> None:
        self.thread_count = thread_count
        self._actor_class: Any = ray.remote(num_cpus=thread_count, num_gpus=gpu_count)(_TaskRunner)
        self._actor: Any = None
        self._last_future: Future[Failure | None] | None = None

    def submit(self, task: Task) -> Future[Failure | None]:
        has_died = self._last_future is not None and self._last_future.exception() is not None
        if self._actor is None or has_died:
            self.shutdown()
            self._actor = self._actor_class.remote()
        future = self._actor.run_task.remote(task).future()
        self._last_future = future
        return future

    def shutdown(self) -> None:
        if self._actor is not None:
            ray.kill(self._actor)
        self._actor = None


class _TaskRunner:
    """The class of a worker's actor."""

    def run_task(self, task: Task) -> Failure | None:
        return run_task(task)


@contextmanager
def connect_ray_workers(
    address: str, task_count: int, jobs: int | None, thread_count: int | None, gpu: bool
) -> Iterator[list[RayWorker]]:
    """Connect to the cluster at `address`, and yield workers that divide its resources.

    The other arguments are those of `create_local_workers`.
    """
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise InputError(f"Could not connect to a Ray cluster at {address}: {error}") from error
    try:
        yield _create_ray_workers(task_count, jobs, thread_count, gpu)
    finally:
        ray.shutdown()


def _create_ray_workers(
    task_count: int, jobs: int | None, thread_count: int | None, gpu: bool
) -> list[RayWorker]:
    machines = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpu_machines = [machine for machine in machines if gpu and machine.get("GPU")]
    if thread_count is None:
        cores_per_gpu = [machine.get("CPU", 0) // machine["GPU"] for machine in gpu_machines]
        thread_count = max(int(min(cores_per_gpu, default=1)), 1)

    usable_machines = gpu_machines or machines
    slot_count = int(sum(machine.get("CPU", 0) // thread_count for machine in usable_machines))
    if slot_count == 0:
        raise InputError(f"No machine of the cluster has {thread_count} cores for a point.")
    worker_count = min(jobs or task_count, slot_count, task_count)

    gpu_count = int(sum(machine["GPU"] for machine in gpu_machines))
    if gpu_count > 0:
        worker_count = min(worker_count, gpu_count)
    gpus_per_worker = min(gpu_count, 1)
    return [RayWorker(thread_count, gpus_per_worker) for _ in range(worker_count)]
