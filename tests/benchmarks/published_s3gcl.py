"""S3GCL on Cora as its authors train it, in plain PyTorch: the baseline of `speed.py` and `gpu.py`.

    python tests/benchmarks/published_s3gcl.py DATASET_DIR [EPOCHS]

It runs in fp32, passes messages edge by edge at every step, and marks positives in N × N masks. It
only trains, with no probe, logs or checkpoints, on a GPU if there is one, and prints its seconds
per epoch.
"""

import argparse
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric.datasets import Planetoid
from torch_geometric.utils import get_laplacian, scatter, to_dense_adj

EPOCH_COUNT = 200
HIDDEN_CHANNELS = 1024
FILTER_ORDER = 10
NEIGHBOR_COUNT = 5
ALPHA = 0.75
TEMPERATURE = 0.5


def build_interpolation_matrix():
    """Return the map from a filter's gains at the Chebyshev nodes to its coefficients."""
    descending_index = torch.arange(FILTER_ORDER, -1, -1)
    nodes = torch.cos(torch.pi * (descending_index + 0.5) / (FILTER_ORDER + 1))
    degrees = torch.arange(FILTER_ORDER + 1)
    matrix = torch.cos(degrees[:, None] * nodes.acos()) * 2 / (FILTER_ORDER + 1)
    matrix[0] /= 2
    return matrix


class FilteredView(nn.Module):
    """Dropout, a filter with the gains `offset + sign × slope × ramp`, and a projection head."""

    def __init__(self, in_channels, offset, sign):
        super().__init__()
        self.sign = sign
        self.offset_and_slope = nn.Parameter(torch.tensor([offset, 2.0]))
        self.norm = nn.BatchNorm1d(in_channels)
        self.linear = nn.Linear(in_channels, HIDDEN_CHANNELS)
        angles = torch.linspace(0, torch.pi, FILTER_ORDER + 1)
        self.register_buffer("ramp", (1 - angles.cos()) / 2)
        self.register_buffer("interpolation", build_interpolation_matrix())

    def forward(self, x, propagate):
        terms = [F.dropout(x)]
        terms.append(propagate(terms[0]))
        while len(terms) <= FILTER_ORDER:
            terms.append(2 * propagate(terms[-1]) - terms[-2])

        offset, slope = self.offset_and_slope.relu()
        coefficients = self.interpolation @ (offset + self.sign * slope * self.ramp)
        filtered = sum(weight * term for weight, term in zip(coefficients, terms, strict=True))
        return self.linear(self.norm(F.dropout(filtered))).relu()


def compute_contrastive_loss(z, z_view, positive_mask):
    logits = F.normalize(z) @ F.normalize(z_view).T / TEMPERATURE
    denominators = (logits.exp() * ~positive_mask).sum(1)
    positive_logits = (logits * positive_mask).sum(1) / positive_mask.sum(1)
    return (denominators.log() - positive_logits).mean()


def load_cora(dataset_directory):
    return Planetoid(f"{dataset_directory}/Cora", "Cora")[0]


def train_recipe(graph, epoch_count):
    """Train on the device of `graph`, and return the seconds per epoch."""
    x = graph.x
    laplacian_index, laplacian_weight = get_laplacian(graph.edge_index, normalization="sym")
    # The operator is L - I, so it omits the diagonal entries, which come last.
    source, target = laplacian_index[:, : graph.num_edges]
    edge_weight = laplacian_weight[: graph.num_edges, None]

    def propagate(h):
        return scatter(h[source] * edge_weight, target, dim_size=len(h))

    identity_mask = torch.eye(len(x), dtype=torch.bool, device=x.device)
    structural_mask = to_dense_adj(graph.edge_index)[0].bool() | identity_mask
    similarities = F.normalize(x) @ F.normalize(x).T
    neighbor_index = similarities.topk(NEIGHBOR_COUNT + 1).indices
    semantic_mask = identity_mask.scatter(1, neighbor_index, True)

    mlp = nn.Sequential(
        nn.Linear(x.size(1), HIDDEN_CHANNELS),
        nn.BatchNorm1d(HIDDEN_CHANNELS),
        nn.ReLU(),
        nn.Linear(HIDDEN_CHANNELS, HIDDEN_CHANNELS),
        nn.Linear(HIDDEN_CHANNELS, HIDDEN_CHANNELS),
    )
    low_pass = FilteredView(x.size(1), offset=2.0, sign=-1)
    high_pass = FilteredView(x.size(1), offset=0.0, sign=1)
    modules = nn.ModuleList([mlp, low_pass, high_pass]).to(x.device)
    optimizer = torch.optim.Adam(modules.parameters(), lr=5e-4, weight_decay=1e-6)

    start_time = time.perf_counter()
    for _ in range(epoch_count):
        z = mlp(x)
        low_pass_loss = compute_contrastive_loss(z, low_pass(x, propagate), structural_mask)
        high_pass_loss = compute_contrastive_loss(z, high_pass(x, propagate), semantic_mask)
        loss = ALPHA * low_pass_loss + (1 - ALPHA) * high_pass_loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    loss.item()  # synchronises a GPU
    return (time.perf_counter() - start_time) / epoch_count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_dir")
    parser.add_argument("epochs", type=int, nargs="?", default=EPOCH_COUNT)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    graph = load_cora(arguments.dataset_dir).to(device)
    print(train_recipe(graph, arguments.epochs))


if __name__ == "__main__":
    main()
