"""The network that lets GraphGym train a label-free method, and score it with a probe."""

import logging
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch, Data
from torch_geometric.graphgym.config import cfg
from yacs.config import CfgNode

from s3gcl_plugin.datasets.splits import concat_node_attribute, list_node_graphs
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.options import ProbeOptions
from s3gcl_plugin.graphgym.components.link_probe import LinkProbe
from s3gcl_plugin.graphgym.components.probe import Probe
from s3gcl_plugin.graphgym.data.graphs import is_classification
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.registry import Registry
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.methods.training import steps
from s3gcl_plugin.options import Options, option
from s3gcl_plugin.pipeline.serving.model import Model

logger = logging.getLogger(__name__)

PRECOMPUTED_LOSS = "self_supervised"
"""The name of the registered loss that returns a method's own loss to GraphGym."""
CLUSTERING_METRICS = ("nmi", "ari")
"""The metrics that `clustering.enabled` adds to `stats.json`."""
_RESPONSE_POINT_COUNT = 101


@dataclass(frozen=True)
class ClusteringOptions(Options):
    """The evaluation of a label-free network's embeddings by k-means."""

    group = "clustering"

    enabled: bool = option(
        False,
        "Cluster all nodes, and log `nmi` and `ari`. Validation scores the validation nodes, and "
        "the test scores every labelled node.",
    )


def register_components(registry: Registry) -> None:
    """Register what every label-free network needs."""
    registry.options(ProbeOptions)
    registry.options(ClusteringOptions)
    registry.add("loss", PRECOMPUTED_LOSS, _unwrap_precomputed_loss)
    registry.add("optimizer", "fused_adam", _build_fused_adam)
    registry.add("config", "train_mode", _add_train_mode)


class SelfSupervised(nn.Module):
    """A GraphGym network that trains a label-free :class:`~s3gcl_plugin.methods.Method`.

    A training step returns the method's loss, and the method receives no label. A validation or
    test step fits `probe.head` on the current embeddings, and returns its predictions. The network
    reads `dataset.task` (`node` or `link_pred`), `probe.*` and `clustering.*` from GraphGym's
    config. The probe is refitted from the method's weights, so it is not in the `state_dict`.

    Args:
        method: The method that learns the embeddings.
        dim_out: GraphGym's number of outputs, which is 1 for two classes.

    Shapes:
        - **input:** a graph with `x` [N, F], `edge_index` [2, E], `y` [N] and the three masks [N],
          whose `split` is `train`, `val` or `test`
        - **output:** for the M nodes of a validation or test split, the logits [M, C] and the
          labels [M]. Two classes have one logit.

    Attributes:
        probe: The head of a node task, or `None` if the graph has no labels.
        link_probe: The head of a link task, or else `None`.
        terms: The named terms of the latest loss.
        train_predictions: The latest probe's scores of the training nodes, and their labels.

    Example:
        A plugin registers a method as `model.type three_hops`:

        >>> from s3gcl_plugin.graphgym import hookimpl
        >>> from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
        >>> from s3gcl_plugin.methods.baselines import SmoothedFeatures
        >>> def build_network(dim_in, dim_out):
        ...     return SelfSupervised(SmoothedFeatures(dim_in, steps=3), dim_out)
        >>> @hookimpl
        ... def graphgym_register(registry):
        ...     registry.add("network", "three_hops", build_network)
    """

    def __init__(self, method: Method, dim_out: int) -> None:
        super().__init__()
        _check_task()
        self.method = method
        self.num_classes = max(dim_out, 2) if is_classification() else None
        self.is_clustered = read_options(ClusteringOptions).enabled
        self.data: Data = None
        self.probe: Probe | None = None
        self.link_probe: LinkProbe | None = None
        self.terms: dict[str, Tensor] = {}
        self.register_load_state_dict_pre_hook(_drop_saved_probe)

    def prepare(self, data: Data) -> None:
        """Set the graph that all later batches refer to, and prepare the method and the probe."""
        if cfg.dataset.task == "link_pred":
            data = copy(data)
            data.y = None
            self.link_probe = LinkProbe(data, self.method, self._embed_graph)
        self.data = data
        self.probe = None if data.y is None else Probe(data, self.method, self.num_classes)

        training_graph = steps.remove_labels(data, data.y, data.get("train_mask"))
        self.graph = _drop_labels(data)
        self.graph.blocks = training_graph.blocks or None
        self.graph.homophily = training_graph.homophily
        self._prepare_method()
        _limit_epochs(self.method, data.num_nodes)

        # GraphGym logs training predictions at every step, also before the first probe is fitted.
        labels = data.x.new_zeros(1).long() if data.y is None else data.y[data.train_mask]
        outputs = data.x.new_zeros(len(labels), self.num_classes or 1)
        self.train_predictions = (_to_logger_scores(outputs), labels.flatten())

    def forward(self, batch: Data) -> tuple[Any, Tensor]:
        """Return the prediction and the labels that GraphGym passes to its loss."""
        if self.data is None:  # PyG's own runner has no set-up step
            self.prepare(batch[0] if isinstance(batch, Batch) else batch)
        if batch.split == "train":
            return self._compute_training_loss(batch)
        if self.link_probe is not None:
            return self.link_probe.predict_split(batch)
        return self._predict_split(batch.split)

    def summarize_method(self) -> dict[str, Any]:
        """Return the method's entries in the run's summary."""
        eigenvalues = torch.linspace(0, 2, _RESPONSE_POINT_COUNT)
        with torch.no_grad():
            responses = self.method.responses(eigenvalues)
        return {"filter_responses": {name: gains.tolist() for name, gains in responses.items()}}

    @torch.no_grad()
    def compute_embeddings(self) -> Tensor:
        """Return the embeddings [N, D] of the prepared graph. Cold-start nodes come last."""
        embeddings = [self._embed_graph(graph) for graph in list_node_graphs(self.data)]
        if len(embeddings) == 1:
            return embeddings[0].detach()  # `cat` would copy what may be gigabytes
        return torch.cat(embeddings)

    def compute_outputs(self, z: Tensor) -> Tensor:
        """Return logits [N, C], or regression values [N, 1], from :meth:`compute_embeddings`."""
        assert self.probe is not None
        outputs = self.probe.compute_outputs(z)
        return outputs if self.probe.target.classes else self.probe.target.decode(outputs)

    def compute_clustering_metrics(self, split: str) -> dict[str, float]:
        """Return the NMI and ARI for `split`, or no metric unless `clustering.enabled` is set."""
        if not self.is_clustered:
            return {}
        from s3gcl_plugin.evaluation.clustering import evaluate_clustering  # a slow import

        labels = Data(y=concat_node_attribute(self.data, "y"))
        mask = concat_node_attribute(self.data, "val_mask") if split == "val" else None
        return evaluate_clustering(self.compute_embeddings(), labels, mask=mask, seed=cfg.seed)

    def export(self, original_graph: Data) -> Model | None:
        """Return the model that serves without GraphGym, or `None` if the method has none.

        Args:
            original_graph: The run's graph before any transform.
        """
        return None

    def _prepare_method(self) -> None:
        self.method.prepare(self.graph)

    def _embed_graph(self, graph: Data) -> Tensor:
        return self.method.embed(_drop_labels(graph))

    def _compute_training_loss(self, batch: Data) -> tuple[_PrecomputedLoss, Tensor]:
        loss, terms = steps.compute_step_loss(self.method, self.graph, batch.get("nodes"))
        self.terms = {name: term.detach() for name, term in terms.items()}
        scores, labels = self.train_predictions
        return _PrecomputedLoss(loss, scores), labels

    def _predict_split(self, split: str) -> tuple[Tensor, Tensor]:
        outputs = self.compute_outputs(self.compute_embeddings())
        y = concat_node_attribute(self.data, "y").flatten()
        if self.num_classes is None:
            y = y.double()
        train_mask = concat_node_attribute(self.data, "train_mask")
        self.train_predictions = (_to_logger_scores(outputs[train_mask]), y[train_mask])

        split_mask = concat_node_attribute(self.data, f"{split}_mask")
        if "cold_start_graph" in self.data:  # only the cold-start nodes are scored
            split_mask[: self.data.num_nodes] = False
        return _to_graphgym_logits(outputs[split_mask]), y[split_mask]


def _check_task() -> None:
    if cfg.dataset.task not in ("node", "link_pred"):
        raise InputError(f"model.type {cfg.model.type} is for dataset.task node or link_pred.")
    if cfg.dataset.task == "link_pred" and (cfg.probe.cold_start or not is_classification()):
        raise InputError(
            f"With model.type {cfg.model.type}, a link task is a classification, and has no "
            "probe.cold_start. For the links of cold-start nodes, see `s3gcl links`."
        )
    if not is_classification() and read_options(ProbeOptions).head == "linear":
        raise InputError("The linear probe only classifies. For regression, set probe.head blend.")
    expected_loss = "cross_entropy" if is_classification() else "mse"
    if cfg.model.loss_fun != expected_loss:
        raise InputError(
            f"With model.type {cfg.model.type}, model.loss_fun scores the probe and must be "
            f"{expected_loss}. S3GCL's own loss is s3gcl.loss."
        )


def _limit_epochs(method: Method, num_nodes: int) -> None:
    """Lower `optim.max_epoch` to the number of epochs that the method's `max_steps` allows."""
    max_epoch = cfg.optim.max_epoch
    epoch_count = steps.count_epochs(method, num_nodes, max_epoch)
    if epoch_count < max_epoch:
        logger.info("s3gcl.max_steps allows %d of the %d epochs.", epoch_count, max_epoch)
        cfg.optim.max_epoch = epoch_count


def _drop_saved_probe(
    module: nn.Module, state_dict: dict[str, Tensor], prefix: str, *_: Any
) -> None:
    """Migrate a checkpoint of release 0.1, which stores the probe under `classifier`."""
    probe_keys = [key for key in state_dict if key.startswith(f"{prefix}classifier.")]
    for key in probe_keys:
        del state_dict[key]


@dataclass(frozen=True)
class _PrecomputedLoss:
    """A loss that is passed to GraphGym as a prediction."""

    loss: Tensor
    scores: Tensor
    ndim = 1  # the only attribute that GraphGym reads before it calls the registered losses


def _unwrap_precomputed_loss(pred: Any, true: Any) -> tuple[Tensor, Tensor] | None:
    return (pred.loss, pred.scores) if isinstance(pred, _PrecomputedLoss) else None


def _drop_labels(data: Data) -> Data:
    return Data(x=data.x.float(), edge_index=data.edge_index, edge_weight=data.edge_weight)


def _to_graphgym_logits(logits: Tensor) -> Tensor:
    """GraphGym expects one logit for two classes."""
    return logits[:, 1:] - logits[:, :1] if logits.size(1) == 2 else logits


def _to_logger_scores(outputs: Tensor) -> Tensor:
    """Return regression values, the probabilities of class 1 of two, or log-probabilities."""
    if outputs.size(1) == 1:
        return outputs[:, 0]
    if outputs.size(1) == 2:
        return outputs.softmax(1)[:, 1]
    return outputs.log_softmax(1)


def _build_fused_adam(
    params: Iterator[nn.Parameter], base_lr: float, weight_decay: float
) -> torch.optim.Adam:
    return torch.optim.Adam(params, base_lr, weight_decay=weight_decay, fused=True)


def _add_train_mode(config: CfgNode) -> None:
    config.train.setdefault("mode", "standard")  # a package imported earlier may have set it
