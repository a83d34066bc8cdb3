"""Doing the same to each of many image files, in threads where that pays."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .ledger import Ledger
from .records import BadFile

_Result = TypeVar('_Result')
_CHUNK = 32
_WORTH_A_THREAD = 30_000  # Bytes. Smaller images spend their time in Python, where threads only wait for each other.


def visit(function: Callable[[str], _Result], paths: list[str], ledger: Ledger) -> dict[str, _Result]:
    """The result for each path. A file that ``function`` refuses gets an error in the ledger, and no result."""

    def attempt(path: str) -> _Result | BadFile:
        try:
            return function(path)
        except BadFile as error:
            return error

    sizes = [os.path.getsize(path) for path in paths[:: 1 + len(paths) // 16] if os.path.isfile(path)]
    threads = min(8, os.cpu_count() or 1) if sum(sizes) > _WORTH_A_THREAD * len(sizes) else 1
    chunks = [paths[start : start + _CHUNK] for start in range(0, len(paths), _CHUNK)]
    results = {}
    with ThreadPoolExecutor(threads) as pool:
        outcomes = (pool.map if threads > 1 else map)(lambda chunk: [attempt(path) for path in chunk], chunks)
        for chunk, own in zip(chunks, outcomes, strict=True):
            for path, outcome in zip(chunk, own, strict=True):
                if isinstance(outcome, BadFile):
                    ledger.error('bad-file', path, str(outcome))
                else:
                    results[path] = outcome
    return results
