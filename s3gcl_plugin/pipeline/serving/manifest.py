"""The directory of a saved model: a safetensors file and a versioned JSON manifest."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from s3gcl_plugin.errors import InputError, format_argument
from s3gcl_plugin.storage import write_atomically

FORMAT = "s3gcl-model"
"""The value of a manifest's entry `format`."""
VERSION = 3
"""The version of the format that this release writes."""
MANIFEST_FILE = "manifest.json"
"""The file name of the manifest."""
WEIGHTS_FILE = "weights.safetensors"
"""The file name of the tensors."""

_CHECKSUM_KEY = "manifest_sha256"  # covers all other entries, the weights' checksum included
_FIRST_VERSION_WITH_CHECKSUM = 3


def check_model_path(path: Path, overwrite: bool) -> None:
    """Raise `InputError` unless `path` is absent, empty, or a model and `overwrite` is set."""
    if not path.exists():
        return
    file_names = {child.name for child in path.iterdir()} if path.is_dir() else set()
    if not path.is_dir() or not file_names <= {MANIFEST_FILE, WEIGHTS_FILE}:
        raise InputError(f"{path} exists, and holds something other than a model. Choose another.")
    if file_names and not overwrite:
        raise InputError(f"{path} exists. Give {format_argument('overwrite', True)} to replace it.")


def write_model_directory(
    path: Path, entries: dict[str, Any], weights: dict[str, Tensor], overwrite: bool
) -> None:
    """Atomically write the directory `path`, with `weights` and a manifest of `entries`."""
    check_model_path(path, overwrite)
    tensors = {key: tensor.cpu().contiguous() for key, tensor in weights.items()}
    weights_bytes = safetensors.torch.save(tensors)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "weights_sha256": hashlib.sha256(weights_bytes).hexdigest(),
        **entries,
    }
    manifest[_CHECKSUM_KEY] = compute_json_checksum(manifest)
    with write_atomically(path, overwrite) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / WEIGHTS_FILE).write_bytes(weights_bytes)
        (temporary_path / MANIFEST_FILE).write_text(json.dumps(manifest, indent=1) + "\n", "utf-8")
        check_model_path(path, overwrite)  # another process may have created it by now


def read_model_directory(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the manifest and the weights in the directory `path`, after verifying checksums."""
    for file_name in (MANIFEST_FILE, WEIGHTS_FILE):
        if not (path / file_name).is_file():
            raise InputError(f"There is no saved model in {path}: it has no {file_name}.")
    manifest = _read_manifest(path / MANIFEST_FILE)
    weights_bytes = (path / WEIGHTS_FILE).read_bytes()
    if hashlib.sha256(weights_bytes).hexdigest() != manifest.get("weights_sha256"):
        raise InputError(
            f"{path / WEIGHTS_FILE} is truncated or damaged: its checksum does not match."
        )
    return manifest, safetensors.torch.load(weights_bytes)


def compute_json_checksum(entries: dict[str, Any]) -> str:
    """Return the SHA-256 of `entries` as JSON, independent of white space and key order."""
    return hashlib.sha256(json.dumps(entries, sort_keys=True).encode()).hexdigest()


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is truncated or damaged: {error}.") from None
    has_format = isinstance(manifest, dict) and manifest.get("format") == FORMAT
    if not has_format or not isinstance(manifest.get("version"), int):
        raise InputError(f"{path} is not the manifest of an s3gcl model.")

    version = manifest["version"]
    if version > VERSION:
        raise InputError(
            f"{path} has version {version}, which is newer than this release's {VERSION}. "
            "Upgrade s3gcl-plugin."
        )
    if version < 1:
        raise InputError(f"{path} is damaged: there is no version {version}.")
    if version >= _FIRST_VERSION_WITH_CHECKSUM or _CHECKSUM_KEY in manifest:
        checksum = manifest.pop(_CHECKSUM_KEY, None)
        if checksum != compute_json_checksum(manifest):
            raise InputError(f"{path} is damaged: its checksum does not match.")
    return manifest
