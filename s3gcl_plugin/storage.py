"""Atomic writes, and locks on output paths."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from s3gcl_plugin.errors import InputError


@contextmanager
def write_atomically(target: Path, replace_directory: bool = False) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target` on success.

    Args:
        target: The final path. If it exists, its permissions are preserved. If it is a symbolic
            link, the link stays and its target is replaced.
        replace_directory: Whether to replace a `target` that is a non-empty directory.
    """
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".partial-") as temporary_directory:
        temporary_path = Path(temporary_directory, target.name)
        backup_path = Path(temporary_directory, f"{target.name}.old")
        yield temporary_path
        _copy_permissions(target, temporary_path)
        try:
            if replace_directory and target.is_dir():
                target.rename(backup_path)  # a rename cannot replace a non-empty directory
            temporary_path.replace(target)
        finally:
            if backup_path.exists() and not target.exists():
                backup_path.rename(target)


@contextmanager
def lock_path(target: Path) -> Iterator[None]:
    """Hold an inter-process lock on the output path `target` within the block.

    Raises:
        InputError: Another process holds the lock, or the parent directory is not writable.
    """
    from filelock import FileLock, Timeout

    resolved = target.resolve()
    lock_file = resolved.parent / f".{resolved.name}.lock"
    with ExitStack() as cleanup:
        try:
            for directory in reversed(resolved.parents):
                if not directory.exists():
                    directory.mkdir(exist_ok=True)
                    cleanup.callback(_remove_empty_directory, directory)
            cleanup.enter_context(FileLock(lock_file, timeout=0))
        except Timeout:
            raise InputError(f"Another command is writing {target}. Choose another path.") from None
        except OSError as error:
            raise InputError(f"{target} can't be written: {error.strerror}.") from None
        cleanup.callback(_remove_lock_file, lock_file)
        yield


def _copy_permissions(source: Path, destination: Path) -> None:
    """Give `destination` and its contents the modes of their counterparts in `source`."""
    for path in [*destination.rglob("*"), destination]:
        with suppress(FileNotFoundError):
            shutil.copymode(source / path.relative_to(destination), path)


def _remove_empty_directory(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


def _remove_lock_file(path: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file, and there filelock removes it
        path.unlink()
