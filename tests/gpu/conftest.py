import numpy as np
import pandas as pd
import pytest
import torch

NODE_COUNT = 600


@pytest.fixture
def gpu_device():
    """The CUDA device. A test that requests it is skipped if there is none."""
    if not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
    return torch.device("cuda")


@pytest.fixture
def run_on_both_devices(gpu_device):
    """Return the results of `function(accelerator)` on the CPU and on the GPU.

    The first call must allocate no GPU memory, and the second must allocate some.
    """

    def count_allocations():
        return torch.cuda.memory_stats(gpu_device).get("allocation.all.allocated", 0)

    def run_on_both_devices(function):
        initial_count = count_allocations()
        cpu_result = function("cpu")
        count_after_cpu = count_allocations()
        gpu_result = function(gpu_device.type)
        assert initial_count == count_after_cpu < count_allocations()
        return cpu_result, gpu_result

    return run_on_both_devices


@pytest.fixture
def node_table():
    """Nodes on a circle. The features are noisy coordinates, and the label is the half circle."""
    generator = np.random.default_rng(0)
    angle = np.linspace(0, 2 * np.pi, NODE_COUNT, endpoint=False)
    coordinates = np.stack([np.cos(angle), np.sin(angle)], axis=1)
    noise = generator.normal(scale=0.1, size=(NODE_COUNT, 16))
    features = np.tile(coordinates, 8) + noise
    table = pd.DataFrame(features).add_prefix("feature_")
    table.insert(0, "id", range(NODE_COUNT))
    return table.assign(label=np.where(angle < np.pi, "upper", "lower"))


@pytest.fixture
def edge_table():
    """Edges from each node of `node_table` to most of the next eight on the circle."""
    source = np.repeat(np.arange(NODE_COUNT), 8)
    offset = np.tile(np.arange(1, 9), NODE_COUNT)
    table = pd.DataFrame({"source": source, "target": (source + offset) % NODE_COUNT})
    return table.sample(frac=0.7, random_state=0, ignore_index=True)


@pytest.fixture
def graph_directory(tmp_path, node_table, edge_table):
    directory = tmp_path / "graph"
    directory.mkdir()
    node_table.to_csv(directory / "nodes.csv", index=False)
    edge_table.to_csv(directory / "edges.csv", index=False)
    return directory
