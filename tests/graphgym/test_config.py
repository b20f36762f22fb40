import pytest
import torch
from click import ClickException
from click.testing import CliRunner
from torch_geometric.graphgym.config import cfg, set_cfg

from s3gcl_plugin.cli.error_handling import handle_run_errors
from s3gcl_plugin.cli.graphgym import main
from s3gcl_plugin.graphgym.host.config import dump_config, load_config
from s3gcl_plugin.pipeline.config import BUNDLED_DIRECTORY


@pytest.fixture
def run_graphgym(tiny):
    overrides = [str(argument) for pair in tiny.items() for argument in pair]

    def invoke_command(*arguments, config="s3gcl_csbm"):
        command_line = ["--cfg", str(config), *overrides, *arguments]
        return CliRunner().invoke(main, command_line, catch_exceptions=False)

    return invoke_command


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("s3gcl.alhpa 0.5", "Did you mean 's3gcl.alpha'?"),
        ("model.type s3glc", "Did you mean 's3gcl'?"),
        ("s3gcl.low_filter cheb_lo", "Did you mean 'cheb_low'?"),
        ("s3gcl.loss cross_pas", "Did you mean 'cross_pass'?"),
        ("s3gcl.loss self_supervised", "s3gcl.loss"),
        ("model.type gcn model.loss_fun cross_pass", "give it as s3gcl.loss"),
        ("s3gcl.readout grph", "Did you mean 'graph'?"),
        ("dataset.format Benchmark dataset.name citeseer", "Did you mean 'CiteSeer'?"),
        ("dataset.format PyG dataset.name Corra", "Did you mean 'Cora'?"),
        ("dataset.format csbm", "Did you mean 'CSBM'?"),
        ("dataset.format Files dataset.name missing.npz", "missing.npz"),
        ("metric_best acuracy", "Did you mean 'accuracy'?"),
        ("s3gcl.alpha 1.5", "s3gcl.alpha must be"),
        ("s3gcl.temperature -1", "s3gcl.temperature must be above 0"),
        ("optim.max_epoch many", "optim.max_epoch must be of type int"),
        ("optim.base_lr 1e999", "optim.base_lr must be above 0"),
        ("dataset.split [0.5,0.2,0.2]", "sum to 1"),
        ("dataset.augment_feature []", "older, DeepSNAP GraphGym"),
        ("seed", "lacks its value"),
        ("--repaet 2", "--repeat"),
    ],
)
def test_invalid_input_prints_an_error_and_writes_no_results(
    run_graphgym, tmp_path, arguments, message
):
    result = run_graphgym(*arguments.split())
    assert result.exit_code != 0
    assert message in result.output
    assert not (tmp_path / "results").exists()


def test_the_error_names_a_missing_or_malformed_config(run_graphgym, tmp_path):
    assert "Did you mean 's3gcl_cora'?" in run_graphgym(config="s3gcl_corra.yaml").output
    (tmp_path / "malformed.yaml").write_text("dataset: [")
    result = run_graphgym(config=tmp_path / "malformed.yaml")
    assert "malformed.yaml is not valid YAML" in result.output


def test_a_run_prints_its_results_directory_and_mark_done_renames_the_config(
    run_graphgym, stock_config
):
    result = run_graphgym("--mark_done", "model.type", "s3gcl", config=stock_config)
    assert "test   accuracy" in result.output
    assert str(stock_config.parent / "results/stock") in result.output
    assert stock_config.with_name("stock.yaml_done").exists()


def test_values_are_converted_to_the_type_of_their_default():
    overrides = "optim.weight_decay 0 dataset.name 2024 probe.cold_start true csbm.num_nodes 1e6"
    load_config("s3gcl_csbm", overrides.split())
    assert repr(cfg.optim.weight_decay) == "0.0"
    assert cfg.dataset.name == "2024"
    assert cfg.probe.cold_start is True
    assert repr(cfg.csbm.num_nodes) == "1000000"


def test_the_keys_that_stock_graphgym_adds_to_a_saved_config_are_ignored(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("run_dir: results/0\nparams: 120\ndevices: null\nseed: 4\n")
    load_config(path)
    assert cfg.seed == 4
    assert cfg.devices == 1
    assert cfg.run_dir != "results/0"
    assert "params" not in cfg


def test_an_unexpected_error_names_its_type_and_source_line(run_graphgym, monkeypatch):
    def raise_error(*_):
        raise ZeroDivisionError("no samples")

    monkeypatch.setattr("s3gcl_plugin.graphgym.run.experiment.run_experiment", raise_error)
    result = run_graphgym()
    assert result.exit_code == 1
    assert f"in raise_error, at {__file__}:" in result.output
    assert "ZeroDivisionError: no samples" in result.output
    with pytest.raises(ZeroDivisionError):
        run_graphgym("--traceback")


def test_the_error_location_skips_torch_but_not_a_directory_named_torch():
    namespace = {"__name__": "plugin", "torch": torch}
    source = "def apply_layer(): torch.nn.Linear(2, 2)(torch.ones(3))"
    exec(compile(source, "/envs/torch/plugin.py", "exec"), namespace)
    expected = r"in apply_layer, at /envs/torch/plugin\.py:1"
    with pytest.raises(ClickException, match=expected), handle_run_errors():
        namespace["apply_layer"]()


def test_a_saved_config_round_trips(run, tiny):
    saved_path = run({"seed": 5}, repeat=2).directory / "config.yaml"
    load_config("s3gcl_csbm", tiny | {"seed": 5})
    expected = dump_config()
    load_config(saved_path)
    assert dump_config() == expected


@pytest.mark.parametrize(
    "path", sorted(BUNDLED_DIRECTORY.rglob("*.yaml")), ids=lambda path: path.stem
)
def test_bundled_configs_are_valid_here_and_in_stock_graphgym(path):
    assert load_config(path.relative_to(BUNDLED_DIRECTORY).with_suffix("")) == path
    set_cfg(cfg)
    cfg.merge_from_file(path)
