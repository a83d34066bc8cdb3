"""The sweeps of ``ops/recurrence.py``. Cells are ``(N, H, W, C)``, and states ``(N, H, W, 4, C)``.

Tasks share the rows. Sweeps along the columns are the same kernels on transposed views.
"""

from collections.abc import Callable

import numpy as np
from numpy import ndarray
from torch import Tensor

from . import launch
from .launch import inlined, kernel


@inlined
def _run(vector: ndarray) -> ndarray:
    """Channels are adjacent, so this copies nothing. It tells numba so, which vectorises a loop over them."""
    return np.ascontiguousarray(vector)


@kernel
def _forward(task: int, tasks: int, cells: ndarray, states: ndarray) -> None:
    images, rows, length, channels = cells.shape
    for line in range(images * rows * task // tasks, images * rows * (task + 1) // tasks):
        image, row = divmod(line, rows)
        for way in range(2):
            state = np.zeros(channels, cells.dtype)
            for step in range(length):
                t = length - 1 - step if way else step
                cell, out = _run(cells[image, row, t]), _run(states[image, row, t, way])
                for c in range(channels):
                    value = state[c] + cell[c]
                    out[c] = state[c] = cells.dtype.type(0) if value < 0 else value


@kernel
def _backward(task: int, tasks: int, grad_cells: ndarray, states: ndarray, grad: ndarray) -> None:
    images, rows, length, channels = grad_cells.shape
    for line in range(images * rows * task // tasks, images * rows * (task + 1) // tasks):
        image, row = divmod(line, rows)
        for way in range(2):
            carried = np.zeros(channels, grad.dtype)
            for step in range(length):
                t = step if way else length - 1 - step
                state, own = _run(states[image, row, t, way]), _run(grad[image, row, t, way])
                out = _run(grad_cells[image, row, t])
                for c in range(channels):
                    value = carried[c] + own[c]
                    carried[c] = grad.dtype.type(0) if state[c] <= 0 else value
                    out[c] += carried[c]


def _both_axes(function: Callable[..., None], cells: Tensor, *fourfold: Tensor) -> None:
    along_rows = cells, *(each[:, :, :, :2] for each in fourfold)
    along_columns = cells.transpose(1, 2), *(each[:, :, :, 2:].transpose(1, 2) for each in fourfold)
    for views in (along_rows, along_columns):
        launch.run(function, launch.task_count(views[0].shape[:2].numel()), *views)


def forward(cells: Tensor) -> Tensor:
    states = cells.new_empty(*cells.shape[:3], 4, cells.shape[3])
    _both_axes(_forward, cells.contiguous(), states)
    return states


def backward(grad: Tensor, states: Tensor) -> Tensor:
    grad_cells = grad.new_zeros(*grad.shape[:3], grad.shape[4])
    _both_axes(_backward, grad_cells, states.contiguous(), grad.contiguous())
    return grad_cells
