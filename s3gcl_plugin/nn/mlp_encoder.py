"""The MLP that embeds a node from its features alone."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from s3gcl_plugin.graph.validation import convert_layer_input
from s3gcl_plugin.nn.feature_scaler import FeatureScaler
from s3gcl_plugin.tensors.linear import FrozenLinear, Linear
from s3gcl_plugin.tensors.randomness import generator_for
from s3gcl_plugin.tensors.sparse import Features, drop_features

# For so few rows, fusing BatchNorm into the weights costs more than it saves.
_MAX_UNFUSED_ROWS = 128
_ROW_CHUNK_SIZE = 2048


class MLPEncoder(nn.Module):
    r"""The full-pass encoder of `S3GCL <https://proceedings.mlr.press/v235/wan24g.html>`_.

    It embeds a node from its scaled features :math:`\tilde{x}` alone, so inference needs no edges:

    .. math::
        h = \mathrm{ReLU}(\mathrm{BatchNorm}(\tilde{x} W_1)) W_2 + b, \qquad
        z = \frac{h}{\lVert h \rVert} \, \Vert \, \tilde{x} S

    The fixed projection :math:`S` is an extension of the paper. It preserves information that the
    MLP learns to discard, which cold-start nodes and heterophilic graphs need. If `scaler`
    normalises rows, :math:`\tilde{x} S` is normalised too.

    Args:
        in_channels: Size of each input sample.
        hidden_channels: Size of the hidden layer.
        mlp_channels: Size of the MLP's output :math:`h`.
        skip_channels: Number of columns of :math:`S`.
        dropout: Dropout probability of the features.

    Attributes:
        scaler: The feature scaling. It is the identity until it is fitted.
        skip: The buffer :math:`S` [in_channels, skip_channels]. It is zero until it is set.

    Shapes:
        - **input:** node features [N, in_channels]. A sparse torch tensor is made dense, and a
          SciPy matrix stays sparse.
        - **output:** embeddings [N, mlp_channels + skip_channels]

    Example:
        >>> import torch
        >>> from s3gcl_plugin.nn import MLPEncoder
        >>> encoder = MLPEncoder(in_channels=8, hidden_channels=16, mlp_channels=4)
        >>> encoder(torch.randn(5, 8)).shape
        torch.Size([5, 4])
    """

    skip: Tensor

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        mlp_channels: int,
        skip_channels: int = 0,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.hidden_channels = hidden_channels
        self.mlp_channels = mlp_channels
        self.dropout = dropout
        self.scaler = FeatureScaler(in_channels)
        # The transpose of `nn.Linear`'s layout, because a sparse product reads whole rows.
        self.weight = nn.Parameter(torch.empty(in_channels, hidden_channels, dtype=torch.float32))
        self._reset_first_layer()
        self.norm = nn.BatchNorm1d(hidden_channels, dtype=torch.float32)
        self.output = Linear(hidden_channels, mlp_channels)
        self.register_buffer("skip", torch.zeros(in_channels, skip_channels, dtype=torch.float32))

    def reset_parameters(self) -> None:
        """Reset all learnable parameters. The fitted `scaler` and `skip` are unchanged."""
        self._reset_first_layer()
        self.norm.reset_parameters()
        self.output.reset_parameters()

    @property
    def skip_channels(self) -> int:
        """The number of columns of `skip`."""
        return self.skip.size(1)

    @property
    def out_channels(self) -> int:
        """The size of an embedding."""
        return self.mlp_channels + self.skip_channels

    @property
    def parts(self) -> tuple[int, ...]:
        """The widths of an embedding's MLP block and, if it has one, its skip block."""
        if self.skip_channels:
            return (self.mlp_channels, self.skip_channels)
        return (self.mlp_channels,)

    @property
    def config(self) -> dict[str, int]:
        """The constructor arguments that determine the shapes of the state."""
        return {
            "in_channels": self.in_channels,
            "hidden_channels": self.hidden_channels,
            "mlp_channels": self.mlp_channels,
            "skip_channels": self.skip_channels,
        }

    def forward(self, x: Features) -> Tensor:
        """Embed the features `x` [N, in_channels], dense or sparse, as [N, out_channels]."""
        x = convert_layer_input(x, self.in_channels, self.weight.dtype)
        scaled = self.scaler(x)
        mlp_output = self.compute_full_pass(scaled)
        skip_output = scaled @ self.skip if self.skip_channels else None
        return torch.cat(self._normalize_outputs(mlp_output, skip_output), 1)

    def compute_full_pass(self, scaled: Features) -> Tensor:
        """Return the full-pass view [N, mlp_channels] of features that are already `scaled`."""
        return self.output(self.compute_hidden(scaled))

    def compute_hidden(self, scaled: Features) -> Tensor:
        """Return the hidden layer [N, hidden_channels] of features that are already `scaled`."""
        dropped = drop_features(scaled, self.dropout, self.training)
        return self.norm(dropped @ self.weight).relu_()

    @torch.no_grad()
    def embed(self, x: Features) -> Tensor:
        """Return :meth:`forward` of `x` without a gradient, in chunks that fit the CPU's cache.

        The encoder must be in evaluation mode.
        """
        x = convert_layer_input(x, self.in_channels, self.weight.dtype)
        if len(x) <= _MAX_UNFUSED_ROWS:
            return self(x)
        first_layer = self._fuse_batch_norm()
        second_layer = FrozenLinear(self.output.weight.T, self.output.bias)
        skip_layer = FrozenLinear(self.skip)
        z = self.weight.new_empty(len(x), self.out_channels)
        for start in range(0, len(x), _ROW_CHUNK_SIZE):
            rows = slice(start, start + _ROW_CHUNK_SIZE)
            scaled = self.scaler(x[rows])
            mlp_output = second_layer(first_layer(scaled).relu_())
            skip_output = skip_layer(scaled) if self.skip_channels else None
            torch.cat(self._normalize_outputs(mlp_output, skip_output), 1, out=z[rows])
        return z

    def extra_repr(self) -> str:
        arguments = self.config | {"dropout": self.dropout}
        return ", ".join(f"{name}={value}" for name, value in arguments.items())

    def _reset_first_layer(self) -> None:
        bound = self.in_channels**-0.5
        nn.init.uniform_(self.weight, -bound, bound, generator_for(self.weight.device))

    def _fuse_batch_norm(self) -> FrozenLinear:
        """Return the first layer and BatchNorm's evaluation mode as one affine map."""
        mean = self.norm.get_buffer("running_mean")
        variance = self.norm.get_buffer("running_var")
        scale = self.norm.weight * (variance + self.norm.eps).rsqrt()
        return FrozenLinear(self.weight * scale, self.norm.bias - mean * scale)

    def _normalize_outputs(self, mlp_output: Tensor, skip_output: Tensor | None) -> list[Tensor]:
        dtype = self.weight.dtype  # under autocast, the outputs have a lower precision
        blocks = [F.normalize(mlp_output.to(dtype))]
        if skip_output is not None:
            blocks.append(self.scaler.normalize_rows_(skip_output.to(dtype)))
        return blocks
