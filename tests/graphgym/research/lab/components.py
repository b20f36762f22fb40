import torch
import torch.nn.functional as F
from torch_geometric.graphgym import register
from torch_geometric.graphgym.config import cfg
from torch_geometric.utils import to_dense_batch


@register.register_network("lab_net")
class Network(torch.nn.Module):
    def __init__(self, dim_in, dim_out):
        super().__init__()
        assert cfg.gnn.layer_type == "Lab+Layer"
        self.linear = torch.nn.Linear(cfg.walks.kernel.width, dim_out)

    def forward(self, batch):
        x, _mask = to_dense_batch(batch.x, batch.batch)
        return self.linear(x.mean(dim=1)), batch.y


@register.register_loss("lab_losses")
def compute_loss(pred, true):
    if cfg.model.loss_fun == "absolute":
        return F.l1_loss(pred, true), pred
    if cfg.dataset.task_type == "classification_multilabel":
        is_labelled = ~true.isnan()
        return F.binary_cross_entropy_with_logits(pred[is_labelled], true[is_labelled]), pred
    return None


@register.register_optimizer("lab_adamw")
def create_optimizer(params, base_lr, weight_decay):
    return torch.optim.AdamW(params, base_lr, weight_decay=weight_decay)


@register.register_scheduler("lab_plateau")
def create_scheduler(optimizer, plateau_epochs, train_mode, eval_period):
    return torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, factor=0.5, patience=plateau_epochs
    )
