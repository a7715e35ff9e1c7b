"""Arrays kept between runs, so that a stopped or corrected job need not start again."""

import hashlib
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from tubelet.core.boxes import Array
from tubelet.core.errors import TubeletError
from tubelet.core.file_guard import suspend_file_guard
from tubelet.core.filesystem import get_cache_root, write_atomically
from tubelet.core.progress import logger
from tubelet.core.temporary import remove_stale_directories

MAX_CHECKPOINT_AGE_SECONDS = 14 * 24 * 3600
MAX_CHECKPOINT_BYTES = 2 * 2**30  # over all other jobs; a running job's own are never deleted
_DIRECTORY_SUFFIX = ".tubelet-checkpoints"  # `TUBELET_CACHE` may hold a user's own directories


class CheckpointStore:
    """One job's named checkpoints. The `repr` of `key` must hold all that the results depend on."""

    def __init__(self, *key: object) -> None:
        digest = hashlib.sha256(repr((_hash_source_code(), key)).encode()).hexdigest()[:32]
        self._directory = get_cache_root() / "work" / f"{digest}{_DIRECTORY_SUFFIX}"
        self._has_warned = False
        _prune_checkpoints(self._directory)

    def load_checkpoint(self, name: str) -> dict[str, Array] | None:
        """Returns the arrays saved under `name`, or None if they are absent or unreadable."""
        try:
            with suspend_file_guard(), np.load(self._directory / f"{name}.npz") as arrays:
                return dict(arrays)
        except OSError, ValueError, EOFError, BadZipFile:  # absent, or truncated by a power loss
            return None

    def save_checkpoint(self, name: str, arrays: Mapping[str, Array]) -> None:
        """Saves `arrays` atomically. If the cache is not writable, warns once instead."""
        try:
            self._directory.parent.mkdir(parents=True, exist_ok=True)
            self._directory.mkdir(0o700, exist_ok=True)  # checkpoints describe private videos
            with write_atomically(self._directory / f"{name}.npz") as temporary_path:
                np.savez(temporary_path, allow_pickle=False, **arrays)
        except (OSError, TubeletError) as error:
            if not self._has_warned:
                logger.warning("Continuing without checkpoints: %s", error)
            self._has_warned = True

    def delete_checkpoints(self) -> None:
        """Deletes all checkpoints of this job."""
        _remove_checkpoints(self._directory)


@cache
def _hash_source_code() -> str:
    """Any change to tubelet itself may change results."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _prune_checkpoints(current: Path) -> None:
    """Deletes other jobs' checkpoints past the age limit, and the oldest past the size limit."""
    with suppress(OSError):  # another run is pruning too, or the cache is not accessible
        jobs = current.parent.glob("[0-9a-f]" * 32 + _DIRECTORY_SUFFIX)
        others = [job for job in jobs if job != current and not job.is_symlink()]
        total_bytes = 0
        for job in sorted(others, key=lambda job: -job.stat().st_mtime):
            total_bytes += sum(path.stat().st_size for path in job.glob("*.npz"))
            if (
                total_bytes > MAX_CHECKPOINT_BYTES
                or time.time() - job.stat().st_mtime > MAX_CHECKPOINT_AGE_SECONDS
            ):
                _remove_checkpoints(job)


def _remove_checkpoints(directory: Path) -> None:
    """Any other file in `directory` stays, and the directory with it."""
    with suppress(OSError):
        remove_stale_directories(directory)
        for path in directory.glob("*.npz"):
            path.unlink()
        directory.rmdir()
