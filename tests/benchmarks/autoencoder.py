"""PyG's graph autoencoder (Kipf and Welling 2016), which `links.py` times as a whole command.

    python tests/benchmarks/autoencoder.py SPLIT.npz SEED

It has the settings of PyG's example: rows of unit sum, widths 32 and 16, and 400 epochs of Adam at
0.01. Validation selects among every tenth epoch. It prints the test ROC AUC and recall at 20.
"""

import argparse
from copy import deepcopy

import numpy as np
import torch
from torch_geometric import seed_everything
from torch_geometric.nn import GAE, GCN
from torch_geometric.utils import to_dense_adj

EPOCH_COUNT = 400
EVALUATION_PERIOD = 10
TOP_K = 20


@torch.no_grad()
def compute_auc(model, x, edge_index, pair_index, pair_label):
    z = model.encode(x, edge_index)
    is_edge = pair_label == 1
    auc, _ = model.test(z, pair_index[:, is_edge], pair_index[:, ~is_edge])
    return auc


@torch.no_grad()
def compute_recall(model, x, edge_index, test_edge_index):
    """Return the mean recall at `TOP_K` over the nodes that have a test edge."""
    known_adjacency = to_dense_adj(edge_index, max_num_nodes=len(x))[0]
    test_adjacency = to_dense_adj(test_edge_index, max_num_nodes=len(x))[0]
    test_adjacency = test_adjacency + test_adjacency.T

    z = model.encode(x, edge_index)
    is_excluded = known_adjacency + torch.eye(len(x)) > 0
    scores = (z @ z.T).masked_fill(is_excluded, -torch.inf)
    hit_counts = test_adjacency.gather(1, scores.topk(TOP_K).indices).sum(1)
    return (hit_counts / test_adjacency.sum(1)).nanmean().item()


def train_autoencoder(x, edge_index, validation_pairs, validation_labels):
    """Return the model with the weights of its best validation epoch."""
    model = GAE(GCN(x.size(1), 32, num_layers=2, out_channels=16))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    best_auc = 0
    best_state = None
    for epoch in range(1, EPOCH_COUNT + 1):
        optimizer.zero_grad()
        loss = model.recon_loss(model.encode(x, edge_index), edge_index)
        loss.backward()
        optimizer.step()
        if epoch % EVALUATION_PERIOD == 0:
            auc = compute_auc(model, x, edge_index, validation_pairs, validation_labels)
            if auc > best_auc:
                best_auc = auc
                best_state = deepcopy(model.state_dict())
    model.load_state_dict(best_state)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split")
    parser.add_argument("seed", type=int)
    arguments = parser.parse_args()
    split = {name: torch.from_numpy(array) for name, array in np.load(arguments.split).items()}
    seed_everything(arguments.seed)

    x = split["x"] / split["x"].sum(1, keepdim=True).clamp(min=1)
    model = train_autoencoder(x, split["train_edges"], split["val_pairs"], split["val_labels"])
    auc = compute_auc(model, x, split["known_edges"], split["test_pairs"], split["test_labels"])
    test_edge_index = split["test_pairs"][:, split["test_labels"] == 1]
    print(auc, compute_recall(model, x, split["known_edges"], test_edge_index))


if __name__ == "__main__":
    main()
