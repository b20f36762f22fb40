"""`--plugin`: components that are not packaged."""

import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.cli import s3gcl
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.registry import REGISTRIES
from tests.graphgym.experiments import GNN, add_tiny_settings, to_cli_arguments

ACTIVATION_PLUGIN = """
import torch
from torch_geometric.graphgym.register import register_act
register_act("softplus", torch.nn.Softplus)
"""
LOADER_PLUGIN = """
from torch_geometric.datasets import KarateClub
from torch_geometric.graphgym.register import register_loader
register_loader("club", lambda format_, *_: KarateClub() if format_ == "Club" else None)
"""
CONFIG_IMPORTS = """
from torch_geometric.graphgym.config import cfg
from yacs.config import CfgNode
"""
ARGUMENTS = ["--cfg=s3gcl_csbm", *to_cli_arguments(add_tiny_settings(GNN)), "gnn.act", "softplus"]


@pytest.fixture(autouse=True)
def _plugin_files(in_process_worker):
    sources = {
        "custom_graphgym/__init__.py": "from custom_graphgym import act",
        "custom_graphgym/act.py": ACTIVATION_PLUGIN,
        "other/my-plugin.py": ACTIVATION_PLUGIN,
        "other/json.py": ACTIVATION_PLUGIN,
        "direct.py": f"{CONFIG_IMPORTS}cfg.custom = CfgNode(); cfg.custom.depth = 3; cfg.round = 7",
        "conflicting.py": f"{CONFIG_IMPORTS}cfg.probe = CfgNode(); cfg.probe.depth = 3",
        "loading.py": LOADER_PLUGIN,
        "broken.py": ACTIVATION_PLUGIN + "1 / 0",
    }
    for name, source in sources.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(source)


@pytest.mark.parametrize("source", ["custom_graphgym", "./custom_graphgym/", "other/my-plugin.py"])
def test_a_module_name_a_directory_or_a_file_loads(graphgym, source):
    original_path = sys.path.copy()
    assert "test   accuracy" in graphgym("--plugin", source, "--plugin", source, *ARGUMENTS).output
    assert sys.path == original_path


def test_keys_that_are_set_at_import_are_defaults_too(graphgym, stock_config):
    stock_config.write_text("custom: {depth: 4}")
    arguments = to_cli_arguments(add_tiny_settings(GNN))
    result = graphgym("--plugin=direct", "--cfg", stock_config, *arguments)
    assert result.exit_code == 0, result.output
    assert (cfg.custom.depth, cfg.round) == (4, 7)


def test_the_report_accepts_the_plugin_that_loads_the_data(graphgym):
    settings = add_tiny_settings(GNN | {"dataset.format": "Club"})
    graphgym("--plugin=loading", "--cfg=s3gcl_csbm", *to_cli_arguments(settings))
    del sys.modules["loading"], REGISTRIES["loader"]["club"]  # as in a new process
    load_plugins().local_sources.clear()
    load_plugins().manager.unregister(name="loading")
    arguments = ["report", "results/s3gcl_csbm", "--out=page.html", "--overwrite"]
    for flags in ([], ["--plugin=loading"]):
        assert CliRunner().invoke(s3gcl.main, [*arguments, *flags]).exit_code == 0
        assert ("Baselines" in Path("page.html").read_text("utf-8")) == bool(flags)


def test_a_local_package_is_not_imported_implicitly_and_the_error_names_the_flag(graphgym):
    assert "add --plugin custom_graphgym" in graphgym(*ARGUMENTS).output
    assert "custom_graphgym" not in sys.modules


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("broken", "ZeroDivisionError"),
        ("conflicting", "group probe belongs to another plugin"),
        ("absent", "No module named 'absent'"),
        ("absent.py", "There is no Python file"),
        ("./other", "__init__.py"),
        ("other/json.py", "Another module is already named json"),
    ],
)
def test_a_plugin_that_fails_to_load_stops_the_command(graphgym, source, message):
    result = graphgym("--plugin", source, *ARGUMENTS)
    assert result.exit_code == 1
    assert message in result.output
