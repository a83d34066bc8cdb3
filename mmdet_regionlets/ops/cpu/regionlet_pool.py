"""Fused regionlet sampling, gate and pool. Shapes and meaning are in ``ops/regionlet_pool.py``.

A task holds one region at a time, in buffers of ``(channel block, P, LANES)``. The backward pass
samples again. For the maximum it reads ``winners``, which holds two numbers for each output.
"""

import math

import numpy as np
from numpy import ndarray
from torch import Tensor

from . import launch
from .launch import channel_share, inlined, kernel, scratch
from .simd import FOLDED, LANES, accumulate, dot, full, if_equal, if_greater, load, sigmoid, store, total

_NONE, _SPATIAL, _CHANNEL = range(3)
_GATES = {None: _NONE, 'spatial': _SPATIAL, 'channel': _CHANNEL}


@inlined
def _find_taps(points: ndarray, image: int, cells: ndarray, offsets: ndarray, taps: ndarray) -> None:
    """Each point's four cells, and for each cell its weight and that weight's slopes in x and y."""
    _, height, width, channels = cells.shape
    for p in range(len(points)):
        x, y = points[p, 0], points[p, 1]
        if not (-1 <= x < width and -1 <= y < height):  # NaN too.
            x = y = points.dtype.type(-2)
        left, top = math.floor(x), math.floor(y)
        for corner in range(4):
            right, down = corner & 1, corner >> 1
            column, row = left + right, top + down
            inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
            along_x = (x - left if right else 1 - (x - left)) * inside
            along_y = (y - top if down else 1 - (y - top)) * inside
            offsets[p, corner] = ((image * height + row * inside) * width + column * inside) * channels
            taps[p, 0, corner] = along_x * along_y
            taps[p, 1, corner] = along_y if right else -along_y
            taps[p, 2, corner] = along_x if down else -along_x


@inlined
def _sample(cells: ndarray, offsets: ndarray, taps: ndarray, first: int, last: int, values: ndarray) -> None:
    count = len(offsets)
    for p in range(count):
        o0, o1, o2, o3 = offsets[p, 0], offsets[p, 1], offsets[p, 2], offsets[p, 3]
        w0, w1, w2, w3 = taps[p, 0, 0], taps[p, 0, 1], taps[p, 0, 2], taps[p, 0, 3]
        for c in range(first, last, LANES):
            value = w0 * load(cells, o0 + c) + w1 * load(cells, o1 + c)
            value = value + w2 * load(cells, o2 + c) + w3 * load(cells, o3 + c)
            store(values, (c - first) * count + p * LANES, value)


@inlined
def _mix(matrix: ndarray, source: ndarray, target: ndarray, block: int) -> None:
    """``target += matrix @ source`` on one block, two rows at a time to keep both FMA units busy."""
    count = len(matrix)
    for p in range(0, count, 2):
        other = min(p + 1, count - 1)
        a, b = load(target, block + p * LANES), load(target, block + other * LANES)
        for q in range(np.uintp(count)):
            value = load(source, block + np.intp(q) * LANES)
            a += matrix[np.uintp(p), q] * value
            b += matrix[np.uintp(other), q] * value
        store(target, block + p * LANES, a)
        store(target, block + other * LANES, b)


@inlined
def _open_gates(
    gate: int, weight: ndarray, bias: ndarray, values: ndarray, gates: ndarray, block: int, c: int, count: int
) -> None:
    """Fill one block of ``gates``. For the channel gate it holds the sampled logits on entry."""
    if gate == _SPATIAL:
        for p in range(count):
            store(gates, block + p * LANES, full(gates, bias[p]))
        _mix(weight, values, gates, block)
    elif gate == _CHANNEL:
        for p in range(count):
            accumulate(gates, block + p * LANES, load(bias, c))
    if gate != _NONE:
        for at in range(block, block + count * LANES, LANES):
            store(gates, at, sigmoid(load(gates, at)))


@inlined
def _pool(maximum: bool, values: ndarray, gates: ndarray, block: int, count: int) -> object:
    result = load(values, block) * load(gates, block)
    rest = range(block + LANES, block + count * LANES, LANES)
    if not maximum:
        for at in rest:
            result += load(values, at) * load(gates, at)
        return result / count
    poison = full(values, 0)  # The comparison drops a NaN, which must reach the loss.
    for at in rest:
        value = load(values, at) * load(gates, at)
        result = if_greater(value, result, value, result)
        poison += value * 0
    return result + poison


@inlined
def _note_winner(
    best: object, values: ndarray, gates: ndarray, block: int, count: int, winners: ndarray, here: int
) -> None:
    """The first regionlet that holds the maximum, and its gate."""
    index = opening = full(values, 0)
    for p in range(count - 1, -1, -1):
        own = load(gates, block + p * LANES)
        value = load(values, block + p * LANES) * own
        index, opening = if_equal(value, best, p, index), if_equal(value, best, own, opening)
    store(winners, 2 * here, index)
    store(winners, 2 * here + LANES, opening)


@inlined
def _buffers(count: int, channels: int, like: ndarray) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    gates = scratch(count * channels, like)
    gates[:] = 1
    return np.empty((count, 4), np.intp), np.empty((count, 3, 4), like.dtype), scratch(count * channels, like), gates


@kernel
def _forward(
    task: int, tasks: int, cells: ndarray, logits: ndarray, rois: ndarray, images: ndarray, points: ndarray,
    gate: int, weight: ndarray, bias: ndarray, maximum: bool, winners: ndarray, out: ndarray,
) -> None:  # fmt: skip
    _, regions, count, _ = points.shape
    channels = cells.shape[3]
    offsets, taps, values, gates = _buffers(count, channels, cells)
    for r in rois[task::tasks]:
        for k in range(regions):
            _find_taps(points[r, k], images[r], cells, offsets, taps)
            _sample(cells, offsets, taps, 0, channels, values)
            if gate == _CHANNEL:
                _sample(logits, offsets, taps, 0, channels, gates)
            for c in range(0, channels, LANES):
                _open_gates(gate, weight, bias, values, gates, c * count, c, count)
                here, result = (r * regions + k) * channels + c, _pool(maximum, values, gates, c * count, count)
                store(out, here, result)
                if winners.size:
                    _note_winner(result, values, gates, c * count, count, winners, here)


@inlined
def _scatter(
    cells: ndarray, offsets: ndarray, taps: ndarray, first: int, last: int, grad_values: ndarray,
    grad_cells: ndarray, grad_points: ndarray,
) -> None:  # fmt: skip
    """The backward pass of `_sample`."""
    count = len(offsets)
    for p in range(count):
        o0, o1, o2, o3 = offsets[p, 0], offsets[p, 1], offsets[p, 2], offsets[p, 3]
        w0, w1, w2, w3 = taps[p, 0, 0], taps[p, 0, 1], taps[p, 0, 2], taps[p, 0, 3]
        d0 = d1 = d2 = d3 = dot(full(cells, 0), full(cells, 0))
        for c in range(first, last, LANES):
            grad = load(grad_values, (c - first) * count + p * LANES)
            d0 += dot(grad, load(cells, o0 + c))
            d1 += dot(grad, load(cells, o1 + c))
            d2 += dot(grad, load(cells, o2 + c))
            d3 += dot(grad, load(cells, o3 + c))
            accumulate(grad_cells, o0 + c, w0 * grad)
            accumulate(grad_cells, o1 + c, w1 * grad)
            accumulate(grad_cells, o2 + c, w2 * grad)
            accumulate(grad_cells, o3 + c, w3 * grad)
        for axis in range(2):
            slope = taps[p, 1 + axis, 0] * d0 + taps[p, 1 + axis, 1] * d1
            grad_points[p, axis] += total(slope + taps[p, 1 + axis, 2] * d2 + taps[p, 1 + axis, 3] * d3)


@inlined
def _correlate(a: ndarray, b: ndarray, count: int, sums: ndarray) -> None:
    """``sums[p, q] += a[p] · b[q]`` over all blocks, two by two to halve the loads."""
    for p in range(0, count, 2):
        p2 = min(p + 1, count - 1)
        for q in range(0, count, 2):
            q2 = min(q + 1, count - 1)
            s00 = s01 = s10 = s11 = dot(full(a, 0), full(a, 0))
            for block in range(0, len(a), count * LANES):
                a0, a1 = load(a, block + p * LANES), load(a, block + p2 * LANES)
                b0, b1 = load(b, block + q * LANES), load(b, block + q2 * LANES)
                s00, s01, s10, s11 = s00 + dot(a0, b0), s01 + dot(a0, b1), s10 + dot(a1, b0), s11 + dot(a1, b1)
            # With an odd count the last pair is one row twice. Its second sums land in the padding.
            at, pitch = (p * sums.shape[1] + q) * FOLDED, sums.shape[1] * FOLDED
            accumulate(sums, at, s00)
            accumulate(sums, at + FOLDED, s01)
            accumulate(sums, at + pitch, s10)
            accumulate(sums, at + pitch + FOLDED, s11)


@kernel
def _backward(
    task: int, tasks: int, cells: ndarray, logits: ndarray, rois: ndarray, images: ndarray, points: ndarray,
    gate: int, weight: ndarray, bias: ndarray, maximum: bool, winners: ndarray, grad_out: ndarray,
    grad_cells: ndarray, grad_logits: ndarray, grad_points: ndarray, grad_weight: ndarray, grad_bias: ndarray,
) -> None:  # fmt: skip
    _, regions, count, _ = points.shape
    channels = cells.shape[3]
    first, last = channel_share(task, tasks, channels)
    offsets, taps, values, gates = _buffers(count, last - first, cells)
    grad_values, grad_gates = scratch(len(values), cells), scratch(len(values), cells)
    transposed, own_weight, own_bias = weight.T.copy(), grad_weight[task], grad_bias[task]
    for r in rois:
        for k in range(regions):
            _find_taps(points[r, k], images[r], cells, offsets, taps)
            _sample(cells, offsets, taps, first, last, values)
            if gate == _CHANNEL and not maximum:
                _sample(logits, offsets, taps, first, last, gates)
            for c in range(first, last, LANES):
                block, here = (c - first) * count, (r * regions + k) * channels + c
                if not maximum:
                    _open_gates(gate, weight, bias, values, gates, block, c, count)
                for p in range(count):
                    at, grad = block + p * LANES, load(grad_out, here)
                    if maximum:
                        grad, opening = if_equal(load(winners, 2 * here), p, grad, 0), load(winners, 2 * here + LANES)
                    else:
                        grad, opening = grad / count, load(gates, at)
                    grad_value = grad * opening
                    grad_gate = grad_value * load(values, at) * (1 - opening)
                    store(grad_values, at, grad_value)
                    store(grad_gates, at, grad_gate)
                    if gate == _CHANNEL:
                        accumulate(own_bias, c, grad_gate)
                    elif gate == _SPATIAL:
                        accumulate(own_bias, p * LANES, grad_gate)
                if gate == _SPATIAL:
                    _mix(transposed, grad_gates, grad_values, block)
            _scatter(cells, offsets, taps, first, last, grad_values, grad_cells, grad_points[task, r, k])
            if gate == _SPATIAL:
                _correlate(grad_gates, values, count, own_weight)
            elif gate == _CHANNEL:
                _scatter(logits, offsets, taps, first, last, grad_gates, grad_logits, grad_points[task, r, k])


def _launch(
    function: object, tasks: int, maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, outputs: list[tuple[Tensor, ...]],
) -> None:  # fmt: skip
    """Run a kernel on each level. ``outputs`` holds, for each level, the kernel's last arguments."""
    depth = len(outputs)
    shared = images.contiguous(), points.contiguous(), _GATES[gate], weight.contiguous(), launch.pad_lanes(bias)
    for level, rois in launch.rois_by_level(maps[:depth], levels, images):
        cells = launch.to_cells(maps[level], points)
        logits = launch.to_cells(maps[depth + level], points) if gate == 'channel' else cells
        launch.run(function, tasks, cells, logits, rois, *shared, maximum, *outputs[level])  # type: ignore[arg-type]


def winner_count(regions: int, channels: int) -> int:
    return 2 * regions * launch.padded(channels)


def forward(
    maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, learning: bool, depth: int,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    channels = maps[0].shape[1]
    out = points.new_empty(*points.shape[:2], launch.padded(channels))
    winners = points.new_empty(winner_count(points.shape[:2].numel(), channels) if maximum and learning else 0)
    outputs: list[tuple[Tensor, ...]] = [(winners, out)] * depth
    _launch(
        _forward, launch.task_count(len(points)), maps, levels, images, points, gate, weight, bias, maximum, outputs
    )
    return launch.crop_lanes(out, maps[0]), winners


def backward(
    grad: Tensor, winners: Tensor, maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, depth: int,
) -> list[Tensor]:  # fmt: skip
    grad = launch.pad_lanes(grad.to(points.dtype))
    if maximum and winners.numel() != 2 * grad.numel():
        raise RuntimeError('the forward pass kept no winners: it ran with learning=False')
    tasks = launch.task_count(grad.shape[-1] // LANES)
    grad_maps = [launch.zero_cells(feature_map, points) for feature_map in maps]
    grad_points = points.new_zeros(tasks, *points.shape)
    grad_weight = points.new_zeros(tasks, len(weight) + 1, len(weight) + 1, FOLDED)
    grad_bias = points.new_zeros(tasks, *((len(bias), LANES) if gate == 'spatial' else (grad.shape[-1], 1)))
    outputs: list[tuple[Tensor, ...]] = [
        (winners, grad, grad_maps[level], grad_maps[level - depth], grad_points, grad_weight, grad_bias)
        for level in range(depth)
    ]
    _launch(_backward, tasks, maps, levels, images, points, gate, weight, bias, maximum, outputs)
    sums = [grad_points.sum(0), grad_weight[:, :-1, :-1].sum((0, -1)), grad_bias[:, : len(bias)].sum((0, -1))]
    return sums + [*map(launch.crop_lanes, grad_maps, maps)]
