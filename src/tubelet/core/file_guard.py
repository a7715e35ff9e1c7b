"""Keeps a run from overwriting any file that it reads.

A run is one command or one API call. Every file that Python opens for reading during the run is
registered through the `open` audit event, so a reader cannot forget a sidecar file. Files that
native code opens, or that are opened later or on another thread, need `register_inputs`.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from pathlib import Path
from stat import S_ISREG
from typing import Any

from tubelet.core.errors import TubeletError

type PathLike = str | os.PathLike[str]
type FileId = tuple[int, int]  # device and inode, which links and other spellings share


@dataclass
class GuardedRun:
    inputs: dict[FileId, PathLike] = field(default_factory=dict)
    pending_outputs: dict[FileId, PathLike] = field(default_factory=dict)
    cleaned_directories: set[Path] = field(default_factory=set)


_current_run: ContextVar[GuardedRun | None] = ContextVar("current_run", default=None)


def guard_files[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Makes each call of `function` a run, unless it is already part of one."""

    @wraps(function)
    def call_guarded(*args: P.args, **kwargs: P.kwargs) -> R:
        _install_audit_hook()
        with _current_run.set(_current_run.get() or GuardedRun()):
            return function(*args, **kwargs)

    return call_guarded


@contextmanager
def suspend_file_guard() -> Iterator[None]:
    """For tubelet's own files that a run inspects and then replaces, such as cache entries."""
    with _current_run.set(None):
        yield


def get_current_run() -> GuardedRun | None:
    return _current_run.get()


def list_run_inputs() -> list[PathLike]:
    """The files read so far, for a result object that writes after its run has ended."""
    run = _current_run.get()
    return list(run.inputs.values()) if run else []


def register_inputs(paths: Iterable[PathLike]) -> None:
    """Protects `paths` for the rest of the run. Raises if one is already a pending output."""
    if run := _current_run.get():
        for path in paths:
            if file_id := _get_file_id(path):
                run.inputs[file_id] = path
                _check_distinct(run.pending_outputs.get(file_id), path)


def register_output(path: PathLike) -> None:
    """Raises if the run has read `path`. A later read of it raises too, before any long work."""
    if (run := _current_run.get()) and (file_id := _get_file_id(path)):
        _check_distinct(path, run.inputs.get(file_id))
        run.pending_outputs[file_id] = path


def _check_distinct(output_path: PathLike | None, input_path: PathLike | None) -> None:
    # Compared again, because a deleted or replaced file's inode may have been reused.
    if output_path and input_path and _get_file_id(output_path) == _get_file_id(input_path):
        alias = "" if Path(output_path) == Path(input_path) else f" ({input_path})"
        raise TubeletError(f"{output_path}: the output would replace an input{alias}")


def _get_file_id(path: PathLike) -> FileId | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (called for every image; Path() costs more)
    except OSError, ValueError:
        return None
    return (status.st_dev, status.st_ino) if S_ISREG(status.st_mode) else None


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, args: tuple[Any, ...]) -> None:
    if event == "open":
        path, _, flags = args
        if not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_CREAT):
            register_inputs([os.fsdecode(path)])
