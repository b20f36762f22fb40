"""Export to ONNX, for servers without torch."""

import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from s3gcl_plugin.errors import InputError
from s3gcl_plugin.evaluation.node_inputs import NodeInputs
from s3gcl_plugin.graph.data import Graph
from s3gcl_plugin.pipeline.serving.model import Model
from s3gcl_plugin.storage import write_atomically

METADATA_KEY = "s3gcl"
"""The key of :meth:`Model.get_metadata` in the metadata of an ONNX file."""

_REQUIRED_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_EXPORTER_LOGGERS = ("torch.onnx", "onnxscript", "onnx_ir", "")  # the quantizer logs to the root
# Both are relative to the largest output, if that exceeds 1.
_TOLERANCE = 1e-4
_INT8_TOLERANCE = 0.1
_VERIFICATION_ROWS = 7


class _ExportedModel(nn.Module):
    """The part of a model that reads only node features."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.has_predictions = model.head is not None and not model.head.needs_edges
        self.output_names = ["embedding"]
        if self.has_predictions:
            self.output_names.append("probabilities" if model.classes else "prediction")

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        z = self.model.encoder(self.model.select_encoder_features(features))
        if not self.has_predictions:
            return (z,)
        node_inputs = NodeInputs(Graph.from_features(features), z)
        return z, self.model.predict(node_inputs)


def export_onnx(model: Model, path: Path, int8: bool = False) -> list[str]:
    """Write `model` as an ONNX file, after verifying it with onnxruntime.

    The input is `features` [batch, in_channels]. The outputs are `embedding` and, if the model can
    predict without edges, `probabilities` or the regression value `prediction`.

    Args:
        model: The model.
        path: The output file.
        int8: Whether to quantise the linear layers to 8 bits.

    Returns:
        The names of the outputs.

    Raises:
        InputError: The `onnx` extra is missing, or onnxruntime's outputs differ from torch's.
    """
    _require_onnx_packages()
    exported = _ExportedModel(model).eval()
    with write_atomically(path) as temporary_path, _silence_exporter():
        _write_onnx_file(exported, temporary_path)
        if int8:
            _quantize_weights(temporary_path)
        _verify_outputs(exported, temporary_path, _INT8_TOLERANCE if int8 else _TOLERANCE)
    return exported.output_names


def _require_onnx_packages() -> None:
    missing = [package for package in _REQUIRED_PACKAGES if find_spec(package) is None]
    if not missing:
        return
    install = 'in a clone of s3gcl-plugin, run: pip install ".[onnx]"'
    if "onnxruntime" in missing and sys.version_info >= (3, 15):
        raise InputError(
            "ONNX export needs onnxruntime, which has no Python 3.15 build yet. Export the saved "
            f"model under Python 3.14. There, {install}"
        )
    raise InputError(f"ONNX export needs {', '.join(missing)}. To install the extra, {install}")


def _write_onnx_file(exported: _ExportedModel, path: Path) -> None:
    example = torch.zeros(2, exported.model.in_channels, dtype=torch.float32)
    program = torch.onnx.export(
        exported,
        (example,),
        input_names=["features"],
        output_names=exported.output_names,
        dynamic_shapes=[{0: "batch"}],
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # they hold stack traces, with local paths
    program.model.metadata_props[METADATA_KEY] = json.dumps(exported.model.get_metadata())
    program.save(path, external_data=False)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Suppress the exporter's warnings, which concern torchvision and skipped optimisations."""
    loggers = [logging.getLogger(name) for name in _EXPORTER_LOGGERS]
    original_levels = {logger: logger.level for logger in loggers}
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            yield
    finally:
        for logger, level in original_levels.items():
            logger.setLevel(level)


def _quantize_weights(path: Path) -> None:
    import onnx
    from onnxruntime.quantization import quant_utils, quantize_dynamic

    proto = onnx.load(path)
    del proto.graph.value_info[
        :
    ]  # the quantizer transposes weights, which makes these shapes stale
    quant_utils.add_pre_process_metadata(proto)  # the exporter has already optimised the graph
    quantize_dynamic(proto, path, per_channel=True, reduce_range=True)


def _verify_outputs(exported: _ExportedModel, path: Path, tolerance: float) -> None:
    import onnxruntime

    shape = _VERIFICATION_ROWS, exported.model.in_channels
    x = np.random.default_rng(0).random(shape, np.float32)
    with torch.no_grad():
        expected_outputs = [output.numpy() for output in exported(torch.from_numpy(x))]
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    actual_outputs = session.run(None, {"features": x})

    comparisons = zip(exported.output_names, actual_outputs, expected_outputs, strict=True)
    for name, actual, expected in comparisons:
        error = np.abs(actual - expected).max()
        is_close = error <= tolerance * max(1, np.abs(expected).max())  # false for NaN
        if not is_close:
            raise InputError(
                f"In onnxruntime, the output {name!r} differs from torch's by {error:.2g}. "
                "Nothing was saved."
            )
