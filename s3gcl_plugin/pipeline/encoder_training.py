"""Training the encoder on a user's graph."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.gsr import GSROptions, refine_graph
from s3gcl_plugin.methods.s3gcl import S3GCL, S3GCLOptions
from s3gcl_plugin.methods.training import OptimOptions, remove_labels, train_method
from s3gcl_plugin.nn.mlp_encoder import MLPEncoder
from s3gcl_plugin.progress import progress_logger


@dataclass(frozen=True)
class TrainingSettings:
    """The settings for training S3GCL.

    Attributes:
        s3gcl: The options of the method.
        optim: The options of the optimiser.
        gsr: The options with which GSR refines the graph first, or `None` for no refinement.
        seed: The seed of all random numbers.
        device: The device to train on.
    """

    s3gcl: S3GCLOptions
    optim: OptimOptions
    gsr: GSROptions | None
    seed: int
    device: torch.device


def train_encoder(graph: Graph, y: Tensor | None, training: TrainingSettings) -> MLPEncoder:
    """Return the trained encoder, on the CPU. S3GCL reads only the homophily of the labels `y`."""
    progress_logger.info("Training S3GCL.")
    graph = graph.drop_rare_terms().to(training.device)
    if training.gsr is not None:
        graph = refine_graph(graph, training.gsr, y)
    graph = remove_labels(graph, y)
    build_method = partial(S3GCL, graph.x.shape[1], options=training.s3gcl)
    method = train_method(build_method, graph, training.optim, training.seed, _log_epoch)
    return method.encoder.cpu()


def _log_epoch(epoch: int, num_epochs: int, loss: float) -> None:
    progress_logger.info(f"Training S3GCL: epoch {epoch + 1} of {num_epochs}, loss {loss:.3f}.")
