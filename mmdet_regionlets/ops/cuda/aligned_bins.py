"""RoIAlign, plain or position-sensitive. Shapes and meaning are in ``ops/roi_align.py``.

A program holds one bin, for a block of channels. It works out its own weights, and reads each of its cells once.
"""

import triton
import triton.language as tl
from torch import Tensor

from . import launch
from .geometry import aligned_samples, aligned_weights

_SPAN = tl.constexpr(4)  # Cells of a row that are read at once.


@triton.jit(do_not_specialize=launch.FRAME)
def _bins(
    levels: tl.tensor, images: tl.tensor, level: tl.tensor, depth: tl.tensor, batch: tl.tensor, height: tl.tensor,
    width: tl.tensor, boxes: tl.tensor, out: tl.tensor, cells: tl.tensor, grad_cells: tl.tuple, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, CHANNELS: tl.constexpr, SAMPLES: tl.constexpr, OWN: tl.constexpr, MODE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    """Both passes walk the same cells. In the backward one ``out`` is its gradient, and is read."""
    roi, k = (tl.program_id(0) // (ROWS * COLUMNS)).to(tl.int64), tl.program_id(0) % (ROWS * COLUMNS)
    image = launch.image_of(levels, images, roi, level, depth, batch)
    if image < 0:
        return
    y = aligned_samples(boxes + 4 * roi + 1, k // COLUMNS, height, ROWS, SAMPLES)
    x = aligned_samples(boxes + 4 * roi, k % COLUMNS, width, COLUMNS, SAMPLES)
    c = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
    out += tl.program_id(0).to(tl.int64) * CHANNELS + c
    total = tl.zeros((_SPAN, BLOCK), boxes.dtype.element_ty)
    if cells is None:
        total += tl.load(out, c < CHANNELS, 0).to(total.dtype)
    for left in range(x[0], x[1], _SPAN):
        column = left + tl.arange(0, _SPAN)[:, None]
        along_x, used = aligned_weights(x, column), (column < x[1]) & (c < CHANNELS)
        for row in range(y[0], y[1]):
            weights, cell = aligned_weights(y, row) * along_x, (image * height + row) * width + column
            offsets = (cell * (ROWS * COLUMNS) + k if OWN else cell) * CHANNELS + c
            if cells is None:
                launch.add(grad_cells, offsets, weights * total, used, MODE, OWN)
            else:
                total += weights * tl.load(cells + offsets, used, 0).to(total.dtype)
    if cells is not None:
        tl.store(out, tl.sum(total, 0, keep_dims=True), c < CHANNELS)


def _launch(
    levels: Tensor, images: Tensor, shapes: list, boxes: Tensor, out: Tensor, ends: list[tuple], *settings: int
) -> None:
    (rois, rows, columns, channels), boxes = out.shape, boxes.contiguous()
    block = min(launch.whole(channels), 256)
    grid = rois * rows * columns, launch.blocks(channels, block)
    for frame, end in zip(launch.frames(levels, images, shapes), ends, strict=True):
        launch.run(_bins, grid, *frame, boxes, out, *end, rows, columns, channels, *settings, block, num_warps=1)


def forward(
    maps: list[Tensor], levels: Tensor, images: Tensor, boxes: Tensor, rows: int, columns: int, samples: int, own: bool
) -> Tensor:
    out = maps[0].new_empty(boxes.shape[0], rows, columns, maps[0].shape[1] // (rows * columns if own else 1))
    ends = [(launch.to_cells(level), None) for level in maps]
    _launch(levels, images, launch.shapes_of(maps), boxes, out, ends, samples, own, 0)
    return out


def backward(
    grad: Tensor, levels: Tensor, images: Tensor, boxes: Tensor, shapes: list, samples: int, own: bool
) -> list[Tensor]:
    grad = grad.contiguous()

    def run(targets: list[tuple[Tensor, Tensor]], mode: int) -> None:
        _launch(levels, images, shapes, boxes, grad, [(None, target) for target in targets], samples, own, mode)

    return [total.type_as(grad) for total in launch.summed(run, shapes, boxes, grad.shape[:3].numel())]
