"""S3GCL's cosine-parameterised Chebyshev filter as a PyG layer."""

from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.nn import Linear, MessagePassing
from torch_geometric.nn.inits import zeros
from torch_geometric.typing import Adj, OptTensor
from torch_geometric.utils import is_sparse, scatter, spmm, to_edge_index

import s3gcl_plugin.pyg_compat  # noqa: F401
from s3gcl_plugin.graph.operators import compute_inverse_sqrt
from s3gcl_plugin.nn.chebyshev_filter import build_cosine_filter
from s3gcl_plugin.options import validate_integer


class CosineChebConv(MessagePassing):
    r"""The cosine-parameterised Chebyshev convolution of
    `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_ (Eq. 5 to 7).

    .. math::
        X' = g(L) X \Theta + b, \qquad g(L) = \frac{w_0}{2} + \sum_{k=1}^K w_k T_k(L - I)

    :math:`L = I - D^{-1/2} A D^{-1/2}` is the normalised Laplacian. The weights :math:`w_k` make
    :math:`g` take the value :math:`\gamma_j` at the j-th of the K + 1 Chebyshev points:

    .. math::
        \gamma_j = \beta_a \mp \frac{\beta_b}{2} \left(1 - \cos \frac{j \pi}{K}\right)

    with the minus sign for a low-pass filter. The scalars :math:`\beta_a, \beta_b \ge 0` are
    learned, so :math:`\gamma` stays monotonic in training.

    `K` is the degree of the polynomial, as in the paper, so the layer reaches `K` hops.
    :class:`~torch_geometric.nn.conv.ChebConv` counts terms: its `K + 1` has the same reach.

    As in `ChebConv`, self-loops are ignored, the weights of repeated edges add up, and edges are
    not symmetrised. A message follows its edge, divided by the square roots of the source's
    out-degree and the target's in-degree. :math:`g` is a frequency response only on an undirected
    graph, so apply :class:`~torch_geometric.transforms.ToUndirected` to a directed one.

    Args:
        in_channels: Size of each input sample, or -1 to derive it from the first input.
        out_channels: Size of each output sample.
        K: The degree of the polynomial, at least 1.
        high_pass: Whether the filter is high-pass. By default it is low-pass.
        bias: Whether the layer learns an additive bias.
        **kwargs: Additional arguments of :class:`~torch_geometric.nn.conv.MessagePassing`.

    Shapes:
        - **input:** node features [N, in_channels], edge indices [2, E] or a sparse transposed
          adjacency matrix [N, N], edge weights [E] *(optional, with edge indices only)*
        - **output:** node features [N, out_channels]

    Example:
        >>> import torch
        >>> from s3gcl_plugin.nn import CosineChebConv
        >>> conv = CosineChebConv(8, 4, K=3, high_pass=True)
        >>> conv
        CosineChebConv(8, 4, K=3, high_pass=True)
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> conv(torch.randn(3, 8), edge_index).shape
        torch.Size([3, 4])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int,  # noqa: N803
        high_pass: bool = False,
        bias: bool = True,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("aggr", "add")
        super().__init__(**kwargs)

        self.in_channels = in_channels
        self.out_channels = out_channels
        self.K = validate_integer("K", K, at_least=1)
        self.high_pass = high_pass
        self.lin = Linear(in_channels, out_channels, bias=False, weight_initializer="glorot")
        self.filter = build_cosine_filter(self.K, high_pass)
        if bias:
            self.bias = nn.Parameter(torch.empty(out_channels))
        else:
            self.register_parameter("bias", None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Reset all learnable parameters."""
        super().reset_parameters()
        self.lin.reset_parameters()
        self.filter.reset_parameters()
        zeros(self.bias)

    def forward(self, x: Tensor, edge_index: Adj, edge_weight: OptTensor = None) -> Tensor:
        """Return g(L) x Θ + b."""
        num_nodes: int = x.shape[self.node_dim]
        if not is_sparse(edge_index):
            edge_weight = self._normalize_weights(edge_index, edge_weight, num_nodes)
        elif edge_weight is None:
            edge_index = self._normalize_sparse_adjacency(edge_index, num_nodes)
        else:
            raise ValueError("edge_weight must be None with a sparse adj_t, which has its own.")

        def propagate_features(features: Tensor) -> Tensor:
            # propagate_type: (x: Tensor, edge_weight: OptTensor)
            return self.propagate(edge_index, x=features, edge_weight=edge_weight)

        out = self.filter.apply_polynomial(self.lin(x), propagate_features)
        if self.bias is not None:
            out = out + self.bias
        return out

    def message(self, x_j: Tensor, edge_weight: Tensor) -> Tensor:
        return edge_weight.view(-1, 1) * x_j

    def message_and_aggregate(self, adj_t: Adj, x: Tensor) -> Tensor:
        return spmm(adj_t, x, reduce=self.aggr)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self.in_channels}, {self.out_channels}, "
            f"K={self.K}, high_pass={self.high_pass})"
        )

    def _normalize_weights(
        self, edge_index: Tensor, edge_weight: OptTensor, num_nodes: int
    ) -> Tensor:
        """Return the entries [E] of I - L."""
        row, col = edge_index.long()
        # A self-loop gets the weight 0 but stays listed, so an explainer's edge mask stays aligned.
        weight = (row != col).to(self.filter.coefficients.dtype)
        if edge_weight is not None:
            weight = weight * edge_weight.to(weight.dtype).reshape_as(weight)
        row_scale = compute_inverse_sqrt(scatter(weight, row, dim_size=num_nodes))
        col_scale = compute_inverse_sqrt(scatter(weight, col, dim_size=num_nodes))
        return row_scale[row] * weight * col_scale[col]

    def _normalize_sparse_adjacency(self, adj_t: Adj, num_nodes: int) -> Tensor:
        """Return the transpose of I - L as a CSR tensor."""
        indices, values = to_edge_index(adj_t)
        values = self._normalize_weights(indices, values, num_nodes)
        size = (num_nodes, num_nodes)
        normalized = torch.sparse_coo_tensor(indices, values, size, check_invariants=False)
        return normalized.coalesce().to_sparse_csr()
