from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from functools import partial
from threading import Barrier
from unittest.mock import Mock

import pytest
import torch
from filelock import FileLock

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.methods.gsr import GSROptions, cache, refinement
from s3gcl_plugin.methods.gsr.cache import load_or_build_entry

CPU = torch.device("cpu")
# For every option: another value, and whether it requires a new pre-training.
CHANGES = {
    "view_weights": ((1, 2, 3, 9), False),
    "add_ratio": (0.3, False),
    "remove_ratio": (0.4, False),
    "added_weight": (0.5, False),
    "selection": ("global", False),
    "fixed_views": (("lsa",), False),
    "finetune": (True, False),
    "lsa_rank": (2, False),
    "diffusion_rank": (2, False),
    "diffusion_hops": (1, False),
    "reweighting_rounds": (0, False),
    "views": (("features",), True),
    "seed": (1, True),
    "scaling": ("unit", True),
    "walks": (2, True),
    "window": (2, True),
    "dim": (5, True),
    "decoder_dim": (5, True),
    "start": ("random", True),
    "steps": (2, True),
    "batch_size": (5, True),
    "queue_size": (5, True),
    "similarity": ("dot", True),
    "temperature": (0.1, True),
    "momentum": (0.1, True),
    "alpha": (0.1, True),
    "lr": (0.1, True),
    "decay_steps": (1, True),
    "weight_decay": (0.1, True),
}


@pytest.fixture
def pretraining_spy(monkeypatch):
    spy = Mock(wraps=refinement.pretrain_encoders)
    monkeypatch.setattr(refinement, "pretrain_encoders", spy)
    return spy


@pytest.fixture
def refine_cached(refine, tmp_path):
    return partial(refine, cache_dir=str(tmp_path))


@pytest.mark.parametrize(
    "name", [field.name for field in fields(GSROptions) if field.name != "cache_dir"]
)
def test_an_option_invalidates_only_the_steps_that_depend_on_it(
    data, refine, refine_cached, pretraining_spy, name
):
    value, retrains = CHANGES[name]
    refine_cached(data)
    result = refine_cached(data, **{name: value})
    assert pretraining_spy.call_count == 1 + retrains
    assert result.edge_index.equal(refine(data, **{name: value}).edge_index)


def test_the_key_is_the_graphs_content_without_its_labels(data, refine_cached, pretraining_spy):
    refine_cached(data, finetune=True)
    refine_cached(data.clone().update({"y": data.y.roll(1)}), finetune=True)
    assert pretraining_spy.call_count == 1
    changes = {
        "x": data.x.index_fill(0, torch.tensor(7), 1),
        "edge_index": data.edge_index.where(data.edge_index != 3, 4),
        "edge_weight": torch.full((data.num_edges,), 2.0),
    }
    for count, (key, value) in enumerate(changes.items(), 2):
        refine_cached(data.clone().update({key: value}), finetune=True)
        assert pretraining_spy.call_count == count


def test_a_rewritten_view_is_not_served_from_the_cache(data, refine_cached):
    options = {"views": (), "fixed_views": ("custom",)}
    first = refine_cached(data, {"custom": lambda graph: graph.x[:, :5]}, **options)
    second = refine_cached(data, {"custom": lambda graph: graph.x[:, 5:]}, **options)
    assert not first.edge_index.equal(second.edge_index)


@pytest.mark.parametrize(
    "corrupt_bytes",
    [
        lambda content: b"",
        lambda content: content[:-9],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: content[::-1],
    ],
    ids=["empty", "truncated", "flipped bit", "reversed"],
)
def test_corrupt_entries_are_rebuilt(data, refine_cached, pretraining_spy, tmp_path, corrupt_bytes):
    first = refine_cached(data, finetune=True)
    for path in tmp_path.glob("*.safetensors"):
        path.write_bytes(corrupt_bytes(path.read_bytes()))
    for _ in range(2):
        assert refine_cached(data, finetune=True).edge_index.equal(first.edge_index)
        assert pretraining_spy.call_count == 2


def test_parallel_runs_build_an_entry_once(tmp_path, monkeypatch):
    barrier = Barrier(4)

    def create_lock_after_every_miss(path):
        barrier.wait(timeout=60)
        return FileLock(path)

    monkeypatch.setattr(cache, "FileLock", create_lock_after_every_miss)
    build = Mock(return_value={"z": torch.arange(3)})
    with ThreadPoolExecutor(4) as pool:
        path = tmp_path / "entry"
        futures = [pool.submit(load_or_build_entry, path, build, CPU) for _ in range(4)]
    assert [future.result()["z"].tolist() for future in futures] == [[0, 1, 2]] * 4
    assert build.call_count == 1


def test_an_unwritable_directory_names_the_option(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"Set gsr\.cache_dir"):
        load_or_build_entry(tmp_path / "file" / "entry", dict, CPU)
