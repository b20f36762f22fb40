"""The data loader that a training loop iterates over."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg


class SplitLoader:
    """The batches of one split. It sets `batch.split` on each.

    Args:
        split: The name of the split.
        batch_count: The number of batches in an epoch.
        generate_batches: Returns the batches of an epoch. It is called only when the first batch
            is requested, because Lightning creates the iterator before the epoch is seeded.
        dataset: The data set. Custom loops may read it and `batch_size`, as on a `DataLoader`.
    """

    def __init__(
        self,
        split: str,
        batch_count: int,
        generate_batches: Callable[[], Iterable[Data]],
        dataset: Any = None,
    ) -> None:
        self.split = split
        self.batch_count = batch_count
        self.generate_batches = generate_batches
        self.dataset = dataset
        self.batch_size = cfg.train.batch_size

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[Data]:
        for batch in self.generate_batches():
            batch.split = self.split
            yield batch
