"""Timing programs that need different environments. They take turns, so that noise falls on all alike."""

import json
import logging
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch

from .measure import Work, hardware, memory_mib, timed


class Timing(NamedTuple):
    ms: np.ndarray
    peak_mib: float
    hardware: str


def serve(make: Callable[..., Work]) -> None:
    """In a worker: make the work from the command line, and do it once for each line of input."""
    answers, sys.stdout = sys.stdout, sys.stderr
    warnings.simplefilter('ignore')
    logging.disable()
    work = make(*sys.argv[1:])
    for _ in sys.stdin:
        if torch.cuda.is_initialized():  # More than one call, since a GPU slows down while it waits for its turn.
            ms = np.median(timed({'work': work}, 0.15, least=1)['work'])
            answer = ms, torch.cuda.max_memory_reserved() / 2**20, hardware('cuda')
        else:
            start = time.perf_counter()
            work()
            answer = 1000 * (time.perf_counter() - start), memory_mib('VmHWM'), hardware()
        print(json.dumps(answer), file=answers, flush=True)


def _ask(worker: subprocess.Popen) -> list:
    time.sleep(0 if 'cuda' in worker.args else 0.3)  # The previous worker's OpenMP threads spin for up to 0.2 seconds.
    print(file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline() or sys.exit(f'{worker.args} failed'))


def take_turns(commands: Sequence[Sequence], rounds: int) -> list[Timing]:
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    with ExitStack() as stack:
        workers = [stack.enter_context(subprocess.Popen(command, text=True, **pipes)) for command in commands]
        answers = zip(*[[_ask(worker) for worker in workers] for _ in range(1 + rounds)][1:], strict=True)
        return [Timing(np.array([ms for ms, *_ in own]), *own[-1][1:]) for own in answers]
