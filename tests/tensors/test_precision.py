import torch

from s3gcl_plugin.tensors.precision import autocast, has_fast_bf16

CPU = torch.device("cpu")


def test_auto_precision_is_fp32_without_bf16_hardware(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    with autocast(CPU):
        assert (torch.ones(2, 2) @ torch.ones(2, 2)).dtype == torch.float32


def test_bf16_counts_as_unsupported_if_torch_lacks_its_private_check(monkeypatch):
    monkeypatch.delattr(torch.cpu, "_is_avx512_bf16_supported")
    assert has_fast_bf16(CPU) is False
