"""Conversions between a data set and a single graph."""

from collections.abc import Callable, Sequence

from torch_geometric.data import Batch, Data, InMemoryDataset


class SingleGraphDataset(InMemoryDataset):
    """A data set of one graph, with no file on disk.

    Args:
        graph: The graph.
        transform: Applied to a shallow copy of the graph at every access.
    """

    def __init__(self, graph: Data, transform: Callable[[Data], Data] | None = None) -> None:
        super().__init__(transform=transform)
        self.data, self.slices = self.collate([graph])


def merge_graphs(graphs: Sequence[Data]) -> Data:
    """Return the disjoint union of `graphs`. If there are several, `batch` [N] indexes them."""
    if len(graphs) == 1:
        return graphs[0]
    attributes = Batch.from_data_list(list(graphs)).to_dict()
    attributes.pop("ptr", None)
    return Data(**attributes)
