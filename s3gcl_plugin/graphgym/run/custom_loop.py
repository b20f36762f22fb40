"""Running a training loop that a plugin registered with `register_train`."""

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch_geometric.graphgym.checkpoint import get_ckpt_path
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.utils.epoch import is_ckpt_epoch

from s3gcl_plugin.datasets.splits import SPLITS
from s3gcl_plugin.graphgym.registry import get_component
from s3gcl_plugin.graphgym.run.logger import BestEpoch, SplitLogger, Stats
from s3gcl_plugin.graphgym.run.module import TrainingModule
from s3gcl_plugin.graphgym.run.results import find_best_epoch, read_rows
from s3gcl_plugin.storage import write_atomically

logger = logging.getLogger(__name__)

_BEST_EPOCHS_SUFFIX = ".best"


def run_custom_loop(
    model: TrainingModule, loaders: list[Iterable[Any]], checkpoint: str | None
) -> None:
    """Call the loop `train.mode` with GraphGym's five arguments.

    Afterwards, `model` has the weights of the best validation epoch that the loop logged. The loop
    loads `checkpoint` itself, with `load_ckpt`.
    """
    run_directory = Path(cfg.run_dir)
    # `find_best_epoch` selects the best of the tested epochs, or the best of all validated ones.
    best_validated = BestEpoch()
    best_tested = BestEpoch()
    best_epochs = [best_validated, best_tested]
    if checkpoint:
        _restore_best_epochs(best_epochs, checkpoint)

    def update_best_epochs(row: Stats) -> None:
        epoch = row["epoch"]
        epoch_rows = _get_latest_rows(split_loggers, epoch)
        if "val" in epoch_rows:
            best = best_tested if "test" in epoch_rows else best_validated
            best.update(model, epoch_rows["val"])
        if cfg.train.enable_ckpt and is_ckpt_epoch(epoch):
            _save_best_epochs(best_epochs, get_ckpt_path(epoch))

    split_loggers = [SplitLogger(split, update_best_epochs) for split in SPLITS[: len(loaders)]]
    _restore_loggers(split_loggers, run_directory, checkpoint)
    _call_loop(split_loggers, loaders, model, run_directory)

    rows = read_rows(run_directory)
    if not rows:
        logger.warning("The loop %s logged no epoch, so the run has no metrics.", cfg.train.mode)
    elif "val" in rows:
        _load_best_weights(model, best_epochs, find_best_epoch(rows))


def _load_best_weights(
    model: TrainingModule, best_epochs: list[BestEpoch], epoch: int | None
) -> None:
    for best in best_epochs:
        if best.row and best.row["epoch"] == epoch:
            model.load_state_dict(best.state_dict)
            return
    if cfg.dataset.task != "graph":  # a graph task saves no model and no table
        logger.warning(
            "The weights of the best epoch, %s, were not stored with the resumed checkpoint. Any "
            "saved model or table has the loop's last weights.",
            epoch,
        )


def _save_best_epochs(best_epochs: list[BestEpoch], checkpoint: str) -> None:
    """Write `best_epochs` beside `checkpoint`, in which a custom loop stores only its last weights.

    The files of other epochs are deleted if their checkpoint no longer exists.
    """
    path = Path(checkpoint).with_suffix(_BEST_EPOCHS_SUFFIX)
    with write_atomically(path) as temporary_path:
        torch.save([(best.row, best.state_dict) for best in best_epochs], temporary_path)
    for other_path in path.parent.glob(f"*{_BEST_EPOCHS_SUFFIX}"):
        if other_path != path and not other_path.with_suffix(".ckpt").exists():
            other_path.unlink()


def _restore_best_epochs(best_epochs: list[BestEpoch], checkpoint: str) -> None:
    path = Path(checkpoint).with_suffix(_BEST_EPOCHS_SUFFIX)
    if not path.exists():  # the loop does not follow `train.ckpt_period`
        return
    saved_epochs = torch.load(path, map_location="cpu", weights_only=True)
    for best, (row, state_dict) in zip(best_epochs, saved_epochs, strict=True):
        best.row = row
        best.state_dict = state_dict


def _get_latest_rows(split_loggers: list[SplitLogger], epoch: int) -> dict[str, Stats]:
    """Return the latest row of each split for which that row is of `epoch`."""
    return {
        split_logger.name: split_logger.rows[-1]
        for split_logger in split_loggers
        if split_logger.rows and split_logger.rows[-1]["epoch"] == epoch
    }


def _restore_loggers(
    split_loggers: list[SplitLogger], run_directory: Path, checkpoint: str | None
) -> None:
    """Keep the logged rows up to the epoch of `checkpoint`, and discard the later ones."""
    checkpoint_epoch = int(Path(checkpoint).stem) if checkpoint else -1
    saved_rows = read_rows(run_directory) if checkpoint else {}
    for split_logger in split_loggers:
        rows = saved_rows.get(split_logger.name, [])
        split_logger.restore_rows([row for row in rows if row["epoch"] <= checkpoint_epoch])


def _call_loop(
    split_loggers: list[SplitLogger],
    loaders: list[Iterable[Any]],
    model: TrainingModule,
    run_directory: Path,
) -> None:
    train = get_component("train", cfg.train.mode)
    configured_out_dir = cfg.out_dir
    cfg.out_dir = str(run_directory.parent)  # as the stock runner sets it
    try:
        optimizer, scheduler = model.create_optimizer_and_scheduler()
        train(split_loggers, loaders, model, optimizer, scheduler)
    finally:
        cfg.out_dir = configured_out_dir
        for split_logger in split_loggers:
            split_logger.close()
