"""The errors that users can act on. The command line prints each as one line."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class TubeletError(Exception):
    """Bad input or a bad setting. The message is one line that names the file and the cause."""

    exit_status = 1


class DamagedVideoError(TubeletError):
    """Part of a video could not be decoded. `result` is the result for the rest of it."""

    exit_status = 3

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


def build_unknown_name_error(kind: str, name: str, known: Iterable[str]) -> TubeletError:
    """Returns the error for an unknown class, preset or format, with the nearest of `known`."""
    nearest = get_close_matches(name, list(known), n=1, cutoff=0)
    hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
    return TubeletError(f"unknown {kind} {name!r}{hint}")


def build_missing_extra_error(extra: str, purpose: str) -> TubeletError:
    """Returns the error that says how to install the optional dependencies `extra`."""
    return TubeletError(
        f"{purpose} needs the {extra!r} extra: in tubelet's directory, run "
        f"`scripts/uv sync --extra {extra}` or `pip install '.[{extra}]'`"
    )


def summarize_error(error: BaseException) -> str:
    """Returns the last line of `error`: the runtimes' nested messages end with the root cause."""
    return (str(error).strip().splitlines() or [type(error).__name__])[-1].strip()[:300]
