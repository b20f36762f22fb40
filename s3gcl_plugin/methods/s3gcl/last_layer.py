"""The MLP's last layer in closed form, which saves most of the steps that would train it."""

import torch
from torch import Tensor

from s3gcl_plugin.nn.mlp_encoder import MLPEncoder
from s3gcl_plugin.tensors.linear import multiply_matrices
from s3gcl_plugin.tensors.normalization import normalize_rows
from s3gcl_plugin.tensors.ridge import solve_ridge
from s3gcl_plugin.tensors.sparse import Features


@torch.no_grad()
def solve_last_layer(
    encoder: MLPEncoder, scaled: Features, targets: Tensor, penalty: float
) -> None:
    """Set `encoder.output` by a ridge regression from the hidden layer to `targets` [N, D].

    Args:
        encoder: The encoder, in evaluation mode.
        scaled: Its input [N, F], already scaled.
        targets: The weighted mean of each node's positives. They are centred and normalised,
            because the loss's negatives repel all outputs from the mean.
        penalty: The L2 penalty, as a fraction of a hidden unit's mean variance.
    """
    targets = normalize_rows(targets - targets.mean(0))
    hidden = encoder.compute_hidden(scaled)
    hidden_mean = hidden.mean(0)
    hidden -= hidden_mean
    gram = multiply_matrices(hidden.T, hidden).double()
    moments = multiply_matrices(hidden.T, targets).double()
    absolute_penalty = penalty * gram.diagonal().mean() + 1e-6
    weight = solve_ridge(gram, moments, absolute_penalty).to(hidden.dtype)
    encoder.output.weight.copy_(weight.T)
    encoder.output.bias.copy_(targets.mean(0) - hidden_mean @ weight)
