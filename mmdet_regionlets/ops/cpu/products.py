"""Many small matrix products in one launch. A block of 6 rows by 2 vectors fills AVX-512's registers."""

import numpy as np
from numpy import ndarray
from torch import Tensor

from . import launch
from .launch import inlined, kernel, scratch
from .simd import LANES, accumulate, full, load, store

PANEL = 2 * LANES


@inlined
def _step(sums: tuple, factor: float, left: object, right: object) -> tuple:
    return sums[0] + factor * left, sums[1] + factor * right


@inlined
def _write(out: ndarray, at: int, sums: tuple, add: bool) -> None:
    for half in range(2):
        if add:
            accumulate(out, at + half * LANES, sums[half])
        else:
            store(out, at + half * LANES, sums[half])


@kernel
def _multiply(
    task: int, tasks: int, a: ndarray, a_rows: bool, b: ndarray, b_rows: bool, out: ndarray, add: bool
) -> None:
    """``a`` and ``b`` are contiguous, and hold their matrices by rows or else by columns."""
    count, rows, columns = out.shape
    inner = a.size // (count * rows)
    down, across = (inner, 1) if a_rows else (1, rows)
    panel, flat_a, flat_b = scratch(inner * PANEL, out), a.reshape(-1), b.reshape(-1)
    for job in range(count * (columns // PANEL) * task // tasks, count * (columns // PANEL) * (task + 1) // tasks):
        matrix, column = divmod(job * PANEL, columns)
        if b_rows:
            for k in range(inner):
                for n in (0, LANES):
                    store(panel, k * PANEL + n, load(b, (matrix * inner + k) * columns + column + n))
        else:
            for first in range(0, PANEL, 8):
                for k in range(inner):
                    for n in range(first, first + 8):
                        panel[np.uintp(k * PANEL + n)] = flat_b[np.uintp((matrix * columns + column + n) * inner + k)]
        for row in range(0, rows, 6):
            start, last = matrix * rows * inner + row * down, (rows - 1 - row) * down  # Rows past the end repeat it.
            o1, o2, o3, o4, o5 = (
                min(down, last),
                min(2 * down, last),
                min(3 * down, last),
                min(4 * down, last),
                min(5 * down, last),
            )
            s0 = s1 = s2 = s3 = s4 = s5 = (full(out, 0), full(out, 0))
            for k in range(inner):
                left, right, at = load(panel, k * PANEL), load(panel, k * PANEL + LANES), start + k * across
                s0 = _step(s0, flat_a[np.uintp(at)], left, right)
                s1 = _step(s1, flat_a[np.uintp(at + o1)], left, right)
                s2 = _step(s2, flat_a[np.uintp(at + o2)], left, right)
                s3 = _step(s3, flat_a[np.uintp(at + o3)], left, right)
                s4 = _step(s4, flat_a[np.uintp(at + o4)], left, right)
                s5 = _step(s5, flat_a[np.uintp(at + o5)], left, right)
            for offset, sums in enumerate((s0, s1, s2, s3, s4, s5)):
                if row + offset < rows:
                    _write(out, (matrix * rows + row + offset) * columns + column, sums, add)


def _laid_out(matrices: Tensor) -> tuple[Tensor, bool]:
    return (matrices.mT, False) if matrices.mT.is_contiguous() else (matrices.contiguous(), True)


def fits(a: Tensor, b: Tensor, out: Tensor) -> bool:
    shaped = out.shape == (*a.shape[:2], b.shape[2]) and b.shape[:2] == a.shape[::2]
    return shaped and out.shape[2] % PANEL == 0 and out.is_contiguous() and out.dtype == a.dtype


def multiply(a: Tensor, b: Tensor, out: Tensor, add: bool) -> Tensor:
    launch.run(_multiply, launch.task_count(len(out) * out.shape[2] // PANEL), *_laid_out(a), *_laid_out(b), out, add)
    return out
