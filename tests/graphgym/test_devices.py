"""GPU-specific behaviour, tested with mocks."""

import sys
from concurrent.futures import Future
from importlib import import_module
from unittest.mock import Mock

import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.run import loaders
from s3gcl_plugin.graphgym.run.module import TrainingModule

GSR_SETTINGS = {"dataset.transform": "gsr", "gsr.steps": 1, "gsr.add_ratio": 0.1}


def test_the_weights_are_moved_back_to_the_device_before_the_export(run, monkeypatch):
    # Two dtypes simulate two devices, as torch raises an error on mixing either.
    monkeypatch.setattr(TrainingModule, "cpu", TrainingModule.double)
    monkeypatch.setattr(TrainingModule, "to", lambda self, _: self.float())
    results = run(GSR_SETTINGS | {"s3gcl.readout": "graph", "output.predictions": True})
    assert (results.directory / "0/model").exists()
    assert {parameter.dtype for parameter in results.model.parameters()} == {torch.float32}


def test_moving_a_cold_start_graph_does_not_modify_the_input(monkeypatch):
    monkeypatch.setitem(cfg, "device", "meta")
    graph = Data(x=torch.ones(3, 2), cold_start_graph=Data(x=torch.ones(1, 2)))
    assert loaders._move_graph_to_device(graph).cold_start_graph.x.is_meta
    assert graph.x.is_cpu
    assert graph.cold_start_graph.x.is_cpu


@pytest.mark.parametrize("settings", [{}, GSR_SETTINGS], ids=["s3gcl", "gsr"])
def test_a_graph_too_large_for_the_gpu_is_rejected_before_the_copy(run, monkeypatch, settings):
    monkeypatch.setattr(Ranks, "select_device", lambda _: torch.device("cuda", 0))
    monkeypatch.setattr(TrainingModule, "to", lambda self, _: self)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1000, 1000))
    for name in ("memory_reserved", "memory_allocated"):
        monkeypatch.setattr(torch.cuda, name, lambda _: 0)
    with pytest.raises(InputError, match="Moving the graph to the GPU needs"):
        run(settings)


def test_a_ray_worker_keeps_one_actor_with_its_gpu_until_it_dies(monkeypatch):
    ray = Mock()
    monkeypatch.setitem(sys.modules, "ray", sys.modules.get("ray", ray))
    cluster = import_module("s3gcl_plugin.graphgym.grid.cluster")
    monkeypatch.setattr(cluster, "ray", ray)
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 8, "GPU": 2}}]

    succeeded = Future()
    succeeded.set_result(None)
    failed = Future()
    failed.set_exception(RuntimeError())
    start_actor = ray.remote.return_value.return_value.remote
    object_reference = start_actor.return_value.run_task.remote.return_value
    object_reference.future.side_effect = [succeeded, failed, succeeded]

    actor_counts = []
    with cluster.connect_ray_workers(
        "mock-address", task_count=9, jobs=5, thread_count=None, gpu=True
    ) as workers:
        assert len(workers) == 2  # a third would block indefinitely on a GPU
        ray.remote.assert_called_with(num_cpus=4, num_gpus=1)
        for _ in range(3):
            workers[0].submit(None)
            actor_counts.append(start_actor.call_count)
    assert actor_counts == [1, 1, 2]
