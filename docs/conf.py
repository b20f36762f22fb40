"""Sphinx's settings. Build with `sphinx-build docs docs/_build`."""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

from scipy.sparse import csr_array
from torch_geometric.data import Data

from s3gcl_plugin.evaluation import clustering, linear_probe
from s3gcl_plugin.methods import base
from s3gcl_plugin.nn import readout
from s3gcl_plugin.pipeline.serving import model
from s3gcl_plugin.tables import encoding, matrix

# These modules import the slow packages only for mypy, but autodoc evaluates their annotations.
for module in base, clustering, linear_probe, model, readout:
    module.Data = Data
encoding.csr_array = matrix.csr_array = csr_array

sys.path.insert(0, str(Path(__file__).parent / "_ext"))

project = "s3gcl-plugin"
release = installed_version(project)

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.intersphinx",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_click",
    "option_reference",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "code"  # what `this` means in a docstring

myst_enable_extensions = ["colon_fence", "deflist", "dollarmath"]
myst_heading_anchors = 3

add_module_names = False
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"

intersphinx_mapping = {
    "python": ("https://docs.python.org/3", None),
    "numpy": ("https://numpy.org/doc/stable", None),
    "pandas": ("https://pandas.pydata.org/docs", None),
    "sklearn": ("https://scikit-learn.org/stable", None),
    "torch": ("https://docs.pytorch.org/docs/stable", None),
    "torch_geometric": ("https://pytorch-geometric.readthedocs.io/en/latest", None),
}

html_theme = "furo"
html_title = project
html_show_copyright = False


def skip_external_member(app, kind, name, member, *arguments):
    """Skip the members that come from torch, PyG or scikit-learn, which their manuals document."""
    if kind == "module":
        return None
    definition = getattr(member, "fget", None) or getattr(member, "func", member)
    module = getattr(definition, "__module__", None) or ""
    return None if module.startswith("s3gcl_plugin") else True


def setup(app):
    """Connect the event handler."""
    app.connect("autodoc-skip-member", skip_external_member)
