"""Private temporary directories beside an output. The next run removes those of a killed run."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tubelet.core.file_guard import get_current_run

_PREFIX = ".tubelet-"
_LOCK_NAME = ".tubelet-lock"
_SIGNATURE = b"temporary directory of tubelet\n"


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yields a directory of mode 0700 in `parent`, locked while this process uses it."""
    remove_stale_directories(parent)
    directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    try:
        with (directory / _LOCK_NAME).open("wb", buffering=0) as lock_file:
            # The signature follows the lock, so a signed and unlocked directory has no owner.
            if _try_lock(lock_file):
                lock_file.write(_SIGNATURE)
            yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def remove_stale_directories(parent: Path) -> None:
    if run := get_current_run():  # once per run, or a batch would list its outputs for each video
        if parent in run.cleaned_directories:
            return
        run.cleaned_directories.add(parent)
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            with (directory / _LOCK_NAME).open("r+b") as lock_file:
                is_stale = lock_file.read(len(_SIGNATURE)) == _SIGNATURE and _try_lock(lock_file)
            if is_stale:
                shutil.rmtree(directory)


def _try_lock(file: BinaryIO) -> bool:
    """Not `filelock`: importing it takes longer than a small conversion."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
