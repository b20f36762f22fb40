"""The base class of the methods that learn node embeddings without labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, ClassVar, Self

import torch
from torch import Tensor, nn

from s3gcl_plugin.graph.adjacency_rows import choose_adjacency_rank
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graph.validation import convert_features, validate_edge_index
from s3gcl_plugin.losses.cross_pass import Loss
from s3gcl_plugin.methods.state import convert_attributes
from s3gcl_plugin.methods.training.loop import EpochCallback, train_method
from s3gcl_plugin.methods.training.options import OptimOptions
from s3gcl_plugin.methods.training.steps import build_training_graph
from s3gcl_plugin.nn.inits import reset_module
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.options import validate_integer
from s3gcl_plugin.tensors.randomness import seed_global_generators

if TYPE_CHECKING:
    from torch_geometric.data import Data


class Method(nn.Module, ABC):
    """Base class of the methods that learn node embeddings without labels.

    A subclass sets `parts`, and implements :meth:`loss` and :meth:`embed`. It then trains with
    :meth:`fit`, in a custom loop or under GraphGym. The graph that it receives has `x`,
    `edge_index`, `edge_weight` and `num_nodes`, and no labels.

    `to()` also converts the tensors that :meth:`prepare` stores in attributes, directly or inside
    tuples and dataclasses. They are not part of the `state_dict`.

    Attributes:
        parts: The widths of the one or two parts of an embedding. The probe weights each part.
        hops: The number of hops of the readout that follows :meth:`embed`.
        batch_size: The number of nodes in a step, or 0 for all. :meth:`prepare` may set it.
        max_steps: With mini-batches, the epoch that reaches this many steps is the last. 0 is no
            limit.
        default_optim: The optimiser settings that :meth:`fit` uses by default.
        default_max_steps: The `max_steps` that :meth:`fit` uses if `epochs` is `None`.
        uses_global_generator: Whether a layer may draw from torch's global generator, as stock
            layers do. :meth:`fit` then seeds and restores that generator, and such fits run one
            at a time. It is `False` in the built-in methods, so set it in a subclass of one that
            adds a stock random layer.

    Example:
        >>> import torch
        >>> from torch_geometric.data import Data
        >>> from s3gcl_plugin.methods import Method
        >>> class Autoencoder(Method):
        ...     def __init__(self, in_channels, out_channels):
        ...         super().__init__()
        ...         self.parts = (out_channels,)
        ...         self.encoder = torch.nn.Linear(in_channels, out_channels)
        ...         self.decoder = torch.nn.Linear(out_channels, in_channels)
        ...
        ...     def embed(self, graph):
        ...         return self.encoder(graph.x)
        ...
        ...     def loss(self, graph, nodes=None):
        ...         return (self.decoder(self.embed(graph)) - graph.x).square().mean()
        >>> data = Data(x=torch.eye(4), edge_index=torch.tensor([[0, 1], [1, 2]]))
        >>> Autoencoder(4, 2).fit(data, epochs=3).embed(data).shape
        torch.Size([4, 2])
    """

    parts: tuple[int, ...]
    hops: int = 0
    batch_size: int = 0
    max_steps: int = 0
    default_optim: ClassVar[OptimOptions] = OptimOptions()
    default_max_steps: ClassVar[int] = 0
    uses_global_generator: bool = True

    def fit(
        self,
        data: Data | Graph,
        *,
        epochs: int | None = None,
        lr: float | None = None,
        weight_decay: float | None = None,
        seed: int | None = 0,
        on_epoch: EpochCallback | None = None,
    ) -> Self:
        """Reset the parameters, and train the method on the device of `data`.

        Each call starts from new parameters. To continue training, optimise :meth:`loss`.

        Args:
            data: A graph with `x` [N, F], `edge_index` [2, E] and optionally `edge_weight` [E].
                Edges are treated as undirected. A method that adds self-loops gives them the
                weight 1, as `GCNConv` does. If `data` has a `train_mask` [N], the classes `y`
                under that mask give one number, the homophily. No other label is read.
            epochs: The number of epochs. `None` is the method's default.
            lr: The learning rate of the first epoch. `None` is the method's default.
            weight_decay: The L2 penalty. `None` is the method's default.
            seed: The seed of the initial parameters and of training. The global generators keep
                their state. `None` draws the seed from torch's global generator.
            on_epoch: Called after each epoch with its index, the number of epochs and its loss.

        Returns:
            The method itself, in evaluation mode.

        Raises:
            InputError: An argument is out of range, `data` is invalid, or the loss is not finite.
        """
        graph = build_training_graph(data)
        overrides = {"max_epoch": epochs, "base_lr": lr, "weight_decay": weight_decay}
        keywords = {name: value for name, value in overrides.items() if value is not None}
        optim = OptimOptions.from_arguments(self.default_optim, keywords)
        default_max_steps = self.default_max_steps if epochs is None else 0
        if seed is None:
            seed = int(torch.randint(2**31, (), device="cpu"))
        seed = validate_integer("seed", seed, at_least=0, below=2**63)

        def reset_method() -> Method:
            self.reset_parameters()
            return self.train()

        global_seed = seed_global_generators(seed, graph.x.device)
        with global_seed if self.uses_global_generator else nullcontext():
            train_method(reset_method, graph, optim, seed, on_epoch, default_max_steps)
        return self

    def reset_parameters(self) -> None:
        """Reinitialise the submodules. Override it to reinitialise any other parameter."""
        for module in self.children():
            reset_module(module)

    def prepare(self, graph: Graph) -> None:
        """Precompute what every step needs. It runs once before training, on the device."""

    @abstractmethod
    def loss(self, graph: Graph, nodes: Tensor | None = None) -> Loss | Tensor:
        """Return the loss of one step, as a scalar or as a `Loss` with named terms to log.

        Args:
            graph: The graph that was passed to :meth:`prepare`.
            nodes: The indices [B] of the mini-batch, or `None` for all nodes.
        """

    @abstractmethod
    def embed(self, graph: Graph) -> Tensor:
        """Return the embeddings [N, sum(parts)] of any graph with the same feature columns."""

    def forward(self, x: Tensor, edge_index: Tensor, edge_weight: Tensor | None = None) -> Tensor:
        """Return the embeddings [N, sum(parts)] of the nodes with the features `x` [N, F]."""
        features = convert_features(x)
        edge_index = validate_edge_index(edge_index, len(features))
        if edge_weight is not None:
            edge_weight = torch.as_tensor(edge_weight)
        return self.embed(Graph(features, edge_index, edge_weight))

    def build_readout(self, num_nodes: int) -> Readout:
        """Return the readout that follows :meth:`embed`, for a graph of `num_nodes` nodes."""
        return Readout(self.hops, choose_adjacency_rank(num_nodes))

    def responses(self, eigenvalues: Tensor) -> dict[str, Tensor]:
        """Return each spectral filter's gain at `eigenvalues` of the Laplacian, for the log."""
        return {}

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        convert_attributes(self, fn)
        return super()._apply(fn, recurse)
