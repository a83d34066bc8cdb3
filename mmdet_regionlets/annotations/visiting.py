"""Doing the same to each of many image files, on all cores where that pays.

Threads would wait for each other, since Pillow parses headers in Python. The workers are fresh interpreters, not
``multiprocessing``'s: those either fork a process that may have threads, or run the user's script again.
"""

import os
import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from ..errors import UserError
from .ledger import Ledger
from .records import BadFile

_Result = TypeVar('_Result')
_TRIAL_SECONDS = 0.05
_WORTH_A_WORKER = 0.4  # Seconds of work. Starting a worker takes about 0.1.
_MOST_WORKERS = 16  # Each holds one decoded image.
_WORKER = """
import sys
sys.path[:] = sys.argv[1:]
import pickle, _regionlets_boot
_regionlets_boot.registration_deferred = True  # So that PyTorch is not imported.
attempt, paths = pickle.load(sys.stdin.buffer)
pickle.dump(list(map(attempt, paths)), sys.stdout.buffer)
"""


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, 'sched_getaffinity') else os.cpu_count() or 1


def _attempt(function: Callable[[str], _Result], path: str) -> _Result | BadFile:
    try:
        return function(path)
    except BadFile as error:
        return BadFile(str(error))  # Without the traceback, which keeps the image in memory.


def _in_a_worker(attempt: Callable[[str], _Result], paths: list[str]) -> list[_Result]:
    command = [sys.executable, '-c', _WORKER, *map(str, sys.path)]
    done = subprocess.run(command, input=pickle.dumps((attempt, paths)), capture_output=True)
    if done.returncode:
        why = done.stderr.decode(errors='replace').strip().rpartition('\n')[2] or f'exit status {done.returncode}'
        raise UserError(f'a process that read {paths[0]} and other images failed ({why})')
    return pickle.loads(done.stdout)


def _outcomes(attempt: Callable[[str], _Result], paths: list[str]) -> dict[str, _Result]:
    """Starts in this process, which tells how long the rest would take."""
    outcomes: dict[str, _Result] = {}
    start = time.perf_counter()
    for done, path in enumerate(paths):
        if (seconds := time.perf_counter() - start) > _TRIAL_SECONDS and done > 1:
            left = len(paths) - done
            if (workers := min(int(seconds / done * left / _WORTH_A_WORKER), _cores(), _MOST_WORKERS, left)) > 1:
                shares = [paths[done + first :: workers] for first in range(workers)]
                with ThreadPoolExecutor(workers) as pool:
                    for share, results in zip(shares, pool.map(partial(_in_a_worker, attempt), shares), strict=True):
                        outcomes.update(zip(share, results, strict=True))
                break
        outcomes[path] = attempt(path)
    return outcomes


def visit(function: Callable[[str], _Result], paths: list[str], ledger: Ledger) -> dict[str, _Result]:
    """The result for each path. A file that ``function`` refuses gets an error in the ledger, and no result.

    ``function`` and its results must be picklable.
    """
    outcomes, results = _outcomes(partial(_attempt, function), paths), {}
    for path in paths:
        if isinstance(outcome := outcomes[path], BadFile):
            ledger.error('bad-file', path, str(outcome))
        else:
            results[path] = outcome
    return results
