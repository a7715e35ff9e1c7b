"""Returns freed memory to the operating system."""

import ctypes
import sys


def release_free_memory() -> None:
    """glibc keeps what a thread frees in that thread's arena, where no other thread reuses it."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
