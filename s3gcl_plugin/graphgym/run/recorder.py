"""Recording a run's statistics, and the weights of its best validation epoch."""

import time
from collections import defaultdict
from typing import Any

import torch
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.imports import Callback, pl

from s3gcl_plugin.datasets.splits import SPLITS
from s3gcl_plugin.graphgym.components.self_supervised import SelfSupervised
from s3gcl_plugin.graphgym.run.logger import BestEpoch, SplitLogger, Stats
from s3gcl_plugin.graphgym.run.tracking import publish_row
from s3gcl_plugin.methods.training.steps import compute_epoch_loss

_LOGGED_EIGENVALUES = (0.0, 0.5, 1.0, 1.5, 2.0)  # the filters' gains are logged at these


class Recorder(Callback):
    """Replaces GraphGym's `LoggerCallback`. It copies from a GPU only between epochs.

    Lightning stores its state in checkpoints under the name of this class.

    Attributes:
        loggers: The logger of each split that the data has.
        best: The best validation epoch so far.
    """

    def __init__(self) -> None:
        self.loggers = {split: SplitLogger(split) for split in SPLITS[: cfg.share.num_splits]}
        for logger in self.loggers.values():
            logger.restore_rows([])
        self.best = BestEpoch()
        self._step_outputs: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._elapsed_seconds: dict[str, float] = {}
        self._epoch = 0
        self._start_time = 0.0
        self._learning_rate = 0.0

    def state_dict(self) -> dict[str, Any]:
        rows = {split: logger.rows for split, logger in self.loggers.items()}
        return {"rows": rows, "best": self.best.row, "best_state": self.best.state_dict}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best.row = state_dict["best"]
        self.best.state_dict = state_dict["best_state"]
        for split, rows in state_dict["rows"].items():
            self.loggers[split].restore_rows(rows)
        # The test row needs a learning rate, even if no training epoch remains.
        self._learning_rate = self.loggers["train"].rows[-1]["lr"]

    def on_train_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        self._epoch = trainer.current_epoch
        self._start_time = time.perf_counter()
        self._learning_rate = trainer.optimizers[0].param_groups[0]["lr"]

    def on_validation_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        self._check_loss_finite(trainer)
        self._start_time = time.perf_counter()

    def on_test_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        self._start_time = time.perf_counter()

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, *_: Any) -> None:
        loss_terms = module.model.terms if isinstance(module.model, SelfSupervised) else {}
        self._record_step("train", {**outputs, "extra_metrics": loss_terms})

    def on_validation_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        self._record_step("val", outputs)

    def on_test_batch_end(self, trainer: Any, module: Any, outputs: Any, *_: Any) -> None:
        self._record_step("test", outputs)

    def on_validation_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        row = self._write_epoch(trainer, "val", self._epoch)
        self.best.update(module, row)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        self._check_loss_finite(trainer)
        epoch = trainer.current_epoch
        network = module.model
        is_validated = "val" in self.loggers and is_eval_epoch(epoch)
        if not isinstance(network, SelfSupervised):
            with_metrics = is_validated or not cfg.train.skip_train_eval
            self._write_epoch(trainer, "train", epoch, with_metrics)
            return

        with_metrics = is_validated and network.probe is not None
        self._merge_self_supervised_steps(network, with_metrics)
        self._write_epoch(trainer, "train", epoch, with_metrics)
        if cfg.tensorboard_each_run and is_eval_epoch(epoch):
            self._write_filter_responses(network, epoch)

    def on_test_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        self._write_epoch(trainer, "test", self.best.row["epoch"])

    def close(self) -> None:
        """Flush and close the TensorBoard files."""
        for logger in self.loggers.values():
            logger.close()

    def _record_step(self, split: str, outputs: dict[str, Any]) -> None:
        self._step_outputs[split].append({**outputs, "loss": outputs["loss"].detach()})
        self._elapsed_seconds[split] = time.perf_counter() - self._start_time

    def _check_loss_finite(self, trainer: pl.Trainer) -> None:
        losses = [step["loss"] for step in self._step_outputs["train"]]
        if losses:
            compute_epoch_loss(losses, trainer.current_epoch, cfg.optim.base_lr)  # raises on NaN

    def _merge_self_supervised_steps(self, network: SelfSupervised, with_metrics: bool) -> None:
        """Replace the training steps by their mean, with the latest probe's predictions."""
        steps = self._step_outputs["train"]
        if with_metrics:
            scores, true = network.train_predictions
        else:  # the logger only needs their length
            scores = torch.zeros(1)
            true = torch.zeros(1)
        loss = torch.stack([step["loss"] for step in steps]).mean()
        loss_terms = {}
        for name in network.terms:
            loss_terms[name] = torch.stack([step["extra_metrics"][name] for step in steps]).mean()
        self._step_outputs["train"] = [
            {"loss": loss, "true": true, "pred_score": scores, "extra_metrics": loss_terms}
        ]

    def _write_epoch(
        self, trainer: pl.Trainer, split: str, epoch: int, with_metrics: bool = True
    ) -> Stats:
        logger = self.loggers[split]
        steps = self._step_outputs.pop(split)
        for step in steps:
            logger.update_stats(
                true=step["true"],
                pred=step["pred_score"],
                loss=step["loss"],
                lr=self._learning_rate,
                time_used=self._elapsed_seconds[split] / len(steps),
                params=cfg.params,
                **step["extra_metrics"],
            )
        row = logger.write_epoch(epoch, with_metrics)
        publish_row(trainer, split, row)
        return row

    @torch.no_grad()
    def _write_filter_responses(self, network: SelfSupervised, epoch: int) -> None:
        writer = self.loggers["train"].tb_writer
        responses = network.method.responses(torch.tensor(_LOGGED_EIGENVALUES))
        for name, gains in responses.items():
            for eigenvalue, gain in zip(_LOGGED_EIGENVALUES, gains.tolist(), strict=True):
                writer.add_scalar(f"filter_{name}/gain_at_{eigenvalue:.1f}", gain, epoch)


def is_eval_epoch(epoch: int) -> bool:
    """Return whether `epoch` is the last of a `train.eval_period`, or of the run."""
    completed_epochs = epoch + 1
    return completed_epochs % cfg.train.eval_period == 0 or completed_epochs == cfg.optim.max_epoch
