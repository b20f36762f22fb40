import numpy as np
import pytest
import torch
from torch_geometric.utils import to_dense_adj

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.report.spectrum import estimate_eigenvalue_histogram


@pytest.mark.parametrize("degree", [3.0, 8.0, 30.0])
def test_histogram_approximates_the_exact_eigenvalues(degree):
    graph = sample_csbm(CSBMOptions(num_nodes=300, num_features=1, degree=degree))
    adjacency = to_dense_adj(graph.edge_index, max_num_nodes=graph.num_nodes)[0].double()
    scale = adjacency.sum(1).rsqrt().nan_to_num(posinf=0)
    eigenvalues = 1 - torch.linalg.eigvalsh(scale[:, None] * adjacency * scale).numpy()
    counts, _ = np.histogram(eigenvalues.clip(0, 2), bins=9, range=(0, 2))

    histogram = estimate_eigenvalue_histogram(graph, bin_count=9)

    assert histogram == pytest.approx(counts / graph.num_nodes, abs=0.02)
