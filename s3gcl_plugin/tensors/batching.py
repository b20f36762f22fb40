"""Applying a function to the rows of a matrix, in batches that fit in the CPU cache."""

from collections.abc import Callable
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from s3gcl_plugin.tensors.sparse import Features

_ELEMENT_CHUNK_SIZE = 2**19
_MIN_BATCH_SIZE = 64


def map_batches[Rows: Features](
    function: Callable[[Rows], Tensor], x: Rows, elements_per_row: int
) -> Tensor:
    """Return `function(x)` [N, C], computed on each batch of :func:`split_batches`."""
    first_batch, *other_batches = split_batches(x, elements_per_row)
    outputs = function(first_batch)
    if not other_batches:
        return outputs

    # The result is preallocated: a list of small results would fragment the heap, and retain
    # gigabytes of freed memory on a large graph.
    batch_size = len(first_batch)
    outputs = F.pad(outputs, (0, 0, 0, len(x) - batch_size))
    for index, batch in enumerate(other_batches, 1):
        start = index * batch_size
        outputs[start : start + batch_size] = function(batch)
    return outputs


def split_batches[Rows: Features](x: Rows, elements_per_row: int) -> list[Rows]:
    """Split `x` into batches, for a function that allocates `elements_per_row` values per row."""
    if torch.compiler.is_exporting():  # the batch dimension of an exported graph is dynamic
        return [x]
    batch_size = max(_ELEMENT_CHUNK_SIZE // max(elements_per_row, 1), _MIN_BATCH_SIZE)
    starts = range(0, max(len(x), 1), batch_size)
    return [cast(Rows, x[start : start + batch_size]) for start in starts]
