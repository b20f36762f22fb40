import os
import subprocess
import sys
from pathlib import Path

import pytest

import s3gcl_plugin.graphgym
from s3gcl_plugin.graphgym.host.config import load_config
from s3gcl_plugin.graphgym.run.experiment import run_experiment
from s3gcl_plugin.pipeline.config import find_config_file
from tests.graphgym.experiments import to_cli_arguments

PROJECT_DIRECTORY = Path(__file__).parents[2]
EXAMPLES_DIRECTORY = PROJECT_DIRECTORY / "docs/examples"

BROKEN_PLUGIN = """
from torch_geometric.graphgym.register import register_act
register_act("orphaned_act", object)
raise RuntimeError("import failed")
"""

DECORATOR_PLUGIN = """
from torch_geometric.graphgym.register import register_config

@register_config("decorated_key")
def add_defaults(cfg):
    cfg.decorated_key = 1
"""

# The calls of PyG's own graphgym/main.py, after the one import that the docs specify.
STOCK_RUNNER = """
import sys
import s3gcl_plugin.graphgym.autoload

from torch_geometric import seed_everything
from torch_geometric.graphgym import *
from torch_geometric.graphgym.train import GraphGymDataModule
from torch_geometric.graphgym.utils.agg_runs import agg_runs
from torch_geometric.graphgym.utils.comp_budget import params_count
from torch_geometric.graphgym.utils.device import auto_select_device

assert "s3gcl_plugin.pyg_compat" in sys.modules
args = parse_args()
load_cfg(cfg, args)
set_out_dir(cfg.out_dir, args.cfg_file)
dump_cfg(cfg)
for _ in range(args.repeat):
    set_run_dir(cfg.out_dir)
    set_printing()
    cfg.seed += 1
    seed_everything(cfg.seed)
    auto_select_device()
    datamodule = GraphGymDataModule()
    model = create_model()
    cfg.params = params_count(model)
    train(model, datamodule, logger=True)
    print("test nodes", int(model.model.data.test_mask.nonzero()[:3].sum()))
agg_runs(cfg.out_dir, cfg.metric_best)
"""

# The exports are lazy, and importing them registers nothing. The command then loads the plugins.
IMPORT_LIST_AND_RUN = """
import sys
import s3gcl_plugin.graphgym as package

assert "torch" not in sys.modules
from torch_geometric.graphgym import register

for name in package.__all__:
    getattr(package, name)
assert "s3gcl" not in register.network_dict

from s3gcl_plugin.cli.graphgym import main

main(["--list"], standalone_mode=False)
main(sys.argv[1:])
"""


@pytest.fixture
def run_script(tmp_path, tiny):
    """Run a script with three test plugins installed, and the tiny settings as arguments."""
    site_directory = tmp_path / "site"
    (site_directory / "testplugins-1.dist-info").mkdir(parents=True)
    (site_directory / "testplugins-1.dist-info/METADATA").write_text(
        "Name: testplugins\nVersion: 1\n"
    )
    (site_directory / "testplugins-1.dist-info/entry_points.txt").write_text(
        "[graphgym.plugins]\nexample = two_view_plugin\nbroken = broken\ndecorated = decorated\n"
    )
    (site_directory / "broken.py").write_text(BROKEN_PLUGIN)
    (site_directory / "decorated.py").write_text(DECORATOR_PLUGIN)

    def run_python(script, flags, settings):
        search_path = [site_directory, EXAMPLES_DIRECTORY, PROJECT_DIRECTORY]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, search_path))}
        process = subprocess.run(
            [sys.executable, "-c", script, *flags, *to_cli_arguments(tiny | settings)],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert process.returncode == 0, process.stderr
        return process

    return run_python


def test_a_plugin_uses_built_in_components_and_a_broken_plugin_is_reported(
    run_script, tmp_path, read_rows
):
    settings = {"model.type": "two_view", "two_view.width": 16, "optim.max_epoch": 30}
    process = run_script(IMPORT_LIST_AND_RUN, ["--cfg", "s3gcl_csbm"], settings)
    listed = {tuple(line.split()) for line in process.stdout.splitlines()}
    assert listed >= {
        ("network", "two_view", "example"),
        ("config", "decorated_key", "decorated"),
        ("node_encoder", "s3gcl_mlp", "s3gcl"),
        ("layer", "cheb_low", "s3gcl"),
        ("loss", "cross_pass", "s3gcl"),
        ("format", "CSBM", "s3gcl"),
        ("layer", "gcnconv", "graphgym"),
    }
    assert "'broken'" in process.stderr
    assert "RuntimeError: import failed" in process.stderr
    assert "orphaned_act" not in process.stdout

    directory = tmp_path / "results/s3gcl_csbm"
    losses = [row["loss"] for row in read_rows(directory / "0/train/stats.json")]
    assert losses[-1] < losses[0] - 0.1
    assert read_rows(directory / "agg/test/best.json")[0]["accuracy"] > 0.7


def test_the_package_exports_the_plugin_api():
    expected = ["Registry", "Results", "SelfSupervised", "hookimpl", "read_options", "run_config"]
    assert sorted(s3gcl_plugin.graphgym.__all__) == expected


def test_s3gcl_trains_under_the_stock_runner(run_script, tmp_path, read_rows):
    flags = ["--cfg", str(find_config_file("s3gcl_cora")), "--repeat", "2"]
    settings = {"decorated_key": 2}  # valid only if the registered config function took effect
    process = run_script(STOCK_RUNNER, flags, settings)
    for seed in (0, 1):
        (test_row,) = read_rows(tmp_path / f"results/s3gcl_cora/{seed}/test/stats.json")
        assert test_row["accuracy"] > 0.7
    assert len({line for line in process.stdout.splitlines() if "test nodes" in line}) == 2


def test_a_stock_design_trains_with_the_built_in_encoder_filter_and_dataset(tmp_path):
    load_config(
        EXAMPLES_DIRECTORY / "filter_gnn.yaml", {"out_dir": tmp_path, "tensorboard_agg": False}
    )
    assert run_experiment("design").best["test"]["accuracy"] > 0.9  # features alone: 0.876
