import numpy as np
import torch
from torch_geometric.data import Data, InMemoryDataset
from torch_geometric.graphgym.config import cfg
from torch_geometric.graphgym.register import register_loader

RECORDED_SEEDS = []


@register_loader("lab")
def load_dataset(format_, name, directory):
    """Like GraphGPS's loader, it rejects other formats, splits by the seed and edits the config."""
    if format_ != "Lab-Paths":
        raise ValueError(f"The lab has no format {format_}")
    RECORDED_SEEDS.append(cfg.seed)
    cfg.walks.kernel.width = cfg.walks.kernel.max_length + 1
    graphs = [build_path_graph(index) for index in range(90)]
    dataset = InMemoryDataset()
    dataset.data, dataset.slices = dataset.collate(graphs)

    permutation = np.random.default_rng(cfg.seed).permutation(90)
    split_indices = np.split(permutation, [50, 70])
    for split, indices in zip(("train", "val", "test"), split_indices, strict=True):
        dataset._data[f"{split}_graph_index"] = indices.tolist()
        dataset.slices[f"{split}_graph_index"] = torch.tensor([0, len(indices)])
    return dataset


def build_path_graph(index):
    """Return a path of three nodes, whose target depends on the two lowest bits of `index`."""
    bits = torch.tensor([[index % 2, index // 2 % 2]], dtype=torch.float)
    noise = torch.rand(3, cfg.walks.kernel.width - 2)
    x = torch.cat([bits.expand(3, 2), noise], dim=1)
    if cfg.dataset.task_type == "regression":
        y = bits.sum(dim=1)
    else:
        y = bits.clone()
        if index % 7 == 0:
            y[0, 1] = torch.nan
    return Data(x, torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]]), y=y)
