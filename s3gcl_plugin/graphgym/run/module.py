"""GraphGym's Lightning module, with the loss that `model.loss_fun` selects."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau
from torch_geometric import seed_everything
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.model_builder import GraphGymModule
from torch_geometric.graphgym.optim import create_optimizer, create_scheduler
from torch_geometric.graphgym.utils.comp_budget import params_count
from yacs.config import CfgNode

from s3gcl_plugin.errors import InputError, build_unknown_name_error
from s3gcl_plugin.graphgym.components.link_probe import compute_link_metrics
from s3gcl_plugin.graphgym.components.self_supervised import PRECOMPUTED_LOSS, SelfSupervised
from s3gcl_plugin.graphgym.host.checks import STOCK_LOSSES, STOCK_TASK_TYPES
from s3gcl_plugin.graphgym.registry import REGISTRIES
from s3gcl_plugin.graphgym.run.metrics import check_metric_best
from s3gcl_plugin.graphgym.run.samplers import get_mini_batch_samplers


class TrainingModule(GraphGymModule):
    """The configured network, with its loss, its optimizer and its scheduler."""

    has_plateau_scheduler = False

    def create_optimizer_and_scheduler(self) -> tuple[Any, Any]:
        """Return a new optimizer and its learning rate scheduler."""
        optimizer = create_optimizer(self.model.parameters(), cfg.optim)
        # GraphGPS's schedulers also take these two arguments.
        train_settings = {"train_mode": cfg.train.mode, "eval_period": cfg.train.eval_period}
        scheduler = create_scheduler(optimizer, CfgNode(train_settings | cfg.optim))
        return optimizer, scheduler

    def configure_optimizers(self) -> tuple[Any, Any]:
        optimizer, scheduler = self.create_optimizer_and_scheduler()
        self.has_plateau_scheduler = isinstance(scheduler, ReduceLROnPlateau)
        if self.has_plateau_scheduler:
            scheduler = {"scheduler": scheduler, "monitor": "val_loss", "strict": False}
        return [optimizer], [scheduler]

    def training_step(self, batch: Data, *_: Any) -> dict[str, Tensor]:
        return self._compute_step_outputs(batch)

    def validation_step(self, batch: Data, *_: Any) -> dict[str, Any]:
        outputs = self.test_step(batch)
        if self.has_plateau_scheduler:
            self.log("val_loss", outputs["loss"], batch_size=len(outputs["true"]))
        return outputs

    def test_step(self, batch: Data, *_: Any) -> dict[str, Any]:
        outputs = self._compute_step_outputs(batch)
        extra_metrics = compute_link_metrics(self.model, batch)
        if isinstance(self.model, SelfSupervised):
            extra_metrics |= self.model.compute_clustering_metrics(batch.split)
        return outputs | {"extra_metrics": extra_metrics}

    def _compute_step_outputs(self, batch: Data) -> dict[str, Tensor]:
        pred, true = self(batch)
        loss, scores = compute_configured_loss(pred, true)
        return {"loss": loss, "true": true, "pred_score": scores.detach()}


def build_model() -> TrainingModule:
    """Return the configured network, for the dimensions in `cfg.share`, on `cfg.device`."""
    check_metric_best()
    seed_everything(cfg.seed)  # a transform consumes random numbers, unless its result is cached
    is_binary = cfg.dataset.task_type == "classification" and cfg.share.dim_out == 2
    dim_out = 1 if is_binary else cfg.share.dim_out
    module = TrainingModule(cfg.share.dim_in, dim_out, cfg).to(cfg.device)

    sampler_keys = get_mini_batch_samplers()
    if isinstance(module.model, SelfSupervised) and sampler_keys:
        raise InputError(
            f"model.type {cfg.model.type} takes no {' or '.join(sampler_keys)}. "
            "For mini-batches of S3GCL, set s3gcl.batch_size."
        )
    cfg.params = params_count(module)
    return module


def compute_configured_loss(pred: Any, true: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loss `model.loss_fun`, and the prediction scores to log."""
    if pred.ndim > 1:
        pred = pred.squeeze(-1)
    if true.ndim > 1:
        true = true.squeeze(-1)
    for compute_loss in _select_registered_losses():
        result = compute_loss(pred, true)
        if result is not None:
            return result

    loss_name = cfg.model.loss_fun
    if loss_name == "mse":
        return F.mse_loss(pred, true.float(), reduction=cfg.model.size_average), pred
    if loss_name == "cross_entropy":
        return _compute_cross_entropy(pred, true)
    other_names = {*STOCK_LOSSES, *REGISTRIES["loss"]} - {loss_name}
    raise build_unknown_name_error("model.loss_fun", loss_name, other_names)


def _select_registered_losses() -> list[Any]:
    """Return the registered loss functions to try, in order. Each returns `None` to decline.

    GraphGym's `compute_loss` tries every registered loss, whatever `model.loss_fun` is. That is
    done here only if a plugin defines the loss name or the task type without registering it.
    """
    losses = REGISTRIES["loss"]
    loss_name = cfg.model.loss_fun
    is_stock = loss_name in STOCK_LOSSES and cfg.dataset.task_type in STOCK_TASK_TYPES
    if is_stock or loss_name in losses:
        return [losses[name] for name in (PRECOMPUTED_LOSS, loss_name) if name in losses]
    return list(losses.values())


def _compute_cross_entropy(logits: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    """Return the multi-class or binary cross-entropy and the scores. NaN labels are ignored."""
    if logits.ndim > 1 and true.ndim == 1:
        log_probabilities = F.log_softmax(logits, dim=-1)
        return F.nll_loss(log_probabilities, true.long()), log_probabilities

    is_labelled = ~true.isnan()
    targets = true.float().nan_to_num()
    weights = is_labelled.float()
    loss = F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum")
    if cfg.model.size_average == "mean":
        loss = loss / is_labelled.sum().clamp(min=1)
    return loss, torch.sigmoid(logits)
