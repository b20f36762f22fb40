"""Polynomial spectral filters, parameterised by their response at the Chebyshev points."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from s3gcl_plugin.graph.operators import build_adjacency, normalize_symmetric
from s3gcl_plugin.tensors.sparse import SparseMatrix

Propagate = Callable[[Tensor], Tensor]
"""Multiplies node features by the normalised adjacency I - L, and returns a new tensor."""


class ChebyshevFilter(nn.Module):
    r"""The spectral filter of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_ (Eq. 5).

    It is the polynomial of the normalised Laplacian :math:`L` that takes the value
    :math:`\gamma_j` at the Chebyshev point :math:`x_j`:

    .. math::
        g(L) = \frac{w_0}{2} + \sum_{k=1}^K w_k T_k(L - I), \qquad
        w_k = \frac{2}{K + 1} \sum_{j=0}^K \gamma_j T_k(x_j)

    :math:`\gamma` is a linear combination of M fixed basis responses, with learned gains that
    cannot change sign. The output is linear in the gains, so :meth:`compute_components` can do
    all the message passing before training.

    The filter treats the graph as undirected and ignores self-loops. A pair of nodes that is
    listed several times keeps its largest weight. For a PyG layer with a weight matrix, see
    :class:`~s3gcl_plugin.nn.CosineChebConv`.

    Args:
        basis: The M basis responses [M, K + 1], from the lowest frequency to the highest.
        gains: Their initial gains [M]. A negative gain stays negative or zero in training.
        learned: Whether the gains require a gradient.

    Shapes:
        - **input:** node features [N, F], edge indices [2, E], edge weights [E] *(optional)*
        - **output:** node features [N, F]

    Example:
        A low-pass filter of order 1 averages the two endpoints of an edge:

        >>> import torch
        >>> from s3gcl_plugin.nn import ChebyshevFilter
        >>> low_pass = ChebyshevFilter(torch.tensor([[0.8536, 0.1464]]), torch.ones(1))
        >>> x = torch.tensor([[1.0], [0.0]])
        >>> edge_index = torch.tensor([[0, 1], [1, 0]])
        >>> low_pass(x, edge_index).detach().round(decimals=2)
        tensor([[0.5000],
                [0.5000]])
    """

    coefficients: Tensor
    signs: Tensor
    initial_magnitudes: Tensor

    def __init__(self, basis: Tensor, gains: Tensor, learned: bool = True) -> None:
        super().__init__()
        if basis.dim() != 2 or gains.shape != basis.shape[:1]:
            raise ValueError(
                "basis and gains must have the shapes [M, K + 1] and [M], but have "
                f"{list(basis.shape)} and {list(gains.shape)}."
            )
        gains = gains.detach().float()
        signs = torch.ones_like(gains).masked_fill(gains < 0, -1)
        self.register_buffer("coefficients", _compute_chebyshev_coefficients(basis))
        self.register_buffer("signs", signs)
        self.register_buffer("initial_magnitudes", gains.abs(), persistent=False)
        self.magnitudes = nn.Parameter(torch.empty_like(gains), requires_grad=learned)
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Restore the initial gains."""
        self.magnitudes.copy_(self.initial_magnitudes)

    @property
    def order(self) -> int:
        """The degree K of the polynomial."""
        return self.coefficients.size(1) - 1

    @property
    def gains(self) -> Tensor:
        """The signed gains [M] of the basis responses."""
        # ReLU and `clamp` have no gradient at 0, the initial value of the high-pass offset.
        return self.signs * self.magnitudes.where(self.magnitudes >= 0, 0)

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Return g(L) x. It is differentiable in `x`, `edge_weight` and the gains."""
        adjacency = build_adjacency(edge_index, edge_weight, len(x))
        return self.apply_operator(x, normalize_symmetric(adjacency))

    def apply_operator(self, x: Tensor, operator: SparseMatrix) -> Tensor:
        """Return g(L) x for a precomputed operator, which saves normalising it on every call.

        Args:
            x: Node features [N, F].
            operator: The normalised adjacency I - L [N, N], such as `Graph.normalized_adjacency`.

        Returns:
            The filtered features [N, F].

        Example:
            >>> import torch
            >>> from s3gcl_plugin.graph.data import Graph
            >>> from s3gcl_plugin.nn import ChebyshevFilter
            >>> graph = Graph(torch.eye(3), torch.tensor([[0, 1], [1, 2]]))
            >>> low_pass = ChebyshevFilter(torch.tensor([[1.0, 0.5, 0.0]]), torch.ones(1))
            >>> low_pass.apply_operator(graph.x, graph.normalized_adjacency).shape
            torch.Size([3, 3])
        """
        return self.apply_polynomial(x, operator.__matmul__)

    def apply_polynomial(self, x: Tensor, propagate: Propagate) -> Tensor:
        """Return g(L) x, by K calls of `propagate`, which multiplies its argument by I - L."""
        weights = self._compute_weights()
        return _evaluate_series(x, propagate, weights[None])[0]

    def compute_components(self, x: Tensor, operator: SparseMatrix) -> Tensor:
        """Return `x` [N, F] filtered by each basis response, as [M, N, F]."""
        return _evaluate_series(x, operator.__matmul__, self.coefficients)

    def mix_components(self, components: Tensor) -> Tensor:
        """Return rows of g(L) x, from the same rows [M, rows, F] of :meth:`compute_components`."""
        return (self.gains[:, None, None] * components).sum(0)

    def compute_response(self, eigenvalues: Tensor) -> Tensor:
        """Return the frequency response g at `eigenvalues` of L, which lie in [0, 2]."""
        weights = self._compute_weights()
        orders = torch.arange(len(weights), device=weights.device)
        shifted = (eigenvalues.to(weights) - 1).clamp(-1, 1)
        polynomials = torch.cos(shifted.acos()[:, None] * orders)
        return (polynomials * weights).sum(1)

    def extra_repr(self) -> str:
        return f"K={self.order}, bases={len(self.signs)}, learned={self.magnitudes.requires_grad}"

    def _compute_weights(self) -> Tensor:
        """Return the weight [K + 1] of each Chebyshev polynomial in g."""
        return (self.gains[:, None] * self.coefficients).sum(0)


def build_cosine_filter(order: int, high_pass: bool) -> ChebyshevFilter:
    """Return S3GCL's filter: γ = a ± b × a cosine ramp, with a and b learned (Eq. 6 and 7)."""
    return _build_ramp_filter(_compute_cosine_ramp(order), high_pass)


def build_linear_filter(order: int, high_pass: bool, learned: bool = True) -> ChebyshevFilter:
    """Return the filter whose γ is linear in the index of the Chebyshev point."""
    ramp = torch.linspace(0, 1, order + 1, dtype=torch.float32)
    return _build_ramp_filter(ramp, high_pass, learned)


def build_free_filter(order: int, high_pass: bool) -> ChebyshevFilter:
    """Return the filter that learns each γ independently, initialised as the cosine filter."""
    ramp = _compute_cosine_ramp(order)
    response = ramp if high_pass else 1 - ramp
    return ChebyshevFilter(torch.eye(order + 1), 2 * response)


def _compute_cosine_ramp(order: int) -> Tensor:
    angles = torch.linspace(0, math.pi, order + 1, dtype=torch.float32)
    return (1 - angles.cos()) / 2


def _build_ramp_filter(ramp: Tensor, high_pass: bool, learned: bool = True) -> ChebyshevFilter:
    basis = torch.stack([torch.ones_like(ramp), ramp])
    gains = ramp.new_tensor([0.0, 2.0] if high_pass else [2.0, -2.0])
    return ChebyshevFilter(basis, gains, learned)


def _compute_chebyshev_coefficients(responses: Tensor) -> Tensor:
    """Return the coefficients [M, K + 1] that interpolate `responses` [M, K + 1]."""
    point_count = responses.size(1)
    orders = torch.arange(point_count, dtype=torch.float64, device=responses.device)
    angles = (point_count - orders - 0.5) * math.pi / point_count
    polynomials = torch.cos(angles[:, None] * orders)
    coefficients = responses.double() @ polynomials * 2 / point_count
    coefficients[:, 0] /= 2
    return coefficients.float()


def _evaluate_series(x: Tensor, propagate: Propagate, weights: Tensor) -> Tensor:
    """Return the sum over k of `weights[m, k]` T_k(L - I) x for each m, as [M, *x.shape]."""
    x = x.to(weights.dtype)
    total = x.new_zeros(len(weights), *x.shape)
    broadcast_shape = (len(weights),) + (1,) * x.dim()
    terms = _iterate_chebyshev_terms(x, propagate)
    with torch.autocast(x.device.type, enabled=False):  # the recurrence accumulates rounding errors
        for weight, term in zip(weights.T, terms, strict=False):
            total.addcmul_(weight.view(broadcast_shape), term)
    return total


def _iterate_chebyshev_terms(x: Tensor, propagate: Propagate) -> Iterator[Tensor]:
    """Yield T_k(L - I) x for k = 0, 1, 2, ..."""
    yield x
    previous = x
    current = propagate(x).neg_()
    while True:
        yield current
        following = propagate(current).mul_(-2).sub_(previous)
        previous, current = current, following
