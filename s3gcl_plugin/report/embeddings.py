"""t-SNE coordinates and pairwise similarities of embeddings, on samples of nodes."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.dataset as ds
import torch
import torch.nn.functional as F
from sklearn.manifold import TSNE
from torch import Tensor
from torch_geometric.data import Data

from s3gcl_plugin.graph.operators import build_mean_operator
from s3gcl_plugin.graph.positives import PositiveSet
from s3gcl_plugin.nn.mlp_encoder import MLPEncoder

_PAIR_COUNT = 3000
_MAX_TSNE_NODES = 2000
_MAX_PCA_RANK = 50


def sample_tsne_nodes(num_nodes: int) -> Tensor:
    """Return the sorted indices of a random sample of nodes that is small enough for t-SNE."""
    node_index = torch.randperm(num_nodes)[:_MAX_TSNE_NODES]
    return node_index.sort().values


def read_embeddings(path: Path, node_index: Tensor) -> Tensor:
    """Read the rows at the sorted `node_index` from a table of embeddings, and no other rows."""
    if path.suffix == ".parquet":
        frame = ds.dataset(path).take(node_index.numpy()).to_pandas()
    else:
        separator = "\t" if path.suffix == ".tsv" else ","
        line_indices = {0, *(node_index + 1).tolist()}  # line 0 is the header
        frame = pd.read_csv(path, sep=separator, skiprows=lambda index: index not in line_indices)
    values = frame.iloc[:, 1:]  # column 0 holds the ids
    return torch.tensor(values.to_numpy(np.float32))


def compute_tsne(z: Tensor) -> np.ndarray:
    """Return the t-SNE coordinates [N, 2] of the embeddings `z` [N, D]."""
    rank = min(_MAX_PCA_RANK, *z.shape)
    left_vectors, singular_values, _ = torch.pca_lowrank(z, rank)
    components = F.pad(left_vectors * singular_values, (0, 2)).numpy()  # the rank may be under 2
    scale = max(components[:, 0].std(), 1e-12)
    initial_points = components[:, :2] * 1e-4 / scale
    perplexity = min(30, (len(z) - 1) / 3)
    tsne = TSNE(perplexity=perplexity, init=initial_points, max_iter=450, angle=0.8, random_state=0)
    return tsne.fit_transform(components)


def sample_node_pairs(graph: Data) -> dict[str, Tensor]:
    """Return pairs [2, P] of distinct nodes at distance one, at distance two, and at random.

    A kind of pair that `graph` does not have is omitted.
    """
    num_nodes = graph.num_nodes
    mean_operator = build_mean_operator(graph.edge_index, None, num_nodes)
    neighbors = PositiveSet(mean_operator)
    source, random_target = torch.randint(num_nodes, (2, _PAIR_COUNT))
    one_hop_target = neighbors.sample(source)
    two_hop_target = neighbors.sample(one_hop_target)

    edge_keys = mean_operator.pattern.row * num_nodes + mean_operator.pattern.col
    is_adjacent = torch.isin(source * num_nodes + two_hop_target, edge_keys)
    candidates = {
        "One hop": torch.stack([source, one_hop_target]),
        "Two hops": torch.stack([source, two_hop_target])[:, ~is_adjacent],
        "Random": torch.stack([source, random_target]),
    }

    pairs_by_kind = {}
    for kind, pairs in candidates.items():
        is_distinct = pairs[0] != pairs[1]
        if is_distinct.any():
            pairs_by_kind[kind] = pairs[:, is_distinct]
    return pairs_by_kind


def compute_pair_similarities(encoder: MLPEncoder, graph: Data) -> dict[str, dict[str, np.ndarray]]:
    """Return the cosine similarities of sampled pairs, by vector space and then by kind of pair."""
    projections: dict[str, Callable[[Tensor], Tensor]] = {
        "Features": encoder.scaler,
        "Embeddings": encoder.embed,
    }
    similarities: dict[str, dict[str, np.ndarray]] = {space: {} for space in projections}
    for kind, pairs in sample_node_pairs(graph).items():
        x_source, x_target = graph.x[pairs].float()
        for space, project in projections.items():
            cosines = F.cosine_similarity(project(x_source), project(x_target))
            similarities[space][kind] = cosines.numpy()
    return similarities
