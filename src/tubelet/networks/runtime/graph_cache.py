"""The cache of built ONNX graphs. It may be read-only, and its entries may be corrupt."""

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from tubelet.core.file_guard import suspend_file_guard
from tubelet.core.filesystem import get_cache_root, write_atomically
from tubelet.core.progress import logger

if TYPE_CHECKING:
    from onnx import ModelProto

# Part of every entry's name. It changes with the builders that the graphs share.
GRAPH_FORMAT_VERSION = 2


def get_graph_path(name: str) -> Path:
    return get_cache_root() / "models" / f"{name}-g{GRAPH_FORMAT_VERSION}.onnx"


def load_cached_graph[T](
    name: str, build: Callable[[], ModelProto], load: Callable[[Path | bytes], T], *, quiet: bool
) -> T:
    """Loads the entry `name`, which must change whenever the result of `build` does.

    An entry that is missing, or for which `load` raises `RuntimeError`, is built again: in memory
    if the cache is read-only.
    """
    path = get_graph_path(name)
    with suspend_file_guard(), ExitStack() as stack:
        is_locked = False
        if create_writable_directory(path.parent):
            with suppress(PermissionError):  # another user's lock file
                stack.enter_context(FileLock(path.with_suffix(".lock")))
                is_locked = True
        if os.access(path, os.R_OK):
            with suppress(RuntimeError):
                return load(path)
        if not quiet:
            logger.info("Preparing %s%s", name, " for its first use" if is_locked else " in memory")
        content = build().SerializeToString()
        if not is_locked:
            return load(content)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
        return load(path)


def create_writable_directory(directory: Path) -> bool:
    """Creates `directory` if possible, and returns whether it is writable."""
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    return os.access(directory, os.W_OK | os.X_OK)
