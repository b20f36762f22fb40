from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from unittest.mock import Mock

import pytest
import torch

from s3gcl_plugin.tensors.threads import limit_threads, map_on_threads


def call_in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize("count", [0, 1, 2, 50])
def test_results_are_in_input_order(count):
    with limit_threads(3):
        assert list(map_on_threads(str, range(count))) == list(map(str, range(count)))


def test_only_the_workers_are_limited_to_one_thread():
    with limit_threads(3):
        for worker_thread_count in map_on_threads(lambda _: torch.get_num_threads(), range(9)):
            assert worker_thread_count == 1
            assert torch.get_num_threads() == 3
            assert call_in_new_thread(torch.get_num_threads) == 3


def test_prefetching_is_bounded_by_the_worker_count():
    items = iter(range(100))
    with limit_threads(2):
        assert next(map_on_threads(abs, items)) == 0
    assert next(items) == 3


def test_worker_exception_propagates_to_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(map_on_threads(lambda number: 1 / number, [2, 1, 0, 3]))


def test_failure_to_start_a_thread_raises_without_deadlock(monkeypatch):
    original_start = Thread.start
    raise_on_second_call = Mock(side_effect=[None, RuntimeError("no more threads")])

    def start_thread(thread):
        raise_on_second_call()
        original_start(thread)

    monkeypatch.setattr(Thread, "start", start_thread)
    with limit_threads(2), pytest.raises(RuntimeError, match="no more threads"):
        list(map_on_threads(abs, range(9)))
