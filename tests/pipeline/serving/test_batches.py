"""Applying a function in batches of rows."""

import weakref

import pytest
import torch

from s3gcl_plugin.tensors.batching import map_batches

ELEMENTS_PER_ROW = 2**30  # gives the minimum batch size, 64 rows


@pytest.mark.parametrize("row_count", [0, 1, 64, 65, 128, 300])
def test_batched_result_equals_the_unbatched_one(row_count):
    x = torch.arange(3.0 * row_count).view(row_count, 3)
    actual = map_batches(lambda batch: batch.cumsum(1), x, ELEMENTS_PER_ROW)
    assert actual.equal(x.cumsum(1))


def test_batch_result_is_freed_before_the_next_batch():
    references = []
    live_counts = []

    def double_batch(batch):
        live_counts.append(sum(reference() is not None for reference in references))
        result = 2 * batch
        references.append(weakref.ref(result))
        return result

    map_batches(double_batch, torch.ones(300, 2), ELEMENTS_PER_ROW)
    assert live_counts == [0] * 5
