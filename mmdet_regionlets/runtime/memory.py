"""Keeping freed memory for the next step.

glibc hands large freed blocks back to the system, and each page of the next tensor then costs a page fault.
"""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # The numbers of the two settings in malloc.h.
_LARGEST_FROM_THE_HEAP = 32 * 2**20  # Where glibc's own adaptation ends, with twice this as the other threshold.
_MOST_KEPT = 2**30


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """At its end, what was kept is handed back. With another C library it does nothing."""
    if platform.libc_ver()[0] != 'glibc':
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _LARGEST_FROM_THE_HEAP)
    libc.mallopt(_TRIM_THRESHOLD, _MOST_KEPT)
    try:
        yield
    finally:
        libc.mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_FROM_THE_HEAP)
        libc.malloc_trim(0)
