import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pytest
import torch

from s3gcl_plugin.datasets.csbm import CSBMOptions, sample_csbm
from s3gcl_plugin.datasets.splits import split_randomly
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graph.analysis import adjusted_homophily
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.base import Method
from s3gcl_plugin.methods.gsr import GSROptions, refine_graph
from s3gcl_plugin.methods.s3gcl import S3GCL, S3GCLOptions
from s3gcl_plugin.methods.training import OptimOptions, remove_labels, train_method
from s3gcl_plugin.pipeline.settings import read_settings

DATA = sample_csbm(CSBMOptions(200, 40, homophily=0.65))
SMALL = S3GCLOptions(hidden_channels=16, out_channels=8, skip_channels=4, rank=4, negatives=32)


def train_model(graph=DATA, seed=0, on_epoch=None, lr=0.01, **changes):
    build_method = partial(S3GCL, graph.x.shape[1], replace(SMALL, **changes))
    optim = OptimOptions(max_epoch=3, base_lr=lr)
    return train_method(build_method, remove_labels(graph), optim, seed, on_epoch)


def assert_same_weights(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


@contextmanager
def use_float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "changes",
    [
        {"s3gcl.precision": "auto"},
        {"s3gcl.batch_size": 64, "s3gcl.max_steps": 10, "seed": 5},
        {"optim.optimizer": "adam", "optim.scheduler": "step", "optim.steps": [2, 4]},
        {"optim.optimizer": "sgd", "optim.scheduler": "none", "optim.weight_decay": 0.1},
        {"s3gcl.low_filter": "cheb_low_free", "s3gcl.loss": "cross_pass_plain", "s3gcl.alpha": 1},
    ],
    ids=str,
)
def test_graphgym_and_the_training_loop_give_the_same_weights(run, changes):
    last_epoch_only = {"accelerator": "cpu", "train.eval_period": 100}
    results = run({"s3gcl.negatives": 32} | last_epoch_only | changes, "s3gcl_default", graph=DATA)

    settings = read_settings(results.directory / "config.yaml")
    mask = split_randomly(DATA, (0.6, 0.2, 0.2), 0).train_mask
    graph = remove_labels(Graph.from_arrays(DATA.x.numpy(), DATA.edge_index.numpy()), DATA.y, mask)
    method = train_method(partial(S3GCL, 40, settings.s3gcl), graph, settings.optim, settings.seed)
    assert 0 < graph.homophily < 0.4  # below the value at which α saturates
    assert_same_weights(method.encoder, results.model.encoder)


def test_threads_match_serial_runs_and_keep_the_global_generator():
    def train_with_seed(seed):
        return train_model(seed=seed, batch_size=32)

    state = torch.get_rng_state()
    serial = [train_with_seed(seed) for seed in range(2)]
    with ThreadPoolExecutor(2) as pool:
        for concurrent, expected in zip(pool.map(train_with_seed, range(2)), serial, strict=True):
            assert_same_weights(concurrent, expected)
    assert not serial[0].encoder.weight.equal(serial[1].encoder.weight)
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("context", [use_float64_default, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("scaling", ["standard", "tfidf", "none"])
def test_the_callers_modes_change_nothing(context, scaling):
    def refine_and_train():
        graph = Graph.from_arrays(DATA.x.relu().double().numpy(), DATA.edge_index.clone())
        graph = refine_graph(graph, GSROptions(steps=2, dim=8, add_ratio=0.2, scaling="none"))
        method = train_model(graph, scaling=scaling, batch_size=64, high_filter="cheb_high_free")
        return graph.edge_index, method.state_dict(), method.embed(graph)

    with context():
        actual = refine_and_train()
    torch.testing.assert_close(actual, refine_and_train(), rtol=0, atol=0)


def test_training_imports_nothing_slow():
    script = """
import sys, torch
from s3gcl_plugin.pipeline.settings import read_settings
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.methods.gsr import refine_graph
from s3gcl_plugin.methods.s3gcl import S3GCL
from s3gcl_plugin.methods.training import train_method
settings = read_settings("s3gcl_default", {"optim.max_epoch": 1, "gsr.steps": 1})
graph = refine_graph(Graph.from_arrays(torch.rand(20, 3), torch.randint(20, (2, 40))), settings.gsr)
train_method(lambda: S3GCL(3, settings.s3gcl), graph, settings.optim, 0).embed(graph)
print({"torch_geometric", "pytorch_lightning", "yacs", "torch._dynamo"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_max_steps_ends_the_run_and_each_epoch_is_reported():
    reports = []
    method = train_model(batch_size=50, max_steps=5, on_epoch=lambda *row: reports.append(row))
    assert [row[:2] for row in reports] == [(0, 2), (1, 2)]
    assert reports[1][2] < reports[0][2]
    assert not method.training


@pytest.mark.parametrize("batch_size", [0, 64])
def test_a_graph_with_no_edges_trains(batch_size):
    graph = Graph.from_arrays(DATA.x)
    losses = []
    method = train_model(graph, batch_size=batch_size, on_epoch=lambda *row: losses.append(row[2]))
    assert losses[-1] < losses[0]
    assert method.embed(graph).isfinite().all()


def test_a_loss_may_be_a_plain_tensor():
    class MeanEstimator(Method):
        def __init__(self):
            super().__init__()
            self.mean = torch.nn.Parameter(torch.ones(40))

        def loss(self, graph, nodes=None):
            return (graph.x - self.mean).square().sum(1).mean()

        def embed(self, graph):
            return graph.x - self.mean

    optim = OptimOptions("sgd", base_lr=0.5, weight_decay=0, momentum=0, max_epoch=1)
    torch.testing.assert_close(train_method(MeanEstimator, DATA, optim, 0).mean, DATA.x.mean(0))


def test_a_loss_that_diverges_stops_the_run():
    with pytest.raises(InputError, match=r"NaN or infinite in epoch \d.*optim\.base_lr"):
        train_model(lr=1e37)


def test_homophily_comes_from_the_training_classes_only():
    mask = torch.arange(200) < 120
    graph = remove_labels(DATA, DATA.y.where(mask, 0), mask)
    assert graph.homophily == adjusted_homophily(DATA.edge_index, DATA.y, mask)
    assert remove_labels(DATA, DATA.y.where(mask, -1)).homophily == graph.homophily
    insufficient_labels = (None, None), (DATA.y.float(), mask), (DATA.y, torch.arange(200) < 9)
    assert [remove_labels(DATA, *labels).homophily for labels in insufficient_labels] == [None] * 3
