"""A key that the command line or a grid sets, and that no run reads, is an error."""

import re
from pathlib import Path

import pytest
import torch
from torch_geometric.graphgym.config import cfg
from yacs.config import CfgNode

from s3gcl_plugin.datasets import CSBMOptions
from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym import run_config
from s3gcl_plugin.graphgym.grid import plan
from s3gcl_plugin.graphgym.grid.points import read_grid
from s3gcl_plugin.graphgym.grid.unread_keys import check_grid_keys_are_read
from s3gcl_plugin.graphgym.host.config import dump_config, load_config
from s3gcl_plugin.graphgym.host.key_reads import trace_key_reads
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.graphgym.run import experiment, unread_keys
from s3gcl_plugin.methods.gsr import GSR
from s3gcl_plugin.pipeline.config import BUNDLED_DIRECTORY, find_config_file

SMALL = {"dataset.format": "CSBM", "csbm.num_nodes": 100, "csbm.num_features": 8}


def check_overrides(config, overrides):
    load_config(config, SMALL | overrides)
    experiment.check_overrides_are_read(SMALL | overrides)


@pytest.fixture
def run_grid(graphgym):
    def invoke_grid(config, lines, *arguments):
        Path("grid.txt").write_text(lines)
        settings = SMALL | {"optim.max_epoch": 1, "tensorboard_agg": False}
        overrides = [argument for item in settings.items() for argument in item]
        return graphgym("--cfg", config, "--grid", "grid.txt", *overrides, *arguments)

    return invoke_grid


class ScaledLinear(torch.nn.Linear):
    """A plugin's network, which reads one key when it is built and one in each mode."""

    def __init__(self, dim_in, dim_out):
        super().__init__(dim_in, dim_out, bias=cfg.scaled.bias)

    def forward(self, batch):
        scale = cfg.scaled.train_scale if self.training else cfg.eval_scale
        mask = batch[f"{batch.split}_mask"]
        return scale * super().forward(batch.x)[mask], batch.y[mask]


@pytest.fixture
def plugin_network(registry):
    def add_keys(config):
        config.scaled = CfgNode({"bias": True, "train_scale": 1.0, "unused": 1})
        config.eval_scale = 1.0

    registry.add("config", "scaled", add_keys)
    registry.add("network", "scaled", ScaledLinear)
    return {"model.type": "scaled"}


@pytest.mark.parametrize(
    "read_key",
    [
        lambda: cfg.bn.eps,
        lambda: cfg["bn"].get("eps"),
        lambda: dict(**cfg.bn),
        lambda: list(cfg.bn.values()),
        lambda: cfg.clone(),
    ],
)
def test_the_trace_sees_each_way_of_reading_and_restores_the_config(read_key):
    load_config("s3gcl_csbm")
    expected = dump_config()
    remaining_keys = {"bn.eps", "absent.key"}
    with trace_key_reads(remaining_keys):
        cfg.gnn.act = "elu"
        assert "bn.eps" in remaining_keys
        read_key()
    assert remaining_keys == {"absent.key"}
    assert dump_config() == expected
    assert type(cfg) is type(cfg.bn) is CfgNode


@pytest.mark.parametrize(
    ("config", "key", "value"),
    [
        ("s3gcl_csbm", "gnn.layers_mp", 3),
        ("s3gcl_csbm", "gsr.add_ratio", 0.5),
        ("baselines/raw", "gnn.layer_type", "gatconv"),
        ("baselines/raw", "dataset.node_encoder", False),
        ("baselines/dgi", "gnn.att_heads", 2),
        ("baselines/dgi", "gnn.layers_post_mp", 2),
        ("baselines/dgi", "grace.channels", 8),
        ("baselines/gcn", "probe.max_nodes", 100),
        ("gsr_default", "s3gcl.alpha", 0.5),
    ],
)
def test_an_unread_key_is_named_before_any_training(config, key, value, monkeypatch):
    monkeypatch.setattr(GSR, "forward", lambda *_: pytest.fail("GSR has started."))
    with pytest.raises(InputError, match=f"Setting {key} has no effect"):
        check_overrides(config, {key: value})


def test_gsr_does_not_hide_an_unread_layer_type():
    overrides = {"dataset.transform": "gsr", "gnn.layer_type": "gatconv"}
    with pytest.raises(InputError, match=r"Setting gnn\.layer_type has no effect"):
        check_overrides("s3gcl_csbm", overrides)


@pytest.mark.parametrize(
    ("config", "overrides"),
    [
        ("s3gcl_csbm", {"s3gcl.alpha": 0.5, "probe.head": "blend", "train.ckpt_period": 5}),
        ("gsr_default", {"gsr.add_ratio": 0.5, "gnn.dropout": 0.1}),
        ("baselines/dgi", {"dgi.channels": 8, "gnn.layer_type": "generalconv", "gnn.agg": "max"}),
    ],
)
def test_valid_keys_are_accepted_without_loading_data(config, overrides, monkeypatch):
    path = "s3gcl_plugin.graphgym.components.datasets.sample_csbm"
    monkeypatch.setattr(path, lambda _: pytest.fail("The data was loaded."))
    check_overrides(config, overrides)


def test_the_command_and_run_config_write_nothing_for_an_unread_key(graphgym):
    result = graphgym("--cfg", "baselines/grace_csbm", "csbm.num_nodes", 100, "s3gcl.k", 3)
    assert result.exit_code == 1
    assert "s3gcl.k has no effect: a run of model.type grace" in result.output
    with pytest.raises(InputError, match=r"gnn\.act has no effect"):
        run_config("baselines/raw", SMALL | {"gnn.act": "elu"})
    assert not Path("results").exists()


def test_a_plugins_network_may_read_its_keys_in_any_step(plugin_network, stock_config):
    read_keys = {"scaled.bias": False, "scaled.train_scale": 2.0, "eval_scale": 2.0}
    check_overrides(stock_config, plugin_network | read_keys)
    with pytest.raises(InputError, match=r"Setting gnn\.act, scaled\.unused has no effect"):
        check_overrides(stock_config, plugin_network | {"scaled.unused": 2, "gnn.act": "elu"})


def test_a_custom_loop_may_read_any_key_of_a_plugin(plugin_network, registry, stock_config):
    registry.add("train", "custom", lambda *_: None)
    settings = plugin_network | {"train.mode": "custom", "scaled.unused": 2}
    with pytest.raises(InputError, match=r"Setting gnn\.act has no effect"):
        check_overrides(stock_config, settings | {"gnn.act": "elu"})


def test_a_grid_is_rejected_if_one_network_ignores_a_varied_key(run_grid):
    lines = "model.type type ['dgi','smoothed']\ngnn.layers_mp layers [1,2]"
    result = run_grid("baselines/dgi", lines)
    assert "gnn.layers_mp has no effect: a run of model.type smoothed with" in result.output
    assert not Path("results").exists()


def test_a_grid_needs_one_point_that_reads_a_constant_key(run_grid):
    lines = "model.type type ['raw','dgi']\ngnn.layers_mp layers [1]"
    assert run_grid("baselines/raw", lines, "gnn.dim_inner", 4).exit_code == 0
    result = run_grid("baselines/raw", lines, "ggd.power", 2)
    assert "ggd.power has no effect: a run of model.type dgi or raw" in result.output


@pytest.mark.parametrize(
    "path", sorted(BUNDLED_DIRECTORY.rglob("*.txt")), ids=lambda path: path.stem
)
def test_a_bundled_grid_is_accepted_without_loading_data(path, monkeypatch):
    # Only the format's options are left to the second trace, which stops as the loader reads them.
    monkeypatch.setattr(unread_keys, "_take_steps", lambda _: read_options(CSBMOptions))
    monkeypatch.setattr(plan, "_check_point_config", lambda: None)  # it builds every network
    documented_config = re.search(r"# graphgym --cfg (\S+)", path.read_text("utf-8"))
    config_path = documented_config and find_config_file(documented_config[1])
    tasks = plan.build_tasks(config_path, {}, read_grid(path, "base"), path.stem, repeat=1)
    check_grid_keys_are_read(tasks, ())
