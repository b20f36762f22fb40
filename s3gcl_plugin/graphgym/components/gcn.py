"""`model.type gcn`: the plain supervised GCN, fast on sparse features."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.splits import SPLITS
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.operators import add_self_loops, build_adjacency, normalize_symmetric
from s3gcl_plugin.graph.sampling import restrict_operator
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.methods.gsr.editing import ENCODER_BIAS, ENCODER_WEIGHT
from s3gcl_plugin.methods.scaling import GCN_SCALINGS, scale_for_gcn
from s3gcl_plugin.nn.gcn import GCN
from s3gcl_plugin.options import Options, option
from s3gcl_plugin.tensors.sparse import Features, SparseMatrix, choose_layout

_LAYER_TYPES = ("gcnconv", "generalconv")  # the latter is GraphGym's default


@dataclass(frozen=True)
class GCNOptions(Options):
    """The options of `model.type gcn`, beside `gnn.layers_mp`, `dim_inner` and `dropout`."""

    group = "gcn"

    scaling: str = option(
        "auto",
        "How features are scaled: `none`, rows of `unit` norm or unit `sum`, or `balanced` "
        "columns, which is tf-idf if most entries are zero and z-scores if not. `auto` leaves word "
        "counts as they are, and takes z-scores of other features.",
        choices=GCN_SCALINGS,
    )
    input_dropout: float = option(0.5, "Dropout of the features.", at_least=0, below=1)
    self_weight: float = option(
        1.0, "The weight λ of a node's own features, in A + λI. Noisy edges need more.", above=0
    )
    batch_norm: bool = option(False, "Apply batch normalisation in each hidden layer.")


class GCNNetwork(nn.Module):
    """`gnn.layers_mp` GCN layers, of which the last gives the predictions.

    It honours edge weights, and builds its operator and its sparse features once. Its first layer
    is initialised from GSR's encoder if the transform has stored one on the graph.
    """

    is_started: Tensor

    def __init__(self, dim_in: int, dim_out: int) -> None:
        super().__init__()
        _check_config()
        self.options = read_options(GCNOptions)
        hidden_widths = [cfg.gnn.dim_inner] * (cfg.gnn.layers_mp - 1)
        self.gcn = GCN(
            [dim_in, *hidden_widths, dim_out],
            cfg.gnn.dropout,
            self.options.input_dropout,
            batch_norm=self.options.batch_norm,
        )
        self.inputs: tuple[Features, SparseMatrix] | None = None
        # A checkpoint stores this flag, so its weights are never replaced by the encoder's.
        self.register_buffer("is_started", torch.tensor(False))

    @torch.inference_mode(False)
    @torch.no_grad()
    def prepare(self, data: Data) -> tuple[Features, SparseMatrix]:
        """Set the graph that all later batches refer to, and return its features and operator."""
        if data.x is None:
            raise InputError("model.type gcn needs node features.")
        x = data.x.to_dense().to(torch.float32, copy=data.x.is_inference())
        features = scale_for_gcn(choose_layout(x), self.options.scaling)
        edge_weight = None if data.edge_weight is None else data.edge_weight.float()
        adjacency = build_adjacency(data.edge_index, edge_weight, len(x))
        adjacency = adjacency.with_values(adjacency.values / self.options.self_weight)
        operator = normalize_symmetric(add_self_loops(adjacency))
        self.inputs = (features, operator)

        if ENCODER_WEIGHT in data and not self.is_started:
            self.gcn.load_first_layer(data[ENCODER_WEIGHT], data.get(ENCODER_BIAS))
        self.is_started.fill_(True)
        # Indexing by a mask would synchronise with a GPU at every step.
        self.split_indices = {split: data[f"{split}_mask"].nonzero()[:, 0] for split in SPLITS}
        return self.inputs

    def forward(self, batch: Data) -> tuple[Tensor, Tensor]:
        x, operator = self.inputs or self.prepare(batch)  # PyG's own runner has no set-up step
        nodes = self.split_indices[batch.split]
        if "n_id" in batch:  # a sampled subgraph, which keeps the whole graph's normalisation
            x = x[batch.n_id]
            operator = restrict_operator(operator, batch.n_id)
            nodes = batch[f"{batch.split}_mask"]
        outputs = self.gcn(x, operator)
        return outputs[nodes], batch.y[nodes]


def _check_config() -> None:
    if cfg.dataset.task != "node":
        raise InputError("model.type gcn is for node tasks.")
    if cfg.gnn.layers_mp < 1:
        raise InputError("model.type gcn needs gnn.layers_mp of at least 1.")
    if cfg.gnn.layer_type not in _LAYER_TYPES:
        raise InputError(
            f"model.type gcn has GCN layers only. For gnn.layer_type {cfg.gnn.layer_type}, set "
            "model.type gnn."
        )
