import pytest
import torch
from torch_geometric.data import Data

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.host.ranks import Ranks
from s3gcl_plugin.graphgym.run.loaders import build_node_loaders
from tests.graphgym.experiments import GNN, run_tiny_experiment

SAMPLERS = ["neighbor", "random_node"]


def build_graph_and_loaders(sampler, ranks):
    load_config("s3gcl_csbm", GNN | {"train.sampler": sampler, "val.sampler": sampler})
    torch.manual_seed(0)
    split_ids = torch.randint(3, (101,))
    masks = {
        f"{split}_mask": split_ids == index for index, split in enumerate(["train", "val", "test"])
    }
    graph = Data(torch.randn(101, 2), torch.randint(101, (2, 500)), **masks)
    return graph, build_node_loaders(graph, torch.nn.Identity(), ranks)


def list_scored_nodes(loader, mask_key):
    return [batch.n_id[batch[mask_key]].tolist() for batch in loader]


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("world_size", [1, 3])
def test_an_epoch_trains_on_each_training_node_once(sampler, world_size):
    epochs = []
    for rank in range(world_size):
        graph, (train_loader, _, _) = build_graph_and_loaders(sampler, Ranks(rank, world_size))
        epochs.append(list_scored_nodes(train_loader, "train_mask"))
    assert len(train_loader) > 1
    assert {len(epoch) for epoch in epochs} == {len(train_loader)}
    assert all(batch for epoch in epochs for batch in epoch)
    nodes = sorted(node for epoch in epochs for batch in epoch for node in batch)
    assert nodes == graph.train_mask.nonzero().flatten().tolist()


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_only_training_batches_change_between_epochs(sampler):
    graph, (train_loader, val_loader, _) = build_graph_and_loaders(sampler, Ranks())
    first_train_epoch = list_scored_nodes(train_loader, "train_mask")
    assert list_scored_nodes(train_loader, "train_mask") != first_train_epoch
    first_val_epoch = [batch.n_id.tolist() for batch in val_loader]
    assert [batch.n_id.tolist() for batch in val_loader] == first_val_epoch
    nodes = sorted(node for batch in list_scored_nodes(val_loader, "val_mask") for node in batch)
    assert nodes == graph.val_mask.nonzero().flatten().tolist()


def test_validation_on_all_neighbors_matches_full_batch(tmp_path):
    settings = GNN | {"train.neighbor_sizes": [-1, -1], "train.batch_size": 7}
    full_batch = run_tiny_experiment(tmp_path / "full_batch", settings).best
    sampled = run_tiny_experiment(tmp_path / "sampled", settings | {"val.sampler": "neighbor"}).best
    for split in ("val", "test"):
        for name in ("accuracy", "auc", "loss"):
            assert sampled[split][name] == pytest.approx(full_batch[split][name], abs=2e-4)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("network", ["gnn", "gcn"])
def test_networks_learn_from_batches(tmp_path, sampler, network):
    settings = {
        "model.type": network,
        "gnn.layers_mp": 2,
        "gnn.layer_type": "gcnconv",
        "csbm.num_nodes": 400,
        "optim.base_lr": 0.05,
        "train.sampler": sampler,
        "train.batch_size": 100,
    }
    assert run_tiny_experiment(tmp_path / "run", settings).best["test"]["accuracy"] > 0.8


def test_gsr_fine_tunes_on_sampled_neighbors(tmp_path):
    settings = {
        "dataset.transform": "gsr",
        "dataset.dir": tmp_path,
        "gsr.finetune": True,
        "gsr.dim": 16,
        "gsr.steps": 5,
        "model.type": "gcn",
        "gnn.layers_mp": 2,
        "gnn.dim_inner": 16,
        "optim.base_lr": 0.05,
        "train.sampler": "neighbor",
        "val.sampler": "neighbor",
    }
    assert run_tiny_experiment(tmp_path / "run", settings).best["test"]["accuracy"] > 0.75


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (GNN | {"train.sampler": "saint_rw"}, "saint_rw needs torch_sparse"),
        (GNN | {"val.sampler": "cluster"}, "val.sampler cluster needs .* pyg-lib"),
        (GNN | {"train.sampler": "neighbour"}, "Did you mean 'neighbor'"),
        (GNN | {"train.sampler": "neighbor", "train.neighbor_sizes": [5]}, "each of 2 layers"),
        (GNN | {"train.sampler": "neighbor", "train.neighbor_sizes": [5, 0]}, "positive count"),
        (GNN | {"train.sampler": "neighbor", "dataset.task": "graph"}, "dataset.task node"),
        ({"train.sampler": "neighbor"}, "set s3gcl.batch_size"),
    ],
)
def test_a_sampler_that_cannot_run_is_rejected_before_any_file_is_written(
    tmp_path, settings, message
):
    with pytest.raises(InputError, match=message):
        run_tiny_experiment(tmp_path / "run", settings)
    assert not list(tmp_path.iterdir())
