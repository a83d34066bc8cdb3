"""Timing and memory, for comparing functions within one run."""

import ctypes
import gc
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

Work = Callable[[], object]
CONTEST_HEADER = 'pass', 'ours, ms', 'fastest peer, ms', 'speed-up', 'peak MiB, ours / peer'


def hardware(device: str = 'cpu') -> str:
    name = re.search(r'model name\s*: (.*)', Path('/proc/cpuinfo').read_text())
    cpu = f'{name[1] if name else os.uname().machine} ({torch.backends.cpu.get_cpu_capability()})'
    what = f'{cpu}, {torch.get_num_threads()} threads' if device == 'cpu' else torch.cuda.get_device_name(device)
    return f'{what}, torch {torch.__version__}'


def timed(works: Mapping[str, Work], seconds: float, least: int = 3) -> dict[str, np.ndarray]:
    """Milliseconds of each call. The works take turns, so that noise falls on all alike."""

    def once(work: Work) -> float:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - start)

    for work in works.values():
        once(work)
    rounds, deadline = [], time.perf_counter() + seconds
    while len(rounds) < least or time.perf_counter() < deadline:
        rounds.append([once(work) for work in works.values()])
    return dict(zip(works, np.array(rounds).T, strict=True))


def spread(values: np.ndarray) -> str:
    """The median, with the 10th and 90th percentiles."""
    low, middle, high = (
        f'{value:.3g}' if value < 1000 else f'{value:.0f}' for value in np.percentile(values, [10, 50, 90])
    )
    return f'{middle} ({low}-{high})'


def memory_mib(field: str, process: int | str = 'self') -> float:
    """Resident memory: ``VmRSS`` now, ``VmHWM`` at its peak. Needs Linux."""
    return int(Path(f'/proc/{process}/status').read_text().partition(f'{field}:')[2].split()[0]) / 1024


def peak_mib(work: Work) -> float:
    """How far the process's resident memory rises during a call, or a GPU's. Needs glibc."""
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        return (torch.cuda.max_memory_allocated() - before) / 2**20
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path('/proc/self/clear_refs').write_text('5')
    before = memory_mib('VmRSS')
    work()
    return memory_mib('VmHWM') - before


def contest(
    contenders: Mapping[str, Callable[[], Tensor]], inputs: list[Tensor], seconds: float, memory: bool = True
) -> Iterator[list[str]]:
    """``'ours'`` against the fastest of the others: forward, and with the gradients of ``inputs``."""
    passes = {'forward': {name: torch.no_grad()(function) for name, function in contenders.items()}}
    if inputs:
        grads = {name: torch.randn_like(work()) for name, work in passes['forward'].items()}
        passes['with backward'] = {
            name: lambda name=name: torch.autograd.grad(contenders[name](), inputs, grads[name], allow_unused=True)
            for name in contenders
        }
    for direction, works in passes.items():
        times = timed(works, seconds)
        ours = times.pop('ours')
        peer = min(times, key=lambda name: np.median(times[name]))
        cells = [direction, spread(ours), f'{peer} {spread(times[peer])}']
        cells.append(f'{np.median(times[peer]) / np.median(ours):.1f}')
        yield cells + [' / '.join(f'{peak_mib(works[name]):.0f}' for name in ('ours', peer))] if memory else cells


def print_row(*cells: object) -> None:
    print('|', ' | '.join(map(str, cells)), '|', flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print_row(*['---'] * len(cells))
