import logging

import torch
from torch_geometric.graphgym.checkpoint import load_ckpt, save_ckpt
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.loss import compute_loss
from torch_geometric.graphgym.register import register_train
from torch_geometric.graphgym.utils.epoch import is_ckpt_epoch, is_eval_epoch


def run_epoch(logger, loader, model, epoch, optimizer=None):
    model.train(optimizer is not None)
    for batch in loader:
        batch.to(torch.device(cfg.accelerator))
        with torch.set_grad_enabled(model.training):
            pred, true = model(batch)
            loss, scores = compute_loss(pred, true)
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        extra_stats = {"dataset_name": cfg.dataset.name, "negative_loss": -loss.item()}
        logger.update_stats(true, scores, loss.item(), 0, 0.1, cfg.params, **extra_stats)
    return logger.write_epoch(epoch)


@register_train("lab")
def train_model(loggers, loaders, model, optimizer, scheduler):
    start_epoch = load_ckpt(model, optimizer, scheduler) if cfg.train.auto_resume else 0
    logging.info("From epoch %d, on %d graphs", start_epoch, len(loaders[0].dataset))
    for epoch in range(start_epoch, cfg.optim.max_epoch):
        last_row = run_epoch(loggers[0], loaders[0], model, epoch, optimizer)
        if is_eval_epoch(epoch):
            for logger, loader in zip(loggers[1:], loaders[1:], strict=True):
                last_row = run_epoch(logger, loader, model, epoch)
        if cfg.optim.scheduler == "lab_plateau":
            scheduler.step(last_row["loss"])
        else:
            scheduler.step()
        if is_ckpt_epoch(epoch):
            save_ckpt(model, optimizer, scheduler, epoch)
    for logger in loggers:
        logger.close()
