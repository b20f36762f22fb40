import sys

from torch import Tensor
from torch_geometric import inspector
from torch_geometric.nn import sequential

from s3gcl_plugin import pyg_compat


def test_eval_type_resolves_strings_and_nested_forward_references():
    namespace = {"Tensor": Tensor}
    assert pyg_compat.eval_type("Tensor", namespace) is Tensor
    assert pyg_compat.eval_type(list["Tensor"], namespace) == list[Tensor]


def test_patch_applies_only_from_python_3_15():
    expected = sys.version_info >= (3, 15)
    assert (inspector.eval_type is pyg_compat.eval_type) == expected
    assert (sequential.eval_type is pyg_compat.eval_type) == expected
