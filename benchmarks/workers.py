"""Timing programs that need different environments. They take turns, so that noise falls on all alike."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from .measure import Work, hardware, memory_mib


class Timing(NamedTuple):
    ms: np.ndarray
    peak_mib: float
    hardware: str


def serve(make: Callable[..., Work]) -> None:
    """In a worker: make the work from the command line, and do it once for each line of input."""
    answers, sys.stdout = sys.stdout, sys.stderr
    work = make(*sys.argv[1:])
    for _ in sys.stdin:
        start = time.perf_counter()
        work()
        print(json.dumps([1000 * (time.perf_counter() - start), hardware()]), file=answers, flush=True)


def _ask(worker: subprocess.Popen) -> list:
    time.sleep(0.3)  # The previous worker's OpenMP threads spin for up to 0.2 seconds.
    print(file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f'{worker.args} failed'))


def take_turns(commands: Sequence[Sequence], rounds: int) -> list[Timing]:
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with ExitStack() as stack:
        workers = [stack.enter_context(subprocess.Popen(command, text=True, **pipes)) for command in commands]
        answers = zip(*[[_ask(worker) for worker in workers] for _ in range(2 + rounds)][2:], strict=True)
        return [
            Timing(np.array([ms for ms, _ in own]), memory_mib('VmHWM', worker.pid), own[0][1])
            for own, worker in zip(answers, workers, strict=True)
        ]
