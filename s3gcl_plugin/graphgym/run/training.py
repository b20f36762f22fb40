"""Training one model under Lightning, and testing it at its best validation epoch."""

import logging
import signal
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.imports import pl

from s3gcl_plugin.graphgym.host.process_state import preserve_logger
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.run.callbacks import CheckpointWriter, EpochSetup, ProgressBar
from s3gcl_plugin.graphgym.run.module import TrainingModule
from s3gcl_plugin.graphgym.run.recorder import Recorder
from s3gcl_plugin.graphgym.run.tracking import call_run_hook, get_run_settings

_SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM


def train_model(
    model: TrainingModule,
    loaders: list[Iterable[Any]],
    ranks: Ranks,
    checkpoint: str | None = None,
    title: str = "",
) -> None:
    """Train and test `model`. Afterwards it has the weights of its best validation epoch.

    Args:
        model: The module to train.
        loaders: The training loader, followed by any validation loader and test loader.
        ranks: The rank of this process.
        checkpoint: The path of a checkpoint to resume from.
        title: The label of the progress bar.
    """
    has_validation = len(loaders) > 1
    has_test = len(loaders) > 2
    with _suppress_lightning_messages(), closing(Recorder()) as recorder:
        callbacks = [EpochSetup(), recorder, ProgressBar(title, recorder)]
        callbacks += call_run_hook("graphgym_create_callbacks")
        if cfg.train.enable_ckpt:
            callbacks.append(CheckpointWriter())
        has_checkpoints = any(isinstance(item, pl.callbacks.Checkpoint) for item in callbacks)
        trainer = pl.Trainer(
            **ranks.build_trainer_arguments(),
            callbacks=callbacks,
            enable_checkpointing=has_checkpoints,
            default_root_dir=cfg.run_dir,
            max_epochs=cfg.optim.max_epoch,
            limit_val_batches=None if has_validation else 0,
            check_val_every_n_epoch=cfg.train.eval_period,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=call_run_hook("graphgym_create_loggers") or False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        for logger in trainer.loggers:
            logger.log_hyperparams(get_run_settings())
        try:
            trainer.fit(model, *loaders[:2], ckpt_path=checkpoint, weights_only=True)
        except SystemExit:
            if trainer.received_sigterm:  # Lightning would exit with status 0, as on success
                raise SystemExit(_SIGTERM_EXIT_STATUS) from None
            raise
        if has_validation and not recorder.best.row:  # a plugin's callback stopped the training
            trainer.validate(model, loaders[1], verbose=False)
        if recorder.best.row:
            model.load_state_dict(recorder.best.state_dict)
        if has_test:
            trainer.test(model, loaders[2], verbose=False)


@contextmanager
def _suppress_lightning_messages() -> Iterator[None]:
    """Hide Lightning's tips and warnings, which concern arguments that a config can't set."""
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", module=r"(pytorch_)?lightning")
        for name in (pl.__name__, "lightning_fabric", "lightning.fabric"):
            logger = logging.getLogger(name)
            stack.enter_context(preserve_logger(logger))
            logger.setLevel(logging.ERROR)
        yield
