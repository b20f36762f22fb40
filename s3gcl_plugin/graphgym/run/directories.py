"""An experiment's output directory. Existing results are never deleted or overwritten."""

import json
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock
from torch_geometric.graphgym.config import cfg

from s3gcl_plugin.pipeline.config import flatten_config, read_yaml
from s3gcl_plugin.storage import write_atomically

logger = logging.getLogger(__name__)

_DATA_RECORD_FILE = "data.json"
_READ_ONLY_FORMATS = ("CSBM", "Files")  # these write nothing to `dataset.dir`
# Keys with these prefixes control how and where a run executes, so a resumed run may change them.
_EXECUTION_KEY_PREFIXES = (
    "accelerator",
    "num_threads",
    "num_workers",
    "out_dir",
    "print",
    "share.",
    "tensorboard_",
    "train.auto_resume",
    "train.ckpt_",
    "train.epoch_resume",
)


def write_rows(path: Path, rows: list[dict[str, Any]]) -> None:
    """Write one JSON object per line, atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def read_record(path: Path) -> dict[str, Any]:
    """Return the one JSON object in `path`, or an empty one if there is no such file."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


@contextmanager
def lock_dataset_directory() -> Iterator[None]:
    """Hold a lock on `dataset.dir`, so that one process at a time downloads or processes data."""
    directory = Path(cfg.dataset.dir).expanduser()
    with ExitStack() as stack:
        if cfg.dataset.format not in _READ_ONLY_FORMATS:
            with suppress(OSError):  # a read-only directory needs no lock
                directory.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(directory / ".loading.lock"))
        yield


def should_resume(directory: Path) -> bool:
    """Return whether `train.auto_resume` is set and `directory` holds an experiment."""
    return cfg.train.auto_resume and (directory / cfg.cfg_dest).is_file()


def prepare_output_directory(directory: Path, settings: dict[str, Any], fingerprint: str) -> None:
    """Create `directory`, with the config `settings` and the `fingerprint` of the data.

    An existing directory is archived, unless the experiment resumes from it.
    """
    if not should_resume(directory):
        archive_results(directory)
        with write_atomically(directory / cfg.cfg_dest) as temporary_path:
            temporary_path.write_text(yaml.safe_dump(settings), encoding="utf-8")
    if not read_data_record(directory):
        record = {"fingerprint": fingerprint, "recorded": datetime.now(UTC).isoformat()}
        write_rows(directory / _DATA_RECORD_FILE, [record])


def read_data_record(directory: Path) -> dict[str, str]:
    """Return the `fingerprint` of an experiment's data and the time it was `recorded`, if any."""
    return read_record(directory / _DATA_RECORD_FILE)


def has_data_changed(directory: Path, fingerprint: str) -> bool:
    """Return whether `directory` records a fingerprint that differs from `fingerprint`."""
    saved_fingerprint = read_data_record(directory).get("fingerprint")
    return saved_fingerprint is not None and saved_fingerprint != fingerprint


def archive_results(path: Path) -> None:
    """Move `path`, if it exists, into its sibling directory `earlier`, under a timestamped name."""
    if not path.exists():
        return
    archive_directory = path.with_name("earlier.old" if path.name == "earlier" else "earlier")
    timestamped_name = f"{path.name}-{datetime.now():%Y%m%d-%H%M%S}"
    destination = archive_directory / timestamped_name
    collision_count = 0
    while destination.exists():
        collision_count += 1
        destination = archive_directory / f"{timestamped_name}-{collision_count}"
    archive_directory.mkdir(exist_ok=True)
    path.rename(destination)
    logger.warning("Moved the earlier results to %s", destination)


def describe_config_changes(directory: Path, settings: dict[str, Any]) -> list[str]:
    """Describe each of `settings` that affects results and differs from the saved config."""
    saved_settings = _read_saved_settings(directory / settings["cfg_dest"])
    ignored_prefixes: tuple[str, ...] = _EXECUTION_KEY_PREFIXES
    if saved_settings.get("dataset.format") != "Files":  # for Files, the path identifies the graph
        ignored_prefixes += ("dataset.dir",)

    changes = []
    for key, value in flatten_config(settings):
        has_changed = key in saved_settings and saved_settings[key] != value
        if has_changed and not key.startswith(ignored_prefixes):
            changes.append(f"{key} was {saved_settings[key]!r} and is now {value!r}")
    return changes


def _read_saved_settings(config_path: Path) -> dict[str, Any]:
    """Return an experiment's saved config by dotted key, migrated to the current keys."""
    if not config_path.is_file():
        return {}
    settings = dict(flatten_config(read_yaml(config_path)))
    has_interrupted_run = any(
        not checkpoint_directory.with_name("summary.json").exists()
        for checkpoint_directory in config_path.parent.glob("*/ckpt")
    )
    if has_interrupted_run and settings.get("model.type") == "s3gcl":
        # Versions before 0.3 lack this key, and their checkpoints have a trained last layer.
        settings.setdefault("s3gcl.last_layer", "trained")
    return settings
