"""Fitting `probe.head` on a run's split."""

from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.datasets.splits import list_node_graphs
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.linear_probe import fit_linear_probe
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.evaluation.options import ProbeOptions
from s3gcl_plugin.evaluation.targets import build_target
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.pipeline.heads.base import Head
from s3gcl_plugin.pipeline.heads.linear import LinearHead
from s3gcl_plugin.tensors.randomness import use_seed


class Probe:
    """The head on a method's embeddings of one graph. It is refitted whenever they change.

    It is fitted on the training labels and selected on the validation labels. It reads no test
    label.

    Args:
        data: The graph, with its masks and any cold-start nodes.
        method: The method that embeds the nodes.
        num_classes: The number of classes, or `None` for regression.
    """

    head: Head
    _outputs: Tensor

    def __init__(self, data: Data, method: Method, num_classes: int | None) -> None:
        if data.y.numel() != data.num_nodes:
            raise InputError(f"model.type {cfg.model.type} needs one label for each node.")
        self.options = read_options(ProbeOptions)
        self.method = method
        self.device = data.x.device if self.options.head == "linear" else torch.device("cpu")
        self.node_graphs = list_node_graphs(data)
        self.graph = to_graph(data, self.device)

        classes = None
        if num_classes is not None:
            classes = data.get("classes") or range(num_classes)
        self.target = build_target(data.y[data.train_mask], classes, data.get("label_name", ""))
        self._checksum: Tensor | None = None

    @torch.no_grad()
    def compute_outputs(self, z: Tensor) -> Tensor:
        """Return the head's outputs for the embeddings `z`, in which cold-start nodes come last."""
        checksum = z.sum(0).cpu()
        if not checksum.isfinite().all():
            raise InputError("The embeddings became NaN. Try a lower optim.base_lr.")
        if self._checksum is None or not checksum.equal(self._checksum):
            node_inputs = self._build_node_inputs(z)
            self.head = self._fit_head(train_inputs=node_inputs[0], scored_inputs=node_inputs[-1])
            self._outputs = torch.cat([self.head(inputs, self.target) for inputs in node_inputs])
            self._checksum = checksum
        return self._outputs.to(z.device)

    def _build_node_inputs(self, z: Tensor) -> list[NodeInputs]:
        """Return the inputs of each of `node_graphs`, with its training labels only."""
        node_counts = [data.num_nodes for data in self.node_graphs]
        embeddings = z.float().to(self.device).split(node_counts)
        graphs = [self.graph]
        for cold_start_data in self.node_graphs[1:]:
            graphs.append(Graph.from_features(cold_start_data.x.float().to(self.device)))
        labels = [self._get_split_labels(data, "train") for data in self.node_graphs]
        return list(map(NodeInputs, graphs, embeddings, labels, strict=True))

    def _get_split_labels(self, data: Data, split: str) -> Tensor:
        """Return the labels of `data`, with those outside `split` marked as missing."""
        y = data.y.flatten() if self.target.classes else data.y.flatten().double()
        return self.target.mask_labels(y, ~data[f"{split}_mask"]).to(self.device)

    def _fit_head(self, train_inputs: NodeInputs, scored_inputs: NodeInputs) -> Head:
        val_labels = self._get_split_labels(self.node_graphs[-1], "val")
        val_inputs = replace(scored_inputs, y=val_labels)
        max_nodes = self.options.max_nodes
        if self.options.head == "linear":
            readout = self.method.build_readout(self.graph.num_nodes)
            weight, bias = fit_linear_probe(
                train_inputs, val_inputs, self.target, self.method.parts, readout, max_nodes
            )
            return LinearHead(weight=weight, bias=bias, **readout.config)

        # Imported here, so that a run with a linear probe starts faster.
        from s3gcl_plugin.pipeline.ensemble.fitting import fit_ensemble

        cold_start_inputs = None if scored_inputs is train_inputs else val_inputs
        val_y = self._get_split_labels(self.node_graphs[0], "val")
        with use_seed(cfg.seed):
            fit = fit_ensemble(train_inputs, self.target, max_nodes, cold_start_inputs, val_y=val_y)
        return fit.ensemble


def to_graph(data: Data, device: torch.device) -> Graph:
    """Return the features and edges of `data` on `device`, with its nodes' ids."""
    x = data.x.float().to(device)
    edge_index = data.edge_index.to(device)
    edge_weight = None if data.edge_weight is None else data.edge_weight.float().to(device)
    blocks = data.get("blocks") or ()
    return Graph(x, edge_index, edge_weight, blocks, get_node_ids=lambda: _list_node_ids(data))


def _list_node_ids(data: Data) -> list[str]:
    """Return the ids from a user's table, or else the nodes' indices in the source graph."""
    source_indices = range(data.num_nodes)
    if "cold_start_graph" in data:
        source_indices = data.original_index.tolist()
    if not hasattr(data.get("ids"), "text"):
        return [str(index) for index in source_indices]
    source_ids = data.ids.text.to_pylist()
    return [source_ids[index] for index in source_indices]
