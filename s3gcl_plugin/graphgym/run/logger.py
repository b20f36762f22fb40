"""GraphGym's logger with corrected metrics, and tracking of the best validation epoch."""

import logging
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.logger import Logger, infer_task
from torch_geometric.graphgym.utils.io import dict_to_json, dict_to_tb

from s3gcl_plugin.graphgym.registry import get_component
from s3gcl_plugin.graphgym.run.directories import write_rows
from s3gcl_plugin.graphgym.run.metrics import compute_task_metrics, get_selection_metric

logger = logging.getLogger(__name__)

Stats = dict[str, Any]
"""One row of a `stats.json`."""


class SplitLogger(Logger):
    """Writes one split's `stats.json` and TensorBoard events, and keeps its rows in `rows`.

    Unlike the stock logger it scores two logits correctly, reports F1 for any number of classes,
    keeps the default metrics alongside `custom_metrics`, and returns each row.

    Args:
        split: The name of the split.
        on_row: Called with each row after it is written.
    """

    def __init__(self, split: str, on_row: Callable[[Stats], None] | None = None) -> None:
        super().__init__(split, infer_task())
        self.path = Path(self.out_dir, "stats.json")
        self.on_row = on_row
        self.rows: list[Stats] = []

    def restore_rows(self, rows: list[Stats]) -> None:
        """Replace the logged rows by `rows`, which discards any that an interrupted run added."""
        self.rows = list(rows)
        write_rows(self.path, rows)

    def update_stats(
        self,
        true: Tensor,
        pred: Tensor,
        loss: Any,
        lr: Any,
        time_used: Any,
        params: Any,
        **kwargs: Any,
    ) -> None:
        """Accumulate one batch. Each scalar in `kwargs` is averaged into a metric of the epoch."""
        scalars = {name: float(value) for name, value in kwargs.items() if _is_scalar(value)}
        true = true.detach().cpu()
        pred = pred.detach().cpu()
        super().update_stats(true, pred, float(loss), float(lr), time_used, params, **scalars)

    def write_epoch(self, cur_epoch: int, with_metrics: bool = True) -> Stats:
        """Write and return the statistics of the batches that `update_stats` accumulated."""
        row: Stats = {"epoch": int(cur_epoch)}
        if self.name == "train":
            row["eta"] = round(self.eta(cur_epoch), cfg.round)
        row |= self.basic()
        metrics = self._compute_metrics() if with_metrics else {}
        metrics |= self.custom()
        for name, value in metrics.items():
            row[name] = round(float(value), cfg.round)

        logger.debug("%s: %s", self.name, row)
        dict_to_json(row, self.path)
        if cfg.tensorboard_each_run:
            dict_to_tb(row, self.tb_writer, cur_epoch)
        self.rows.append(row)
        self.reset()
        if self.on_row is not None:
            self.on_row(row)
        return row

    def _compute_metrics(self) -> dict[str, float]:
        metrics = {}
        if self.task_type == "regression":
            metrics = self.regression()
        elif "classification" in self.task_type:
            true = torch.cat(self._true)
            scores = torch.cat(self._pred).float()
            metrics = compute_task_metrics(true, scores, self.task_type)
        for name in cfg.custom_metrics:
            compute_metric = get_component("metric", name)
            metrics[name] = compute_metric(self._true, self._pred, self.task_type)
        return metrics


class BestEpoch:
    """The best validation row so far, and the weights of its epoch. Ties keep the earlier one."""

    def __init__(self) -> None:
        self.row: Stats = {}
        self.state_dict: dict[str, Tensor] = {}

    def update(self, module: torch.nn.Module, row: Stats) -> None:
        """Store `row` and a copy of the weights of `module`, if `row` is the best so far."""
        metric, sign = get_selection_metric(cfg, row)
        if not self.row or sign * row[metric] > sign * self.row[metric]:
            self.row = row
            self.state_dict = {name: value.clone() for name, value in module.state_dict().items()}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, Real) or (isinstance(value, Tensor) and value.numel() == 1)
