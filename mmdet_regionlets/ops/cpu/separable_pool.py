"""Separable pooling. Shapes and meaning are in ``ops/separable_pool.py``.

For each row of bins, the map's rows are first summed into one line, which the bins of that row then
share. Cells whose weight is zero, or that lie off the map, are not touched.
"""

import numpy as np
from numpy import ndarray
from torch import Tensor

from . import launch
from .launch import channel_share, inlined, kernel, scratch
from .simd import LANES, accumulate, dot, full, load, store, total


@inlined
def _find_spans(starts: ndarray, weights: ndarray, size: int, trim: bool, spans: ndarray) -> tuple[int, int]:
    """The part of each bin's window that is read, and the cells that all of them cover together."""
    low, high = size, 0
    for i in range(len(starts)):
        start = min(max(starts[i], -weights.shape[1]), size)
        begin, end = max(0, -start), min(weights.shape[1], size - start)
        while trim and begin < end and weights[i, begin] == 0:
            begin += 1
        while trim and begin < end and weights[i, end - 1] == 0:
            end -= 1
        spans[i, 0], spans[i, 1] = begin, end
        if begin < end:
            low, high = min(low, start + begin), max(high, start + end)
    return low, high


@inlined
def _list_taps(weights: ndarray, span: ndarray, origin: int, step: int, offsets: ndarray, taps: ndarray) -> int:
    count = 0
    for n in range(span[0], span[1]):
        if weights[n] != 0:
            offsets[count], taps[count] = origin + n * step, weights[n]
            count += 1
    return count


@inlined
def _weigh(source: ndarray, at: int, offsets: ndarray, taps: ndarray, count: int) -> object:
    result = full(source, 0)
    for n in range(np.uintp(count)):
        result += taps[n] * load(source, at + offsets[n])
    return result


@inlined
def _spread(target: ndarray, at: int, offsets: ndarray, taps: ndarray, count: int, value: object) -> None:
    for n in range(np.uintp(count)):
        accumulate(target, at + offsets[n], taps[n] * value)


@inlined
def _product(a: ndarray, a_at: int, b: ndarray, b_at: int, length: int) -> float:
    result = dot(load(a, a_at), load(b, b_at))
    for c in range(LANES, length, LANES):
        result += dot(load(a, a_at + c), load(b, b_at + c))
    return total(result)


@inlined
def _buffers(y_weights: ndarray, x_weights: ndarray) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    longest = max(y_weights.shape[3], x_weights.shape[3])
    y_spans, x_spans = np.empty((y_weights.shape[2], 2), np.intp), np.empty((x_weights.shape[2], 2), np.intp)
    return y_spans, x_spans, np.empty(longest, np.intp), np.empty(longest, y_weights.dtype)


@kernel
def _forward(
    task: int, tasks: int, cells: ndarray, rois: ndarray, images: ndarray,
    y_starts: ndarray, y_weights: ndarray, x_starts: ndarray, x_weights: ndarray, out: ndarray,
) -> None:  # fmt: skip
    _, height, width, channels = cells.shape
    _, rows, columns, _ = out.shape
    pitch = width * channels
    y_spans, x_spans, offsets, taps = _buffers(y_weights, x_weights)
    line = scratch(pitch, cells)
    for r in rois[task::tasks]:
        for t in range(y_weights.shape[1]):
            _find_spans(y_starts[r], y_weights[r, t], height, True, y_spans)
            low, high = _find_spans(x_starts[r], x_weights[r, t], width, True, x_spans)
            for i in range(rows):
                origin = (images[r] * height + y_starts[r, i]) * pitch + low * channels
                count = _list_taps(y_weights[r, t, i], y_spans[i], origin, pitch, offsets, taps)
                for at in range(0, (high - low) * channels, LANES):
                    store(line, at, _weigh(cells, at, offsets, taps, count))
                for j in range(columns):
                    origin = (x_starts[r, j] - low) * channels
                    count = _list_taps(x_weights[r, t, j], x_spans[j], origin, channels, offsets, taps)
                    here = ((r * rows + i) * columns + j) * channels
                    for c in range(0, channels, LANES):
                        value = _weigh(line, c, offsets, taps, count)
                        store(out, here + c, value + load(out, here + c) if t else value)


@kernel
def _backward(
    task: int, tasks: int, cells: ndarray, rois: ndarray, images: ndarray,
    y_starts: ndarray, y_weights: ndarray, x_starts: ndarray, x_weights: ndarray, grad_out: ndarray,
    grad_cells: ndarray, grad_y: ndarray, grad_x: ndarray,
) -> None:  # fmt: skip
    """``cells`` and ``grad_cells`` are split by channel into one block, or one for each task."""
    blocks, _, height, width, depth = grad_cells.shape
    _, rows, columns, channels = grad_out.shape
    first, last = channel_share(task, tasks, channels)
    own, pitch, base = last - first, width * depth, first if blocks == 1 else task * grad_cells[0].size
    y_spans, x_spans, offsets, taps = _buffers(y_weights, x_weights)
    line, grad_line = scratch(width * own, cells), scratch(width * own, cells)
    for r in rois:
        for t in range(y_weights.shape[1]):
            # A weight of zero has a gradient too, so windows whose weights learn are not trimmed.
            _find_spans(y_starts[r], y_weights[r, t], height, grad_y.size == 0, y_spans)
            low, high = _find_spans(x_starts[r], x_weights[r, t], width, grad_x.size == 0, x_spans)
            for i in range(rows):
                bins = (r * rows + i) * columns * channels + first
                for j in range(columns):
                    count = _list_taps(x_weights[r, t, j], x_spans[j], (x_starts[r, j] - low) * own, own, offsets, taps)
                    for c in range(0, own, LANES):
                        _spread(grad_line, c, offsets, taps, count, load(grad_out, bins + j * channels + c))
                origin = (images[r] * height + y_starts[r, i]) * pitch + low * depth + base
                if grad_y.size:
                    for n in range(y_spans[i, 0], y_spans[i, 1]):
                        for x in range(high - low):
                            at = origin + n * pitch + x * depth
                            grad_y[task, r, t, i, n] += _product(cells, at, grad_line, x * own, own)
                count = _list_taps(y_weights[r, t, i], y_spans[i], origin, pitch, offsets, taps)
                for x in range(high - low):
                    for c in range(0, own, LANES):
                        _spread(grad_cells, x * depth + c, offsets, taps, count, load(grad_line, x * own + c))
                        store(grad_line, x * own + c, full(cells, 0))
                        if grad_x.size:
                            store(line, x * own + c, _weigh(cells, x * depth + c, offsets, taps, count))
                if grad_x.size:
                    for j in range(columns):
                        for n in range(x_spans[j, 0], x_spans[j, 1]):
                            at = (x_starts[r, j] + n - low) * own
                            grad_x[task, r, t, j, n] += _product(grad_out, bins + j * channels, line, at, own)


def forward(
    maps: list[Tensor], levels: Tensor, images: Tensor,
    y_starts: Tensor, y_weights: Tensor, x_starts: Tensor, x_weights: Tensor,
) -> Tensor:  # fmt: skip
    channels = maps[0].shape[1]
    shared = [tensor.contiguous() for tensor in (images, y_starts, y_weights, x_starts, x_weights)]
    out = y_weights.new_empty(len(images), y_starts.shape[1], x_starts.shape[1], launch.padded(channels))
    for level, rois in launch.rois_by_level(maps, levels, images):
        launch.run(_forward, launch.task_count(len(rois)), launch.to_cells(maps[level], out), rois, *shared, out)
    return launch.crop_lanes(out, maps[0])


def _split(cells: Tensor, blocks: int) -> Tensor:
    return cells.unflatten(3, (blocks, -1)).movedim(3, 0).contiguous()


def backward(
    grad: Tensor, maps: list[Tensor], levels: Tensor, images: Tensor,
    y_starts: Tensor, y_weights: Tensor, x_starts: Tensor, x_weights: Tensor, y_learns: bool, x_learns: bool,
) -> list[Tensor]:  # fmt: skip
    grad = launch.pad_lanes(grad.to(y_weights.dtype))
    tasks = launch.task_count(grad.shape[-1] // LANES)
    shared = [tensor.contiguous() for tensor in (images, y_starts, y_weights, x_starts, x_weights)]
    grad_maps = [launch.zero_cells(feature_map, grad) for feature_map in maps]
    grad_y = grad.new_zeros(tasks, *(y_weights.shape if y_learns else (0, 0, 0, 0)))
    grad_x = grad.new_zeros(tasks, *(x_weights.shape if x_learns else (0, 0, 0, 0)))
    for level, rois in launch.rois_by_level(maps, levels, images):
        # Tasks that write parts of one cell prefetch each other's lines. With many RoIs, copying the map costs less.
        busy = len(rois) * y_weights[0, ..., 0].numel() * x_starts.shape[1] > 2 * maps[level][:, 0].numel()
        blocks = tasks if busy and grad.shape[-1] % (tasks * LANES) == 0 else 1
        target = _split(grad_maps[level], blocks)
        cells = _split(launch.to_cells(maps[level], grad), blocks) if y_learns or x_learns else target  # Or never read.
        launch.run(_backward, tasks, cells, rois, *shared, grad, target, grad_y, grad_x)
        grad_maps[level] = target.movedim(0, 3).flatten(3)
    return [grad_y.sum(0), grad_x.sum(0), *map(launch.crop_lanes, grad_maps, maps)]
