"""S3GCL's options."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.adjacency_rows import choose_adjacency_rank
from s3gcl_plugin.methods.s3gcl.defaults import (
    DEFAULT_BATCH_SIZE,
    DEFAULT_SKIP_CHANNELS,
    MAX_FULL_BATCH_NODES,
    choose_hops,
    choose_widths,
)
from s3gcl_plugin.nn.feature_scaler import SCALINGS
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.options import Options, automatic_option, option
from s3gcl_plugin.tensors.precision import PRECISIONS

_MIN_BATCH_SIZE = 8


class Sizes(NamedTuple):
    """The options whose automatic values depend on the number of features."""

    hidden_channels: int
    out_channels: int
    readout_hops: int


@dataclass(frozen=True)
class S3GCLOptions(Options):
    """The options of :class:`~s3gcl_plugin.methods.S3GCL`, and of `model.type s3gcl`.

    Example:
        >>> from s3gcl_plugin.methods import S3GCL, S3GCLOptions
        >>> S3GCL(10, S3GCLOptions(hidden_channels=32, out_channels=16))
        S3GCL(10, hidden_channels=32, out_channels=16, skip_channels=10)
    """

    group = "s3gcl"

    scaling: str = option(
        "auto",
        "How features are scaled: `unit` rows, `tfidf`, `standard` columns, or `none`. `auto` is "
        "`standard` unless the features look like word counts; then `tfidf`, or `unit` on a graph "
        "of under 1,000 nodes. With text or vector columns, it scales each block on its own.",
        choices=("auto", *SCALINGS),
    )
    hidden_channels: int | None = automatic_option(
        int,
        "The width of the MLP's hidden layer. By default it grows with the number of features.",
        at_least=1,
    )
    out_channels: int | None = automatic_option(
        int,
        "The width of the MLP's output and of each view. By default it grows with the number of "
        "features.",
        at_least=1,
    )
    skip_channels: int | None = automatic_option(
        int,
        "The number of leading components of the features that are concatenated to the MLP's "
        f"output. By default it is {DEFAULT_SKIP_CHANNELS}, or all features if that many explain "
        "little of their variance.",
        at_least=0,
    )
    input_dropout: float = option(0.2, "Dropout of the MLP's input.", at_least=0, below=1)
    last_layer: str = option(
        "solved",
        "`solved` sets the MLP's last layer by a ridge regression to each node's positives, so far "
        "fewer steps are needed. `trained` follows the paper, and is used with a plugin's loss.",
        choices=("solved", "trained"),
    )
    ridge: float = option(
        0.15,
        "That regression's L2 penalty, as a fraction of the hidden units' variance.",
        at_least=1e-5,
    )
    projector: bool = option(False, "Add a linear layer after the MLP, during training only.")

    low_filter: str = option(
        "cheb_low", "The filter of the low-pass view. Under GraphGym it can be any layer."
    )
    high_filter: str = option(
        "cheb_high", "The filter of the high-pass view. Under GraphGym it can be any layer."
    )
    order: int = option(10, "K, the degree of the Chebyshev filters.", at_least=1, at_most=100)
    propagation: str = option(
        "once",
        "When the filters pass messages: `once` before training, at `each_step` after dropout as "
        "in the authors' code, or `after_mlp` as in Eq. 8.",
        choices=("once", "each_step", "after_mlp"),
    )
    rank: int = option(
        128, "The rank of the low-rank features that are filtered, or 0 for all.", at_least=0
    )
    role_inputs: bool = option(
        False,
        "Also filter the nodes' structural role features, so that the MLP learns to predict them. "
        "That helps where classes follow roles, and hurts where they follow communities.",
    )
    view_dropout: float = option(0.0, "Dropout in the filtered views.", at_least=0, below=1)

    loss: str = option(
        "cross_pass",
        "The loss. Under GraphGym it can be a plugin's that takes views and positives.",
    )
    alpha: float | None = automatic_option(
        float,
        "α, the weight of the low-pass term. By default the training nodes' homophily sets it.",
        at_least=0,
        at_most=1,
    )
    temperature: float = option(
        0.6, "The loss's temperature τ. A lower one emphasises the hardest negatives.", above=0
    )
    positive_hops: int = option(
        2, "The length of the random walk to a structural positive.", at_least=1
    )
    k: int = option(
        20,
        "The number of a node's semantic positives: the nodes with the nearest features.",
        at_least=1,
        at_most=1000,
    )
    self_positive: bool = option(True, "Count a node among its own positives.")
    negatives: int = option(512, "The number of sampled negatives, or 0 for all.", at_least=0)
    skip_positives: bool = option(
        False, "Exclude a node's positives from its denominator, as the authors' code does."
    )

    readout: str = option(
        "mlp",
        "What is classified. `mlp` uses a node's features alone. `graph` adds features of "
        "its neighbourhood, and needs edges at prediction time. `auto` uses edges wherever there "
        "are any: it is `graph` under GraphGym, and `s3gcl fit` fits a model for both cases.",
        choices=("mlp", "graph", "auto"),
    )
    readout_hops: int | None = automatic_option(
        int,
        "The number of hops of the `graph` readout. By default it is 2, or 6 with few features.",
        at_least=1,
        at_most=16,
    )
    readout_neighbors: int = option(
        0,
        "The `graph` readout's diffusion also follows light edges to this many nodes with the "
        "nearest embeddings. That helps on a graph of many small components. The ensemble "
        "does not read them.",
        at_least=0,
        at_most=1000,
    )
    batch_size: int | None = automatic_option(
        int,
        "The number of nodes in a step, or 0 for all. By default it is all up to "
        f"{MAX_FULL_BATCH_NODES:,} nodes, and {DEFAULT_BATCH_SIZE:,} above.",
        at_least=0,
    )
    max_steps: int = option(
        0,
        "With mini-batches, the run ends with the epoch that reaches this many steps, if that is "
        "before `optim.max_epoch`. 0 is no limit.",
        at_least=0,
    )
    precision: str = option(
        "auto",
        "The precision of training. `auto` is bf16 where the processor has it.",
        choices=PRECISIONS,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size and self.batch_size < _MIN_BATCH_SIZE:
            raise InputError(
                f"s3gcl.batch_size must be at least {_MIN_BATCH_SIZE}, but is {self.batch_size}."
            )

    def choose_sizes(self, in_channels: int) -> Sizes:
        """Return the widths and hops, with the automatic ones chosen for `in_channels`."""
        hidden_channels, out_channels = choose_widths(in_channels)
        return Sizes(
            self.hidden_channels or hidden_channels,
            self.out_channels or out_channels,
            self.readout_hops or choose_hops(in_channels),
        )

    def build_readout(self, in_channels: int, num_nodes: int, needs_graph: bool) -> Readout:
        """Return the `graph` readout for a graph of this size, or else the `mlp` readout."""
        hops = self.choose_sizes(in_channels).readout_hops if needs_graph else 0
        return Readout(hops, choose_adjacency_rank(num_nodes), self.readout_neighbors)

    def resolve_sizes(self, in_channels: int) -> S3GCLOptions:
        """Return a copy of the options with the values of :meth:`choose_sizes`."""
        return replace(self, **self.choose_sizes(in_channels)._asdict())
