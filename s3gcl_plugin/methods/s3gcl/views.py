"""A filtered view: a filter, and the head that maps its output to the width of the MLP's."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.s3gcl.options import S3GCLOptions
from s3gcl_plugin.nn.chebyshev_filter import ChebyshevFilter
from s3gcl_plugin.tensors.dropout import Dropout, dropout
from s3gcl_plugin.tensors.linear import Linear
from s3gcl_plugin.tensors.memory import allocate_tensor
from s3gcl_plugin.tensors.sparse import SparseMatrix

FilterFactory = Callable[[int], nn.Module]
"""Takes a width, and returns a module that maps `(x, edge_index, edge_weight)` to that width."""

_COLUMN_CHUNK_SIZE = 32


class FilteredView(nn.Module):
    """The low-pass view Z^l or the high-pass view Z^h.

    Args:
        in_channels: The width of the input.
        out_channels: The width of the view.
        build_filter: Builds the filter. Only a :class:`ChebyshevFilter` can be precomputed. Any
            other filter passes its messages at every step.
        options: The method's options.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        build_filter: FilterFactory,
        options: S3GCLOptions,
    ) -> None:
        super().__init__()
        self.is_head_first = options.propagation == "after_mlp"
        self.dropout = options.view_dropout
        self.filter = build_filter(out_channels if self.is_head_first else in_channels)
        self.head = nn.Sequential(
            Dropout(options.view_dropout),
            nn.BatchNorm1d(in_channels, dtype=torch.float32),
            Linear(in_channels, out_channels),
            nn.ReLU(inplace=True),
        )
        self.is_precomputed = options.propagation == "once" and self.spectral_filter is not None

    @property
    def spectral_filter(self) -> ChebyshevFilter | None:
        """The filter, if it is a polynomial of the Laplacian."""
        return self.filter if isinstance(self.filter, ChebyshevFilter) else None

    def has_same_components(self, other: FilteredView) -> bool:
        """Return whether both filters combine the same polynomials."""
        if self.spectral_filter is None or other.spectral_filter is None:
            return False
        return self.spectral_filter.coefficients.equal(other.spectral_filter.coefficients)

    @torch.no_grad()
    def precompute_components(self, x: Tensor, operator: SparseMatrix) -> Tensor | None:
        """Return the filter's components [M, N, F], or `None` if it propagates at every step."""
        spectral_filter = self.spectral_filter
        if spectral_filter is None or not self.is_precomputed:
            return None
        components = allocate_tensor((len(spectral_filter.coefficients), *x.shape), x.device)
        for start in range(0, x.size(1), _COLUMN_CHUNK_SIZE):
            columns = slice(start, start + _COLUMN_CHUNK_SIZE)
            components[..., columns] = spectral_filter.compute_components(x[:, columns], operator)
        return components

    def forward(
        self,
        x: Tensor,
        graph: Graph,
        operator: SparseMatrix,
        components: Tensor | None = None,
        nodes: Tensor | None = None,
    ) -> Tensor:
        """Return the view of `nodes`, or of all nodes, from `x` [N, in_channels].

        With the `components` of :meth:`precompute_components`, no message is passed.
        """
        spectral_filter = self.spectral_filter
        if spectral_filter is not None and components is not None:
            rows = components if nodes is None else components.index_select(1, nodes)
            return self.head(spectral_filter.mix_components(rows))

        x = self.head(x) if self.is_head_first else dropout(x, self.dropout, self.training)
        if spectral_filter is not None:
            x = spectral_filter.apply_operator(x, operator)
        else:
            x = self.filter(x, graph.edge_index, graph.edge_weight)
        if nodes is not None:
            x = x.index_select(0, nodes)
        return x if self.is_head_first else self.head(x)
