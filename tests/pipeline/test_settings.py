from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.graphgym.host.config import cfg, dump_config, load_config
from s3gcl_plugin.graphgym.options import read_options
from s3gcl_plugin.pipeline.config import BUNDLED_DIRECTORY, merge_config
from s3gcl_plugin.pipeline.settings import read_settings

RELEASED_CONFIG = Path(__file__).parents[1] / "fixtures" / "results_v1" / "csbm" / "config.yaml"


def assert_equals_global_config(settings):
    for options in (settings.s3gcl, settings.gsr, settings.probe, settings.optim):
        assert options == read_options(type(options))
    assert settings.seed == cfg.seed
    assert settings.model_type == cfg.model.type
    assert settings.transform == cfg.dataset.transform


def test_merge_prefers_overrides_to_the_file_and_converts_types():
    defaults = {"a.rate": 0.5, "a.name": "x", "count": 1, "flag": False}
    file_settings = {"a": {"rate": 1, "name": 2024}, "count": 2, "extra": "[1]"}
    values = merge_config(defaults, file_settings, ["count", "1e3"], lambda key, _: key == "extra")
    expected = {"a.rate": 1.0, "a.name": "2024", "count": 1000, "flag": False, "extra": [1]}
    assert repr(values) == repr(expected)


@pytest.mark.parametrize(("file_settings", "overrides"), [({"cuont": 2}, []), ({}, ["cuont", 2])])
def test_merge_rejects_an_unknown_key(file_settings, overrides):
    with pytest.raises(InputError, match="Did you mean 'count'"):
        merge_config({"count": 1}, file_settings, overrides, lambda key, value: False)


def test_bundled_configs_give_the_same_options_as_in_graphgym(tmp_path, caplog):
    empty_path = tmp_path / "empty.yaml"
    empty_path.touch()
    for path in [empty_path, *BUNDLED_DIRECTORY.rglob("*.yaml")]:
        load_config(path)
        settings = read_settings(path)
        # These two keys have their own defaults here.
        s3gcl = replace(settings.s3gcl, readout=cfg.s3gcl.readout)
        probe = replace(settings.probe, head=cfg.probe.head)
        assert_equals_global_config(replace(settings, s3gcl=s3gcl, probe=probe))
    assert not caplog.records


def test_a_saved_config_gives_the_same_options_as_in_graphgym(tmp_path, caplog):
    load_config(RELEASED_CONFIG)
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump(dump_config() | {"posenc": {"enable": True}}))
    assert_equals_global_config(read_settings(path))
    assert read_settings(RELEASED_CONFIG).s3gcl == read_settings(path).s3gcl
    assert not caplog.records


@pytest.mark.parametrize(
    ("config", "readout", "graphgym_readout"),
    [
        ("s3gcl_default", "auto", "graph"),
        ("gsr_default", "auto", "mlp"),  # it omits the key
        ("s3gcl_cora", "mlp", "mlp"),
        ("s3gcl_texas", "graph", "graph"),
    ],
)
def test_each_command_resolves_the_readout(config, readout, graphgym_readout):
    assert read_settings(config).s3gcl.readout == readout
    load_config(config)
    assert cfg.s3gcl.readout == graphgym_readout


def test_overrides_are_converted():
    overrides = ["s3gcl.alpha", "1", "gsr.views", "['features']", "num_threads", "2"]
    settings = read_settings("s3gcl_cora", overrides)
    assert settings.s3gcl.alpha == 1
    assert settings.gsr.views == ("features",)
    assert settings.num_threads == 2
    assert read_settings("s3gcl_cora").num_threads is None


def test_a_graphgym_key_in_the_overrides_logs_a_warning(caplog):
    read_settings("s3gcl_cora", {"train": {"eval_period": 5}})
    assert "train.eval_period has no effect here" in caplog.text


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("s3gcl.redout", "mlp", "Did you mean 's3gcl.readout'"),
        ("dataset.transfom", 1, "Did you mean 'dataset.transform'"),
        ("epochs", 1, "Unknown key"),
        ("out_dir", "x", "is for the graphgym command"),
        ("s3gcl.low_filter", "gcnconv", "graphgym command with dataset.format Files"),
        ("s3gcl.loss", "cross_pas", "Did you mean 'cross_pass'"),
        ("optim.optimizer", "adamw", "dataset.format Files"),
        ("optim.max_epoch", 0, "at least 1"),
        ("num_threads", "many", "must be an integer"),
        ("num_threads", 0, "at least 1"),
        ("accelerator", "tpu", "Unknown accelerator"),
    ],
)
def test_an_invalid_override_is_rejected(key, value, message):
    with pytest.raises(InputError, match=message):
        read_settings("s3gcl_default", {key: value})


def test_a_misspelled_key_in_a_file_is_rejected(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("optim:\n  max_epochs: 3\n")
    with pytest.raises(InputError, match=r"Did you mean 'optim\.max_epoch'"):
        read_settings(path)
