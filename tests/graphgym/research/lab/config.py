from torch_geometric.graphgym.register import register_config
from yacs.config import CfgNode


@register_config("lab")
def set_lab_defaults(cfg):
    cfg.train.mode = "lab"
    cfg.dataset.split_mode = "fixed"
    cfg.round = 6
    cfg.optim.weight_decay = 0.25

    # The epochs without improvement after which the learning rate is halved.
    cfg.optim.plateau_epochs = 1
    cfg.walks = CfgNode()
    cfg.walks.kernel = CfgNode()
    cfg.walks.kernel.max_length = 2
    cfg.walks.kernel.width = 0  # the loader computes it
    cfg.notes = CfgNode(new_allowed=True)
