"""Separable pooling. Shapes and meaning are in ``ops/separable_pool.py``.

A program holds one row of bins, for a block of channels. It sums the map's rows into a line, 16 cells at
a time, and multiplies that by the bins' weights. Windows come padded to the map's size, so each program
first finds the cells that carry weight.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import launch
from .launch import add, product

_CELLS = tl.constexpr(launch.DOT)
_VARYING = ['level', 'height', 'width', 'y_length', 'x_length']


@triton.jit
def _windows(
    starts: tl.tensor, weights: tl.tensor, roi: tl.tensor, term: tl.tensor, bins: tl.tensor, size: tl.tensor,
    length: tl.tensor, TERMS: tl.constexpr, BINS: tl.constexpr, TRIM: tl.constexpr,
) -> tl.tuple:  # fmt: skip
    """For a column of ``bins``: the offset of cell 0's weight, their first cells, and the cells that they cover."""
    first = tl.minimum(tl.maximum(tl.load(starts + roi * BINS + bins, bins < BINS, size), -length), size).to(tl.int32)
    origin = ((roi * TERMS + term) * BINS + bins) * length - first
    low, high = size, size * 0
    for start in range(0, length, 64):
        cell = first + start + tl.arange(0, 64)[None, :]
        used = (cell < first + length) & (cell >= 0) & (cell < size)
        if TRIM:
            used = used & (tl.load(weights + origin + cell, used, 0) != 0)
        low = tl.minimum(low, tl.min(tl.where(used, cell, size)))
        high = tl.maximum(high, tl.max(tl.where(used, cell + 1, 0)))
    return origin, first, low, high


@triton.jit(do_not_specialize=_VARYING)
def _pool(
    cells: tl.tensor, levels: tl.tensor, images: tl.tensor, y_starts: tl.tensor, y_weights: tl.tensor,
    x_starts: tl.tensor, x_weights: tl.tensor, level: tl.tensor, height: tl.tensor, width: tl.tensor,
    y_length: tl.tensor, x_length: tl.tensor, out: tl.tensor, grad_cells: tl.tuple, grad_y: tl.tuple, grad_x: tl.tuple,
    TERMS: tl.constexpr, Y_BINS: tl.constexpr, X_BINS: tl.constexpr, CHANNELS: tl.constexpr, ROWS: tl.constexpr,
    BLOCK: tl.constexpr, MODE: tl.constexpr,
) -> None:  # fmt: skip
    """Both passes walk the same cells. In the backward one ``out`` is its gradient, and is read."""
    roi, i = tl.program_id(0).to(tl.int64) // Y_BINS, tl.program_id(0) % Y_BINS
    if tl.load(levels + roi) != level:
        return
    j, c = tl.arange(0, ROWS)[:, None], tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    out += ((roi * Y_BINS + i) * X_BINS + j) * CHANNELS + c
    bins, image = tl.zeros((ROWS, BLOCK), y_weights.dtype.element_ty), tl.load(images + roi)
    if grad_cells is not None:
        bins = tl.load(out, (j < X_BINS) & (c < CHANNELS), 0).to(bins.dtype)
    own = tl.full((1, 1), i, tl.int32)
    for term in range(TERMS):
        # A weight of zero has a gradient too, so windows whose weights learn are not trimmed.
        y_origin, _, top, bottom = _windows(
            y_starts,
            y_weights,
            roi,
            term,
            own,
            height,
            y_length,
            TERMS,
            Y_BINS,
            grad_y is None,
        )
        x_origin, first, left, right = _windows(
            x_starts, x_weights, roi, term, j, width, x_length, TERMS, X_BINS, grad_x is None
        )
        for start in range(left, right, _CELLS):
            across, down = start + tl.arange(0, _CELLS)[None, :], start + tl.arange(0, _CELLS)[:, None]
            in_window, on_map = (across >= first) & (across < first + x_length) & (across < right), down < right
            along_x = tl.load(x_weights + x_origin + across, in_window, 0)
            line, on_map = tl.zeros((_CELLS, BLOCK), bins.dtype), on_map & (c < CHANNELS)
            if grad_cells is not None:
                grad_line = product(tl.trans(along_x), bins)
            for row in range(top, bottom):
                along_y = tl.load(y_weights + y_origin + row)
                offsets = ((image * height + row) * width + down) * CHANNELS + c
                values = tl.load(cells + offsets, on_map, 0).to(bins.dtype)  # Dropped where nothing uses it.
                line += along_y * values
                if grad_cells is not None:
                    add(grad_cells[0], grad_cells[1], offsets, along_y * grad_line, on_map, MODE)
                if grad_y is not None:
                    add(grad_y[0], grad_y[1], y_origin + row, tl.sum(values * grad_line, keep_dims=True), True, MODE)
            if grad_cells is None:
                bins += product(along_x, line)
            if grad_x is not None:
                add(grad_x[0], grad_x[1], x_origin + across, product(bins, tl.trans(line)), in_window, MODE)
    if grad_cells is None:
        tl.store(out, bins, (j < X_BINS) & (c < CHANNELS))


def _launch(
    maps: list[Tensor], levels: Tensor, images: Tensor, windows: tuple[Tensor, ...], outputs: list[tuple], mode: int
) -> None:
    (rois, terms, y_bins, y_length), (x_bins, x_length) = windows[1].shape, windows[3].shape[2:]
    batch, channels = maps[0].shape[:2]
    sizes = launch.tile(max(x_bins, launch.DOT), channels, 1024)
    shared = [each.contiguous() for each in (launch.checked_levels(levels, images, len(maps), batch), images, *windows)]
    with torch.cuda.device_of(levels):
        for level, cells in enumerate(map(launch.to_cells, maps if rois * y_bins * x_bins else [])):
            _pool[rois * y_bins, triton.cdiv(channels, sizes['BLOCK'])](
                cells, *shared, level, *cells.shape[1:3], y_length, x_length, *outputs[level],
                terms, y_bins, x_bins, channels, **sizes, MODE=mode,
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

    y, x = windows[1], windows[3]
    shapes = [y.shape if y_learns else (0, 0, 0, 0), x.shape if x_learns else (0, 0, 0, 0)]
    most = y.shape[:3].numel() + y.shape[2] * maps[0].shape[1] * max(level.shape[3] for level in maps)
    grad_y, grad_x, *sums = launch.summed(run, [*shapes, *(level.movedim(1, -1).shape for level in maps)], y, most)
    return [grad_y, grad_x, *map(Tensor.type_as, sums, maps)]
