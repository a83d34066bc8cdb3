"""Separable pooling. Shapes and meaning are in ``ops/separable_pool.py``.

A program holds 8x8 bins, for a block of channels. For each tile of cells it sums the terms into one matrix, from cells
to bins, so that the work is a single product on tensor cores. Windows come padded to the map's size, so each program
first finds the cells that carry weight.
"""

import triton
import triton.language as tl
from torch import Tensor

from . import launch
from .launch import add, product

_SIDE = tl.constexpr(8)
# Rows of cells in a tile, and warps: forward, backward, and backward with the weights' gradients.
_FORWARD, _BACKWARD, _LEARNING = (4, 4), (8, 4), (2, 1)


@triton.jit
def _windows(
    axis: tl.tuple, roi: tl.tensor, tile: tl.tensor, size: tl.tensor, length: tl.tensor, TERMS: tl.constexpr,
    BINS: tl.constexpr, TRIM: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """The cells that a tile of bins covers, and for each bin the offset of cell 0's weight and its window."""
    bins = tile * _SIDE + tl.arange(0, _SIDE)[:, None]
    first = tl.minimum(tl.maximum(tl.load(axis[0] + roi * BINS + bins, bins < BINS, size), -length), size).to(tl.int32)
    origin, after = (roi * TERMS * BINS + bins) * length - first, tl.minimum(first + length, size)
    low, high = size, size * 0
    for start in range(0, length, 64):
        cell = first + start + tl.arange(0, 64)[None, :]
        used = (cell < after) & (cell >= 0)
        if TRIM:
            inside, used = used, cell < first
            for term in tl.static_range(TERMS):
                used |= tl.load(axis[1] + origin + term * BINS * length + cell, inside, 0) != 0
        low = tl.minimum(low, tl.min(tl.where(used, cell, size)))
        high = tl.maximum(high, tl.max(tl.where(used, cell + 1, 0)))
    return low, high, origin, first, after


@triton.jit
def _slots(window: tl.tuple, start: tl.tensor, CELLS: tl.constexpr) -> tl.tuple:
    """(bins, cells): where the first term's weights lie, and whether they exist."""
    cell = start + tl.arange(0, CELLS)[None, :]
    return window[2] + cell, (cell >= window[3]) & (cell < window[4])


@triton.jit(do_not_specialize=[*launch.FRAME, 'y_length', 'x_length'])
def _pool(
    levels: tl.tensor, images: tl.tensor, level: tl.tensor, depth: tl.tensor, batch: tl.tensor, height: tl.tensor,
    width: tl.tensor, cells: tl.tensor, y: tl.tuple, x: tl.tuple, y_length: tl.tensor, x_length: tl.tensor,
    out: tl.tensor, grad_cells: tl.tuple, grad_y: tl.tuple, grad_x: tl.tuple, TERMS: tl.constexpr, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, CHANNELS: tl.constexpr, MODE: tl.constexpr, BLOCK: tl.constexpr, TALL: tl.constexpr,
) -> None:  # fmt: skip
    """Both passes walk the same cells. In the backward one ``out`` is its gradient, and is read."""
    roi, tile = tl.program_id(0).to(tl.int64), tl.program_id(2)
    image = launch.image_of(levels, images, roi, level, depth, batch)
    if image < 0:
        return
    down, across = tile // ((COLUMNS + _SIDE - 1) // _SIDE), tile % ((COLUMNS + _SIDE - 1) // _SIDE)
    # A weight of zero has a gradient too, so windows whose weights learn are not trimmed.
    y_window = _windows(y, roi, down, height, y_length, TERMS, ROWS, grad_y is None)
    x_window = _windows(x, roi, across, width, x_length, TERMS, COLUMNS, grad_x is None)
    b, n = tl.arange(0, _SIDE * _SIDE)[:, None], tl.arange(0, TALL * _SIDE)[:, None]
    i, j = down * _SIDE + b // _SIDE, across * _SIDE + b % _SIDE
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    out += ((roi * ROWS + i) * COLUMNS + j) * CHANNELS + c
    bins, real = tl.zeros((_SIDE * _SIDE, BLOCK), y[1].dtype.element_ty), (i < ROWS) & (j < COLUMNS) & (c < CHANNELS)
    if grad_cells is not None:
        bins = tl.load(out, real, 0).to(bins.dtype)
    for top in range(y_window[0], y_window[1], TALL):
        y_slots, y_used = _slots(y_window, top, TALL)
        for left in range(x_window[0], x_window[1], _SIDE):
            x_slots, x_used = _slots(x_window, left, _SIDE)
            row, column = top + n // _SIDE, left + n % _SIDE
            offsets = ((image * height + row) * width + column) * CHANNELS + c
            covered = (row < y_window[1]) & (column < x_window[1]) & (c < CHANNELS)
            values = tl.load(cells + offsets, covered, 0).to(bins.dtype)  # Dropped where nothing uses it.
            if grad_y is not None or grad_x is not None:
                grad_mix = tl.reshape(product(bins, tl.trans(values)), (_SIDE, _SIDE, TALL, _SIDE))
            terms = tl.zeros((_SIDE, _SIDE, TALL, _SIDE), bins.dtype)
            for term in tl.static_range(TERMS):
                y_own, x_own = y_slots + term * ROWS * y_length, x_slots + term * COLUMNS * x_length
                along_y = tl.load(y[1] + y_own[:, None, :, None], y_used[:, None, :, None], 0)
                along_x = tl.load(x[1] + x_own[None, :, None, :], x_used[None, :, None, :], 0)
                terms += along_y * along_x
                if grad_y is not None:
                    add(grad_y, y_own, tl.sum(tl.sum(grad_mix * along_x, 3), 1), y_used, MODE, True)
                if grad_x is not None:
                    add(grad_x, x_own, tl.sum(tl.sum(grad_mix * along_y, 2), 0), x_used, MODE, True)
            mix = tl.reshape(terms, (_SIDE * _SIDE, TALL * _SIDE))
            if grad_cells is None:
                bins += product(mix, values)
            else:
                if grad_y is not None or grad_x is not None:
                    covered &= (tl.sum(tl.abs(mix), 0) != 0)[:, None]
                add(grad_cells, offsets, product(tl.trans(mix), bins), covered, MODE, False)
    if grad_cells is None:
        tl.store(out, bins, real)


def _launch(
    maps: list[Tensor], levels: Tensor, images: Tensor, windows: tuple[Tensor, ...], outputs: list[tuple], mode: int
) -> None:
    (rois, terms, rows, y_length), (columns, x_length) = windows[1].shape, windows[3].shape[2:]
    channels, windows = maps[0].shape[1], tuple(each.contiguous() for each in windows)
    block = max(launch.DOT, min(launch.whole(channels), 32))
    tall, warps = _LEARNING if any(outputs[0][2:]) else _BACKWARD if outputs[0][1] else _FORWARD
    grid = rois, launch.blocks(channels, block), launch.blocks(rows, _SIDE.value) * launch.blocks(columns, _SIDE.value)
    for frame, level, own in zip(launch.frames(levels, images, launch.shapes_of(maps)), maps, outputs, strict=True):
        launch.run(
            _pool, grid, *frame, launch.to_cells(level), windows[:2], windows[2:], y_length, x_length, *own,
            terms, rows, columns, channels, mode, block, tall, num_warps=warps, num_stages=1,
        )  # fmt: skip


def forward(maps: list[Tensor], levels: Tensor, images: Tensor, *windows: Tensor) -> Tensor:
    out = maps[0].new_empty(*windows[0].shape, windows[2].shape[1], maps[0].shape[1])
    _launch(maps, levels, images, windows, [(out, None, None, None)] * len(maps), 0)
    return out


def backward(
    grad: Tensor, maps: list[Tensor], levels: Tensor, images: Tensor, *windows: Tensor, y_learns: bool, x_learns: bool
) -> list[Tensor]:
    grad = grad.contiguous()

    def run(targets: list[tuple[Tensor, Tensor]], mode: int) -> None:
        y, x = targets[0] if y_learns else None, targets[1] if x_learns else None
        _launch(maps, levels, images, windows, [(grad, cells, y, x) for cells in targets[2:]], mode)

    y, x, shapes = windows[1], windows[3], launch.shapes_of(maps)
    learned = [y.shape if y_learns else (0, 0, 0, 0), x.shape if x_learns else (0, 0, 0, 0)]
    most = y.shape[2] * x.shape[2] * (y.shape[0] + max(channels * (high + wide) for _, high, wide, channels in shapes))
    grad_y, grad_x, *sums = launch.summed(run, [*learned, *shapes], y, most)
    return [grad_y, grad_x, *map(Tensor.type_as, sums, maps)]
