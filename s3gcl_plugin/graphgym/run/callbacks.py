"""Lightning callbacks for the epoch setup, checkpoints and the progress bar."""

import os
from pathlib import Path
from typing import Any

from torch_geometric import seed_everything
from torch_geometric.graphgym.checkpoint import (
    MODEL_STATE,
    clean_ckpt,
    get_ckpt_epochs,
    get_ckpt_path,
)
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.imports import Callback, pl
from torch_geometric.graphgym.utils.epoch import is_ckpt_epoch
from tqdm import tqdm

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.run.metrics import get_selection_metric
from s3gcl_plugin.graphgym.run.recorder import Recorder, is_eval_epoch
from s3gcl_plugin.methods.training.steps import derive_epoch_seed
from s3gcl_plugin.storage import write_atomically


class EpochSetup(Callback):
    """Seeds each epoch from the run's seed, and enables validation on evaluation epochs only.

    An epoch's random numbers depend only on its index, so a resumed run gives the same results as
    an uninterrupted one.
    """

    def on_train_epoch_start(self, trainer: pl.Trainer, module: Any) -> None:
        epoch = trainer.current_epoch
        seed_everything(derive_epoch_seed(cfg.seed, epoch, trainer.global_rank))
        trainer.check_val_every_n_epoch = 1 if is_eval_epoch(epoch) else cfg.optim.max_epoch + 1


class CheckpointWriter(pl.callbacks.Checkpoint):
    """Writes `ckpt/<epoch>.ckpt` every `train.ckpt_period`, in a format that `load_ckpt` reads."""

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint[MODEL_STATE] = checkpoint["state_dict"]

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        if not is_ckpt_epoch(trainer.current_epoch):
            return
        checkpoint_path = Path(get_ckpt_path(trainer.current_epoch))
        with write_atomically(checkpoint_path) as temporary_path:
            trainer.save_checkpoint(temporary_path, weights_only=False)
            # Only rank 0 saves. The other ranks rename an empty file, in a temporary directory.
            temporary_path.touch()
        if cfg.train.ckpt_clean:
            clean_ckpt()


def find_resume_checkpoint() -> str | None:
    """Return the checkpoint of `train.epoch_resume` in `run_dir`, or the latest one, if any."""
    saved_epochs = get_ckpt_epochs()
    if not saved_epochs:
        return None
    requested_epoch = cfg.train.epoch_resume
    if requested_epoch < 0:
        return get_ckpt_path(saved_epochs[-1])
    if requested_epoch not in saved_epochs:
        raise InputError(
            f"train.epoch_resume is {requested_epoch}, "
            f"but the checkpoints are of epochs {saved_epochs}."
        )
    return get_ckpt_path(requested_epoch)


class ProgressBar(Callback):
    """A progress bar over the steps of a run. It is shown only on a terminal."""

    def __init__(self, title: str, recorder: Recorder) -> None:
        self.title = title
        self.recorder = recorder

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        steps_per_epoch = int(trainer.num_training_batches)
        is_enabled = trainer.is_global_zero and not os.getenv("TQDM_DISABLE")
        self.bar = tqdm(
            desc=self.title,
            total=steps_per_epoch * cfg.optim.max_epoch,
            initial=steps_per_epoch * trainer.current_epoch,
            unit="step",
            leave=False,
            disable=None if is_enabled else True,  # with `None`, tqdm checks for a terminal
        )

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_train_epoch_end(self, *_: Any) -> None:
        postfix = {"loss": self.recorder.loggers["train"].rows[-1]["loss"]}
        best_row = self.recorder.best.row
        if best_row:
            metric, _sign = get_selection_metric(cfg, best_row)
            postfix[f"best val {metric}"] = best_row[metric]
        self.bar.set_postfix(postfix, refresh=False)

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()
