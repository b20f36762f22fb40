"""Times the MLP encoder against PyG's two-layer GCN and GraphSAGE of the same widths.

    python tests/benchmarks/inference.py DATA_DIR [--graphs Cora Tolokers CSBM] [--seconds S]

The GNNs are optimised too. Their adjacency is a CSR matrix that is built and normalised in advance,
which is PyG's fastest form. For one node they read its two hops from that matrix, and each layer
computes only the rows that the next one needs. One more row uses PyG's `k_hop_subgraph`, which has
no index. The weights are random, as the time does not depend on them.
"""

import argparse
import statistics
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch
from timing import print_header, print_row
from torch import nn
from torch_geometric.nn import GCNConv, SAGEConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import k_hop_subgraph, to_torch_csr_tensor

from s3gcl_plugin.datasets.benchmarks import load_benchmark
from s3gcl_plugin.datasets.cleaning import clean_graph
from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.methods.s3gcl import S3GCLOptions
from s3gcl_plugin.methods.s3gcl.method import build_encoder
from s3gcl_plugin.nn.readout import Readout
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.pipeline.serving.onnx import export_onnx
from s3gcl_plugin.tensors.precision import autocast, has_fast_bf16

OPTIONS = S3GCLOptions(hidden_channels=512, out_channels=256)
ARXIV_SIZED = CSBMOptions(num_nodes=169_343, num_features=128, degree=2 * 1_166_243 / 169_343)
ROUND_COUNT = 5
ONNX_BATCH_SIZE = 512
THREAD_COUNTS = {"all": torch.get_num_threads(), "one": 1}  # a server gives each request one core


class Encoder(NamedTuple):
    """The functions that are timed, and the tolerance within which they must agree."""

    embed_all: Callable
    embed_node: Callable | None
    tolerance: float = 1e-4
    is_all_timed: bool = True


class TwoLayerGNN(nn.Module):
    """Two PyG layers over a prebuilt CSR adjacency."""

    def __init__(self, layer_class, graph, edge_index, edge_weight):
        super().__init__()
        self.x = graph.x
        self.edge_index = graph.edge_index
        self.conv1 = layer_class(graph.num_features, OPTIONS.hidden_channels)
        self.conv2 = layer_class(OPTIONS.hidden_channels, OPTIONS.out_channels)
        self.adjacency = to_torch_csr_tensor(edge_index, edge_weight, size=graph.num_nodes)
        self.row_pointers = self.adjacency.crow_indices().numpy()
        self.columns = self.adjacency.col_indices().numpy()
        self.weights = self.adjacency.values().numpy()

    def embed_all(self):
        hidden = self.conv1(self.x, self.adjacency).relu_()
        return self.conv2(hidden, self.adjacency)

    def embed_node_from_subgraph(self, node):
        node_index, edge_index, center_index, _ = k_hop_subgraph(
            node, 2, self.edge_index, relabel_nodes=True, num_nodes=len(self.x)
        )
        hidden = self.conv1(self.x[node_index], edge_index).relu_()
        return self.conv2(hidden, edge_index)[center_index]

    def get_row(self, node):
        """Return the neighbours of `node`, and the weights of their edges."""
        entries = slice(self.row_pointers[node], self.row_pointers[node + 1])
        return self.columns[entries], self.weights[entries]

    def gather_rows(self, nodes):
        """Return the row pointers, columns and weights of the adjacency's rows at `nodes`."""
        counts = self.row_pointers[nodes + 1] - self.row_pointers[nodes]
        row_pointers = np.append(0, counts.cumsum())
        offsets = np.repeat(self.row_pointers[nodes] - row_pointers[:-1], counts)
        entry_index = np.arange(row_pointers[-1]) + offsets
        return row_pointers, self.columns[entry_index], self.weights[entry_index]


class GCN(TwoLayerGNN):
    def __init__(self, graph):
        edge_index, edge_weight = gcn_norm(graph.edge_index, num_nodes=graph.num_nodes)
        super().__init__(partial(GCNConv, normalize=False), graph, edge_index, edge_weight)

    def embed_node(self, node):
        neighbors, neighbor_weights = self.get_row(node)  # a self-loop includes `node`
        row_pointers, columns, weights = self.gather_rows(neighbors)
        two_hop_nodes, columns = np.unique(columns, return_inverse=True)
        x = self.x.index_select(0, torch.from_numpy(two_hop_nodes))
        adjacency = build_csr_matrix(row_pointers, columns, weights, len(x))
        hidden = self.conv1(x, adjacency).relu_()
        return self.conv2(hidden, build_csr_row(neighbor_weights, len(hidden)))


class GraphSAGE(TwoLayerGNN):
    def __init__(self, graph):
        super().__init__(SAGEConv, graph, graph.edge_index, None)

    def embed_node(self, node):
        neighbors, neighbor_weights = self.get_row(node)
        nodes = np.append(neighbors, node)
        # The layer aggregates first, so it reads the source features without a copy.
        adjacency = build_csr_matrix(*self.gather_rows(nodes), len(self.x))
        x_target = self.x[torch.from_numpy(nodes)]
        hidden = self.conv1((self.x, x_target), adjacency).relu_()
        return self.conv2((hidden, hidden[-1:]), build_csr_row(neighbor_weights, len(hidden)))


def build_csr_matrix(row_pointers, columns, weights, column_count):
    tensors = map(torch.as_tensor, (row_pointers, columns, weights))
    shape = (len(row_pointers) - 1, column_count)
    return torch.sparse_csr_tensor(*tensors, shape, check_invariants=False)


def build_csr_row(weights, column_count):
    """Return a matrix of one row, whose first columns hold `weights`."""
    return build_csr_matrix([0, len(weights)], np.arange(len(weights)), weights, column_count)


def build_torch_encoder(mlp, x, precision):
    def embed_all():
        with autocast(x.device, precision):
            return mlp.embed(x)

    def embed_node(node):
        return mlp.embed(x[node : node + 1])

    return Encoder(embed_all, embed_node if precision == "fp32" else None)  # one row gains nothing


def open_onnx_session(path, thread_count):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Idle threads would otherwise spin while the next encoder is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def build_onnx_encoder(mlp, x, int8):
    with TemporaryDirectory() as directory:
        path = Path(directory, "mlp.onnx")
        export_onnx(Model(mlp, Readout(), None), path, int8)
        batch_session = open_onnx_session(path, THREAD_COUNTS["all"])
        node_session = open_onnx_session(path, THREAD_COUNTS["one"])
    features = x.numpy()

    def embed_all():
        z = torch.empty(len(features), mlp.out_channels).numpy()  # the other encoders' allocator
        for start in range(0, len(features), ONNX_BATCH_SIZE):
            rows = slice(start, start + ONNX_BATCH_SIZE)
            z[rows] = batch_session.run(["embedding"], {"features": features[rows]})[0]
        return z

    def embed_node(node):
        return node_session.run(["embedding"], {"features": features[node : node + 1]})[0]

    return Encoder(embed_all, embed_node, tolerance=0.1 if int8 else 1e-4)


def build_encoders(graph):
    mlp = build_encoder(graph.num_features, OPTIONS).eval()
    mlp.skip.normal_(std=graph.num_features**-0.5)
    mlp.scaler.fit(graph.x, "unit")
    gcn = GCN(graph).eval()
    sage = GraphSAGE(graph).eval()
    encoders = {
        "GCN": Encoder(gcn.embed_all, gcn.embed_node),
        "GraphSAGE": Encoder(sage.embed_all, sage.embed_node),
        "GraphSAGE, `k_hop_subgraph`": Encoder(
            sage.embed_all, sage.embed_node_from_subgraph, is_all_timed=False
        ),
        "MLP, torch": build_torch_encoder(mlp, graph.x, "fp32"),
        "MLP, onnxruntime": build_onnx_encoder(mlp, graph.x, int8=False),
    }
    if has_fast_bf16(graph.x.device):
        encoders["MLP, torch, bf16"] = build_torch_encoder(mlp, graph.x, "bf16")
    encoders["MLP, onnxruntime, int8"] = build_onnx_encoder(mlp, graph.x, int8=True)
    return encoders


def check_encoder(encoder, nodes):
    """Warm `encoder` up, and assert that both of its functions give the same embeddings."""
    torch.set_num_threads(THREAD_COUNTS["all"])
    z = torch.as_tensor(encoder.embed_all())
    if encoder.embed_node is None:
        return
    for node in nodes:
        actual = torch.as_tensor(encoder.embed_node(node))[0]
        torch.testing.assert_close(actual, z[node], atol=encoder.tolerance, rtol=encoder.tolerance)


def measure_mean_seconds(function, duration, thread_count):
    """Call `function` for `duration` seconds, at least once, and return the mean time of a call."""
    torch.set_num_threads(thread_count)
    call_count = 0
    start_time = time.perf_counter()
    while True:
        function()
        call_count += 1
        elapsed = time.perf_counter() - start_time
        if elapsed >= duration:
            return elapsed / call_count


@torch.inference_mode()
def measure_encoders(encoders, nodes, duration):
    """Return the median seconds of interleaved rounds, by encoder and task (`all` or `one`)."""
    functions = {}
    for name, encoder in encoders.items():
        check_encoder(encoder, nodes[:3])
        if encoder.is_all_timed:
            functions[name, "all"] = encoder.embed_all
        if encoder.embed_node is not None:
            embeddings = map(encoder.embed_node, cycle(nodes))
            functions[name, "one"] = partial(next, embeddings)

    timings = defaultdict(list)
    for _ in range(ROUND_COUNT):
        for (name, task), function in functions.items():
            timings[name, task].append(
                measure_mean_seconds(function, duration, THREAD_COUNTS[task])
            )
    return {key: statistics.median(seconds) for key, seconds in timings.items()}


def format_cells(timings, name, task, unit, units_per_second):
    """Return the time of an encoder on `task`, and its speed-up over each GNN."""
    if (name, task) not in timings:
        return ["", "", ""]
    seconds = timings[name, task]
    speedups = [f"{timings[gnn, task] / seconds:.3g}" for gnn in ("GCN", "GraphSAGE")]
    return [f"{seconds * units_per_second:,.1f} {unit}", *speedups]


def benchmark_graph(graph, duration):
    nodes = np.random.default_rng(0).permutation(graph.num_nodes).tolist()
    encoders = build_encoders(graph)
    timings = measure_encoders(encoders, nodes, duration)
    print_header("Encoder", "All nodes", "× GCN", "× GraphSAGE", "One node", "× GCN", "× GraphSAGE")
    for name in encoders:
        all_node_cells = format_cells(timings, name, "all", "ms", 1e3)
        one_node_cells = format_cells(timings, name, "one", "µs", 1e6)
        print_row(name, *all_node_cells, *one_node_cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--graphs", nargs="*", default=["Cora", "Tolokers", "CSBM"])
    parser.add_argument("--seconds", type=float, default=0.15, help="of one timing in one round")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    for name in arguments.graphs:
        graph = (
            sample_csbm(ARXIV_SIZED) if name == "CSBM" else load_benchmark(name, arguments.data_dir)
        )
        graph = clean_graph(graph)
        print(
            f"\n{name}: {graph.num_nodes:,} nodes, {graph.num_edges // 2:,} edges, "
            f"{graph.num_features} features"
        )
        benchmark_graph(graph, arguments.seconds)


if __name__ == "__main__":
    main()
