"""Local grid workers, and the scheduling of tasks on workers of any kind."""

import gc
import logging
import os
import time
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from threading import RLock, Thread
from typing import Protocol

import joblib
import psutil
import torch
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor
from tqdm import tqdm

from s3gcl_plugin.graphgym.grid.task import Failure, Task, run_task
from s3gcl_plugin.machine import get_usable_memory

logger = logging.getLogger(__name__)

_BYTES_PER_WORKER = 2 * 2**30
_POLL_INTERVAL_SECONDS = 0.2
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Worker(Protocol):
    """Runs one task at a time, on `thread_count` threads."""

    thread_count: int

    def submit(self, task: Task) -> Future[Failure | None]:
        """Start `task`. The future raises only if the worker's process dies."""

    def shutdown(self) -> None:
        """Terminate the worker's process, and any task that it is running."""


class LocalWorker:
    """One process in its own joblib pool. In a shared pool, a dead process fails every task."""

    def __init__(self, thread_count: int, gpu_id: str | None) -> None:
        self.thread_count = thread_count
        self.environment = dict.fromkeys(_THREAD_VARIABLES, str(thread_count))
        self.environment["TQDM_DISABLE"] = "1"
        self.environment["PYTHONSAFEPATH"] = "1"  # it must not import from the working directory
        if gpu_id is not None:
            self.environment["CUDA_VISIBLE_DEVICES"] = gpu_id
        self._pool: ProcessPoolExecutor | None = None

    def submit(self, task: Task) -> Future[Failure | None]:
        if self._pool is not None:
            with suppress(BrokenProcessPool):  # its process has died, so start another
                return self._pool.submit(run_task, task)
        self._pool = ProcessPoolExecutor(
            max_workers=1,
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env=self.environment,
        )
        return self._pool.submit(run_task, task)

    def shutdown(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)


def create_local_workers(
    task_count: int, jobs: int | None, thread_count: int | None, gpu: bool
) -> list[LocalWorker]:
    """Return workers that divide the cores and the GPUs of this machine.

    Args:
        task_count: The number of tasks.
        jobs: The number of workers. By default one per GPU, or as many as cores and memory allow.
        thread_count: The threads of each worker. By default the cores are divided equally.
        gpu: Whether to use GPUs, if there are any.
    """
    core_count = joblib.cpu_count()
    gpu_ids = _list_visible_gpus() if gpu else []
    if jobs is None:
        max_by_cores = core_count // (thread_count or 1)
        max_by_memory = get_usable_memory().available // _BYTES_PER_WORKER
        jobs = len(gpu_ids) or min(max_by_cores, max_by_memory)
    worker_count = min(max(jobs, 1), task_count)

    if thread_count is None:
        cores_per_worker = max(core_count // worker_count, 1)
        thread_count = min(cores_per_worker, torch.get_num_threads())
    total_threads = worker_count * thread_count
    if total_threads > core_count:
        logger.warning(
            "%d threads will compete for %d cores. Lower --jobs.", total_threads, core_count
        )

    workers = []
    for index in range(worker_count):
        gpu_id = gpu_ids[index % len(gpu_ids)] if gpu_ids else None
        workers.append(LocalWorker(thread_count, gpu_id))
    return workers


def run_tasks(
    tasks: Iterable[Task], workers: Sequence[Worker]
) -> Generator[tuple[Task, Failure | None]]:
    """Run `tasks` on `workers`, yield each one as it completes, and then shut the workers down.

    A task is taken from `tasks` only when a worker is idle, so it may depend on earlier results.
    """
    queue = iter(tasks)
    idle_workers = list(workers)
    running: dict[Future[Failure | None], tuple[Task, Worker]] = {}
    try:
        while idle_workers or running:
            while idle_workers:
                worker = idle_workers.pop()
                task = next(queue, None)
                if task is None:
                    worker.shutdown()  # on a cluster, another worker may need its resources
                else:
                    running[worker.submit(task)] = (task, worker)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task, worker = running.pop(future)
                idle_workers.append(worker)
                yield task, _get_failure(future)
    finally:
        for worker in workers:
            worker.shutdown()


def is_process_alive(process: psutil.Process) -> bool:
    """Return whether `process` is running. A zombie, or a reused process id, does not count."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _get_failure(future: Future[Failure | None]) -> Failure | None:
    """Return the failure of a completed task, which includes the death of its worker."""
    error = future.exception()
    if error is None:
        return future.result()
    message = f"Its worker died ({type(error).__name__}). If memory ran out, lower --jobs."
    return Failure(message, str(error))


def _list_visible_gpus() -> list[str]:
    """Return each visible GPU's id, as a value for `CUDA_VISIBLE_DEVICES`."""
    gpu_count = torch.cuda.device_count()
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible_devices:
        return visible_devices.split(",")[:gpu_count]
    return [str(index) for index in range(gpu_count)]


def _initialize_worker(parent_pid: int) -> None:
    gc.freeze()  # garbage collection need not scan the imported modules again
    # With psutil, loky takes a larger data set for a memory leak, and restarts the worker.
    process_executor._USE_PSUTIL = False
    tqdm.set_lock(RLock())  # tqdm's default lock is a semaphore, which a killed worker would leak
    Thread(target=_exit_after_parent, args=(parent_pid,), daemon=True).start()


def _exit_after_parent(parent_pid: int) -> None:
    """Exit when the grid's process has died. An orphaned worker would keep its point locked.

    `os.getppid` never changes on Windows, and joblib's processes have no parent sentinel on POSIX.
    """
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while is_process_alive(parent):
            time.sleep(_POLL_INTERVAL_SECONDS)
    os._exit(1)  # `sys.exit` would end only this thread
