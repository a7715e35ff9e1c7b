"""How threads divide the cores among them."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

MAX_CORE_SHARE_COUNT = 4  # more jobs would only wait for the interpreter's lock

_get_controller = cache(ThreadpoolController)  # finding the libraries takes milliseconds
_core_shares: set[object] = set()
_blas_users: set[object] = set()
_blas_limit, _blas_lock = ExitStack(), threading.Lock()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Makes BLAS use one thread: on small products, more only spin.

    The limit is process-wide, so it lasts until the last thread leaves this context.
    """
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_get_controller().limit(limits=1, user_api="blas"))
        _blas_users.add(user := object())
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users.remove(user)
            if not _blas_users:
                _blas_limit.close()


def count_usable_cores() -> int:
    """Returns the number of cores that this process may use."""
    return os.process_cpu_count() or 1


@contextmanager
def share_cores() -> Iterator[None]:
    """Marks a job that runs a network beside other such jobs, each on a part of the cores."""
    _core_shares.add(share := object())
    try:
        yield
    finally:
        _core_shares.remove(share)


def count_core_shares() -> int:
    """Returns the number of jobs that are worth running at once."""
    return min(count_usable_cores(), MAX_CORE_SHARE_COUNT)


def count_inference_streams() -> int:
    """Returns 1, or a stream for each share if most are taken. Each count needs a compilation."""
    share_count = count_core_shares()
    return share_count if 2 * len(_core_shares) > share_count else 1
