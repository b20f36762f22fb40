import doctest
import re
import shutil
import subprocess
import sys
import zlib
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest

from s3gcl_plugin import GSR, S3GCL
from s3gcl_plugin.cli.s3gcl import main
from s3gcl_plugin.datasets import CSBM, CSBMOptions
from s3gcl_plugin.graphgym.host.plugins import load_plugins
from s3gcl_plugin.graphgym.registry import OPTION_CLASSES
from s3gcl_plugin.methods import S3GCLOptions
from s3gcl_plugin.transforms import GSROptions

DOCS = Path(__file__).parents[2] / "docs"
PACKAGES = [
    "",
    *[".nn", ".losses", ".methods", ".transforms", ".datasets", ".evaluation", ".graphgym"],
]
EXTERNAL_INVENTORY = """\
torch.Tensor py:class 1 tensors.html -
torch_geometric.data.data.Data py:class 1 data.html -
"""


def list_reference_names():
    names = []
    for section in (DOCS / "reference/api.rst").read_text("utf-8").split(".. currentmodule:: ")[1:]:
        module = section.split()[0]
        names += [f"{module}.{name}" for name in re.findall(r"^   (\w[\w.]*)$", section, re.M)]
    return names


REFERENCE_NAMES = list_reference_names()


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The whole manual, built with no warning. A local inventory replaces torch's and PyG's."""
    for extension in ("furo", "myst_parser", "sphinx_click"):
        pytest.importorskip(extension)
    source = tmp_path_factory.mktemp("manual") / "docs"
    shutil.copytree(DOCS, source, ignore=shutil.ignore_patterns("_build", "_api"))

    header = b"# Sphinx inventory version 2\n# Project: external\n# Version: 1\n# zlib\n"
    (source / "external.inv").write_bytes(header + zlib.compress(EXTERNAL_INVENTORY.encode()))
    with (source / "conf.py").open("a") as config:
        config.write("intersphinx_mapping = {'external': ('https://example.org', 'external.inv')}")

    command = [sys.executable, "-m", "sphinx", "-q", "-W", source, source / "_build"]
    subprocess.run(command, check=True)
    return source / "_build"


def read_page(manual, name):
    return (manual / "reference" / f"{name}.html").read_text("utf-8")


@pytest.mark.parametrize("package", PACKAGES)
def test_every_exported_name_is_in_the_reference(package):
    module = import_module(f"s3gcl_plugin{package}")
    documented = [resolve_name(name) for name in REFERENCE_NAMES]
    assert module.__all__
    assert [name for name in module.__all__ if getattr(module, name) not in documented] == []


@pytest.mark.parametrize("name", REFERENCE_NAMES)
def test_the_docstring_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(resolve_name(name), name, globs={}):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0


def test_the_manual_is_complete(manual):
    for name in REFERENCE_NAMES:
        assert "[source]" in read_page(manual, f"_api/{name}"), name

    page = read_page(manual, "_api/s3gcl_plugin.evaluation.evaluate_linear_probe")
    assert "https://example.org/tensors.html" in page
    assert "https://example.org/data.html" in page

    load_plugins()
    page = read_page(manual, "options")
    for options in OPTION_CLASSES:
        if options.__module__.startswith("s3gcl_plugin."):
            for spec in fields(options):
                assert f">{options.group}.{spec.name}<" in page

    page = read_page(manual, "commands")
    assert [name for name in main.commands if f'id="s3gcl-{name}"' not in page] == []


@pytest.mark.parametrize(
    ("documented", "options"), [(S3GCL, S3GCLOptions), (GSR, GSROptions), (CSBM, CSBMOptions)]
)
def test_a_class_shows_the_help_of_its_options(documented, options):
    for spec in fields(options):
        assert spec.metadata["doc"] in documented.__doc__
        assert spec.metadata["doc"] in options.__doc__
