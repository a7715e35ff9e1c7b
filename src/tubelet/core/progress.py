"""Progress bars and log messages, on standard error."""

import logging
import threading
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm

# The command line prints this logger's messages; the API leaves them to the caller's handlers.
logger = logging.getLogger("tubelet")


def create_progress_bar(description: str, total: int | None, unit: str = "frame") -> tqdm[Any]:
    """Returns a progress bar with the remaining time, displayed only on a terminal."""
    return _get_bar_type()(
        desc=description, total=total or None, unit=unit, disable=None, leave=False
    )


@cache
def _get_bar_type() -> type[tqdm[Any]]:
    from tqdm import tqdm

    bar_type: Any = type("ProgressBar", (tqdm,), {})
    bar_type.set_lock(threading.RLock())  # tqdm's own lock starts a process, which takes 0.1 s
    return bar_type


def iterate_with_progress[T](
    frames: Iterable[T], description: str, total: int | None
) -> Iterator[T]:
    """Yields `frames`, and advances a progress bar after each."""
    with create_progress_bar(description, total) as bar:
        for frame in frames:
            yield frame
            bar.update()
