"""Gap: mmengine sets the start method of ``multiprocessing`` for good, and warns if another one was in use.

Its default, ``fork``, was also Python's on Linux until 3.14. Loaders still need it: with any other method, each of them
would import MMDetection anew, and run the user's script again.
"""

import multiprocessing
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def starting_processes_by(method: str | None) -> Iterator[None]:
    """Within this, ``method`` is the default, or none is chosen yet. The caller's own choice is put back."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(method, force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(before, force=True)
