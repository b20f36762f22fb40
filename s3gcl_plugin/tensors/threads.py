"""Thread limits for torch, and a parallel map that respects them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from threading import Barrier

import torch

_MAX_WORKERS = 8  # each worker holds a batch in memory, and one reader cannot supply more


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Set torch's thread count to `count` within the block. `None` leaves it unchanged."""
    if count is None:
        yield
        return
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def map_on_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield `function(item)` in order, while the calling thread reads the next `items`.

    This is `ThreadPoolExecutor.map`, with torch's threads divided among the workers. In a plain
    executor every worker would use all of them, and oversubscribe the CPU.
    """
    items = iter(items)
    first_items = list(islice(items, 2))
    if len(first_items) < 2:
        yield from map(function, first_items)
        return
    thread_count = torch.get_num_threads()
    worker_count = min(thread_count, _MAX_WORKERS)
    with ThreadPoolExecutor(worker_count) as pool:
        _limit_worker_threads(pool, worker_count, thread_count // worker_count)
        yield from pool.map(function, chain(first_items, items), buffersize=worker_count)


def _limit_worker_threads(pool: ThreadPoolExecutor, worker_count: int, thread_count: int) -> None:
    """Set torch's thread count to `thread_count` in each worker of `pool`, and nowhere else."""
    barrier = Barrier(worker_count)  # makes each worker run exactly one call

    def set_thread_count(_: int) -> None:
        torch.get_num_threads()  # a thread's first call initialises its setting from the default
        torch.set_num_threads(thread_count)
        barrier.wait()

    # `set_num_threads` also sets the default of later threads, which `limit_threads` restores.
    with limit_threads(torch.get_num_threads()):
        try:
            list(pool.map(set_thread_count, range(worker_count)))
        finally:
            barrier.abort()  # releases the other workers if one failed to start
