"""Atomic outputs, and the cache directory."""

import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import PathLike as PathLike
from tubelet.core.file_guard import register_output
from tubelet.core.temporary import create_temporary_directory


def check_output(
    path: PathLike, inputs: Iterable[PathLike] = (), *, is_directory: bool = False
) -> None:
    """Refuses, before any long work, an output that can't be written or is one of the inputs.

    The files that the current run reads are inputs without being listed in `inputs`.
    """
    path = Path(path)
    register_output(path)
    for input_path in map(Path, inputs):
        is_same_file = path.exists() and input_path.exists() and path.samefile(input_path)
        if is_same_file or path.resolve() == input_path.resolve():
            raise TubeletError(f"{path}: the output would replace an input or another output")
    if path.exists():
        if path.is_dir() != is_directory:
            raise TubeletError(
                f"{path}: cannot write: it is {'not ' if is_directory else ''}a directory"
            )
        if not is_directory and not path.is_file():
            raise TubeletError(f"{path}: cannot write: it is not a regular file")
    with _create_sibling_directory(path):
        pass


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yields a temporary path of the same name, which replaces `path` if the block succeeds."""
    path = Path(path)
    register_output(path)
    with _create_sibling_directory(path) as directory:
        temporary_path = directory / path.name
        if path.is_file():
            temporary_path.touch(0o600)
        yield temporary_path
        register_output(path)
        copy_permissions(path, temporary_path)
        temporary_path.replace(path.resolve())


def copy_permissions(source: Path, destination: Path) -> None:
    """Copies the owner, group, mode and access control list of `source`, if it exists."""
    if not source.exists():
        return
    status = source.stat()
    if sys.platform != "win32":
        for owner in (-1, status.st_uid):  # only root can set the owner
            with suppress(OSError):
                os.chown(destination, owner, status.st_gid)
    with suppress(PermissionError):  # FAT and some network file systems have no modes
        shutil.copystat(source, destination)
        os.utime(destination)
        if destination.stat().st_gid != status.st_gid:
            destination.chmod(status.st_mode & ~stat.S_IRWXG)


@contextmanager
def _create_sibling_directory(path: Path) -> Iterator[Path]:
    try:
        with create_temporary_directory(path.resolve().parent) as directory:
            yield directory
    except OSError as error:
        raise TubeletError(f"{path}: cannot write: {error.strerror or error}") from error


def get_cache_root() -> Path:
    """`TUBELET_CACHE`, or else the user's cache directory. It may be missing or read-only."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("TUBELET_CACHE") or user_cache_path("tubelet"))
