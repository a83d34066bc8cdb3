"""Fused regionlet sampling, gate and pool. Shapes and meaning are in ``ops/regionlet_pool.py``.

A program holds one region as a tile of (regionlets, channels). The backward pass repeats the forward one, and keeps
nothing.
"""

import triton
import triton.language as tl
from torch import Tensor

from . import launch
from .launch import add, product


@triton.jit
def _locate(
    points: tl.tensor, region: tl.tensor, height: tl.tensor, width: tl.tensor, COUNT: tl.constexpr, ROWS: tl.constexpr
) -> tl.tuple:
    """For each regionlet, as columns: the cell above and to the left of it, and how far past that it lies."""
    p = tl.arange(0, ROWS)[:, None]
    x = tl.load(points + (region * COUNT + p) * 2, p < COUNT, -2)
    y = tl.load(points + (region * COUNT + p) * 2 + 1, p < COUNT, -2)
    near = (x >= -1) & (x < width) & (y >= -1) & (y < height)  # False for NaN.
    x, y = tl.where(near, x, -2), tl.where(near, y, -2)
    left, top = tl.floor(x), tl.floor(y)
    return left.to(tl.int32), top.to(tl.int32), x - left, y - top


@triton.jit
def _corner(
    spot: tl.tuple, frame: tl.tuple, c: tl.tensor, CHANNELS: tl.constexpr, RIGHT: tl.constexpr, DOWN: tl.constexpr
) -> tl.tuple:
    """One of the four cells: its offsets, whether it exists, and its weights along x and y."""
    left, top, past_x, past_y = spot
    image, height, width = frame
    column, row = left + RIGHT, top + DOWN
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height) & (c < CHANNELS)
    offsets = ((image * height + row) * width + column) * CHANNELS + c
    return offsets, inside, past_x if RIGHT else 1 - past_x, past_y if DOWN else 1 - past_y


@triton.jit
def _sample(cells: tl.tensor, spot: tl.tuple, frame: tl.tuple, c: tl.tensor, CHANNELS: tl.constexpr) -> tl.tuple:
    """The values, and their slopes in x and y. The compiler drops the slopes where they are not used."""
    values = tl.zeros((spot[2].shape[0], c.shape[1]), spot[2].dtype)
    slope_x, slope_y = values, values
    for corner in tl.static_range(4):
        offsets, inside, along_x, along_y = _corner(spot, frame, c, CHANNELS, corner % 2, corner // 2)
        cell = tl.load(cells + offsets, inside, 0).to(values.dtype)
        values += along_x * along_y * cell
        slope_x += (2 * (corner % 2) - 1) * along_y * cell
        slope_y += (2 * (corner // 2) - 1) * along_x * cell
    return values, slope_x, slope_y


@triton.jit
def _scatter(
    target: tl.tuple,
    spot: tl.tuple,
    frame: tl.tuple,
    c: tl.tensor,
    grad: tl.tensor,
    CHANNELS: tl.constexpr,
    MODE: tl.constexpr,
    SPARSE: tl.constexpr,
) -> None:
    for corner in tl.static_range(4):
        offsets, inside, along_x, along_y = _corner(spot, frame, c, CHANNELS, corner % 2, corner // 2)
        add(target, offsets, along_x * along_y * grad, inside, MODE, SPARSE)


@triton.jit
def _mixing(weight: tl.tensor, COUNT: tl.constexpr, ROWS: tl.constexpr) -> tl.tensor:
    p, q = tl.arange(0, ROWS)[:, None], tl.arange(0, ROWS)[None, :]
    return tl.load(weight + p * COUNT + q, (p < COUNT) & (q < COUNT), 0)


@triton.jit
def _gates(
    values: tl.tensor, logits: tl.tensor, weight: tl.tensor, bias: tl.tensor, spot: tl.tuple, frame: tl.tuple,
    c: tl.tensor, COUNT: tl.constexpr, CHANNELS: tl.constexpr, GATE: tl.constexpr, ROWS: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    p = tl.arange(0, ROWS)[:, None]
    if GATE == 'spatial':
        gates = tl.sigmoid(product(_mixing(weight, COUNT, ROWS), values) + tl.load(bias + p, p < COUNT, 0))
    elif GATE == 'channel':
        gates = tl.sigmoid(_sample(logits, spot, frame, c, CHANNELS)[0] + tl.load(bias + c, c < CHANNELS, 0))
    else:
        gates = tl.full(values.shape, 1, values.dtype)
    return gates


@triton.jit(do_not_specialize=launch.FRAME)
def _forward(
    levels: tl.tensor, images: tl.tensor, level: tl.tensor, depth: tl.tensor, batch: tl.tensor, height: tl.tensor,
    width: tl.tensor, cells: tl.tensor, logits: tl.tensor, points: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    out: tl.tensor, REGIONS: tl.constexpr,
    COUNT: tl.constexpr, CHANNELS: tl.constexpr, GATE: tl.constexpr, MAXIMUM: tl.constexpr, ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    region = tl.program_id(0).to(tl.int64)
    frame = launch.image_of(levels, images, region // REGIONS, level, depth, batch), height, width
    if frame[0] < 0:
        return
    spot = _locate(points, region, height, width, COUNT, ROWS)
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    values = _sample(cells, spot, frame, c, CHANNELS)[0]
    values *= _gates(values, logits, weight, bias, spot, frame, c, COUNT, CHANNELS, GATE, ROWS)
    if MAXIMUM:
        best = tl.max(tl.where(tl.arange(0, ROWS)[:, None] < COUNT, values, -float('inf')), 0, keep_dims=True)
        result = best + tl.sum(values * 0, 0, keep_dims=True)  # The maximum drops a NaN, which must reach the loss.
    else:
        result = tl.sum(values, 0, keep_dims=True) / COUNT
    tl.store(out + region * CHANNELS + c, result, c < CHANNELS)


@triton.jit(do_not_specialize=launch.FRAME)
def _backward(
    levels: tl.tensor, images: tl.tensor, level: tl.tensor, depth: tl.tensor, batch: tl.tensor, height: tl.tensor,
    width: tl.tensor, cells: tl.tensor, logits: tl.tensor, points: tl.tensor, weight: tl.tensor, bias: tl.tensor,
    grad_out: tl.tensor, grad_cells: tl.tuple,
    grad_logits: tl.tuple, grad_points: tl.tensor, grad_weight: tl.tensor, grad_bias: tl.tensor, REGIONS: tl.constexpr,
    COUNT: tl.constexpr, CHANNELS: tl.constexpr, GATE: tl.constexpr, MAXIMUM: tl.constexpr, ROWS: tl.constexpr,
    BLOCK: tl.constexpr, MODE: tl.constexpr,
) -> None:  # fmt: skip
    """``grad_weight`` and ``grad_bias`` get one part for each region."""
    region = tl.program_id(0).to(tl.int64)
    frame = launch.image_of(levels, images, region // REGIONS, level, depth, batch), height, width
    if frame[0] < 0:
        return
    spot = _locate(points, region, height, width, COUNT, ROWS)
    p, q = tl.arange(0, ROWS)[:, None], tl.arange(0, ROWS)[None, :]
    sum_x = tl.zeros((ROWS, 1), spot[2].dtype)
    sum_y, sum_bias, sum_weight = sum_x, sum_x, tl.zeros((ROWS, ROWS), sum_x.dtype)
    for first in range(0, CHANNELS, BLOCK):
        c = first + tl.arange(0, BLOCK)[None, :]
        values, slope_x, slope_y = _sample(cells, spot, frame, c, CHANNELS)
        gates = _gates(values, logits, weight, bias, spot, frame, c, COUNT, CHANNELS, GATE, ROWS)
        grad = tl.load(grad_out + region * CHANNELS + c, c < CHANNELS, 0).to(values.dtype)
        if MAXIMUM:
            winner = tl.argmax(tl.where(p < COUNT, values * gates, -float('inf')), 0, keep_dims=True)
            grad_values = tl.where(p == winner, grad * gates, 0)
        else:
            grad_values = tl.where(p < COUNT, grad * gates / COUNT, 0)
        grad_gates = grad_values * values * (1 - gates)
        if GATE == 'spatial':
            grad_values += product(tl.trans(_mixing(weight, COUNT, ROWS)), grad_gates)
            sum_weight += product(grad_gates, tl.trans(values))
            sum_bias += tl.sum(grad_gates, 1, keep_dims=True)
        elif GATE == 'channel':
            _, logit_x, logit_y = _sample(logits, spot, frame, c, CHANNELS)
            sum_x += tl.sum(grad_gates * logit_x, 1, keep_dims=True)
            sum_y += tl.sum(grad_gates * logit_y, 1, keep_dims=True)
            _scatter(grad_logits, spot, frame, c, grad_gates, CHANNELS, MODE, MAXIMUM)
            tl.store(grad_bias + region * CHANNELS + c, tl.sum(grad_gates, 0, keep_dims=True), c < CHANNELS)
        sum_x += tl.sum(grad_values * slope_x, 1, keep_dims=True)
        sum_y += tl.sum(grad_values * slope_y, 1, keep_dims=True)
        _scatter(grad_cells, spot, frame, c, grad_values, CHANNELS, MODE, MAXIMUM and GATE != 'spatial')
    here = region * COUNT + p
    tl.store(grad_points + 2 * here, sum_x, p < COUNT)
    tl.store(grad_points + 2 * here + 1, sum_y, p < COUNT)
    if GATE == 'spatial':
        tl.store(grad_weight + here * COUNT + q, sum_weight, (p < COUNT) & (q < COUNT))
        tl.store(grad_bias + here, sum_bias, p < COUNT)


def _launch(
    kernel: triton.JITFunction, maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, outputs: list[tuple], **mode: int,
) -> None:  # fmt: skip
    """Run a kernel on each level. ``outputs`` holds, for each level, the kernel's last arguments."""
    (rois, regions, count, _), channels, depth = points.shape, maps[0].shape[1], len(outputs)
    rows = launch.whole(max(count, launch.DOT) if gate == 'spatial' else count)
    block = max(launch.DOT, min(launch.whole(channels), 512 // rows))
    warps = min(
        4, launch.blocks(rows * (rows if gate == 'spatial' else block), 512)
    )  # More warps only wait on each other.
    grid = rois * regions, 1 if kernel is _backward else launch.blocks(channels, block)
    shared, cells = [each.contiguous() for each in (points, weight, bias)], [*map(launch.to_cells, maps)]
    for level, frame in enumerate(launch.frames(levels, images, launch.shapes_of(maps[:depth]))):
        launch.run(
            kernel, grid, *frame, cells[level], cells[level - depth], *shared, *outputs[level], regions, count,
            channels, gate or 'none', maximum, rows, block, num_warps=warps, num_stages=1, **mode,
        )  # fmt: skip


def forward(
    maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, learning: bool, depth: int,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    out = maps[0].new_empty(*points.shape[:2], maps[0].shape[1])
    _launch(_forward, maps, levels, images, points, gate, weight, bias, maximum, [(out,)] * depth)
    return out, points.new_empty(0)


def backward(
    grad: Tensor, winners: Tensor, maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, depth: int,
) -> list[Tensor]:  # fmt: skip
    grad, grad_points = grad.contiguous(), points.new_empty(points.shape)
    parts = [points.new_empty(*points.shape[:2], *like.shape) for like in (weight, bias)]

    def run(targets: list[tuple[Tensor, Tensor]], mode: int) -> None:
        outputs = [(grad, targets[level], targets[level - depth], grad_points, *parts) for level in range(depth)]
        _launch(_backward, maps, levels, images, points, gate, weight, bias, maximum, outputs, MODE=mode)

    sums = launch.summed(run, launch.shapes_of(maps), points, points.numel())
    return [grad_points, *(part.sum((0, 1)) for part in parts), *map(Tensor.type_as, sums, maps)]


def winner_count(regions: int, channels: int) -> int:
    return 0
