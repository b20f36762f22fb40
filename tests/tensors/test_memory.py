import shutil

import pytest
import torch

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.tensors import memory

CPU = torch.device("cpu")


def test_insufficient_memory_error_states_the_estimate_and_the_advice():
    with pytest.raises(InputError, match=r"about 1,048,576\.0 GiB.*Shrink it"):
        memory.require_memory(2**50, CPU, "This job", "Shrink it.")


def test_file_backed_tensor_holds_its_values(monkeypatch):
    monkeypatch.setattr(memory, "MAX_RESIDENT_BYTES", 0)
    expected = torch.randn(5, 3)
    assert memory.allocate_tensor((5, 3), CPU).copy_(expected).equal(expected)


def test_file_backed_tensor_requires_disk_space(tmp_path, monkeypatch):
    full_disk = shutil.disk_usage(tmp_path)._replace(free=10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full_disk)
    monkeypatch.setattr(memory, "MAX_RESIDENT_BYTES", 0)
    with pytest.raises(InputError, match="Set TMPDIR"):
        memory.allocate_tensor((5, 5), CPU)
