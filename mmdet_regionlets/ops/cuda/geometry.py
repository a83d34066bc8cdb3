"""Geometry in one launch. As PyTorch's operations it takes dozens, and the GPU waits for each.

Meaning is in ``ops/sources.py``, ``ops/roi_align.py`` and ``ops/gaussian_pool.py``, whose forms are the references.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..backends import numbers
from ..sources import Sources
from . import launch
from .launch import divide

_ROIS = tl.constexpr(64)


@triton.jit(do_not_specialize=['count'])
def _locate(
    rois: tl.tensor, settings: tl.tensor, count: tl.tensor, levels: tl.tensor, images: tl.tensor, boxes: tl.tensor,
    DEPTH: tl.constexpr,
) -> None:  # fmt: skip
    far, finest, growth = tl.load(settings), tl.load(settings + 1), tl.load(settings + 2)
    roi, axis = tl.program_id(0).to(tl.int64) * _ROIS + tl.arange(0, _ROIS)[:, None], tl.arange(0, 2)[None, :]
    start = tl.load(rois + 5 * roi + 1 + axis, roi < count, 0).to(far.dtype)
    end = tl.load(rois + 5 * roi + 3 + axis, roi < count, 0).to(far.dtype)
    finite = tl.sum(start * 0 + end * 0, 1, keep_dims=True) == 0
    start, end = tl.where(finite, _within(start, -far, far), -far), tl.where(finite, _within(end, -far, far), -far)
    size = end - start
    width, height = tl.split(size)
    area = tl.abs(width * height)[:, None]
    scale = divide(tl.sqrt_rn(area) if area.dtype == tl.float32 else tl.sqrt(area), finest) + 1e-6
    level = tl.zeros(roi.shape, tl.int32)
    for octave in tl.static_range(1, DEPTH):
        level += (scale >= 2**octave).to(tl.int32)
    stride = tl.load(settings + 3 + level)
    tl.store(levels + roi, level, roi < count)
    tl.store(images + roi, tl.load(rois + 5 * roi, roi < count, 0), roi < count)
    tl.store(boxes + 4 * roi + axis, divide(_within(start - size * growth, -far, far), stride) - 0.5, roi < count)
    tl.store(boxes + 4 * roi + 2 + axis, divide(_within(end + size * growth, -far, far), stride) - 0.5, roi < count)


@triton.jit
def _within(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, low), high)


@triton.jit
def _bin(box: tl.tensor, index: tl.tensor, BINS: tl.constexpr) -> tl.tuple:
    """The centre and the extent of a bin. ``box`` points at x1 or at y1."""
    start = tl.load(box)
    extent = divide(tl.load(box + 2) - start, BINS)
    return start + extent * (index + 0.5), extent


@triton.jit
def aligned_samples(
    box: tl.tensor, index: tl.tensor, size: tl.tensor, BINS: tl.constexpr, SAMPLES: tl.constexpr
) -> tl.tuple:
    """RoIAlign's samples of a bin along an axis, for `aligned_weights`. It starts with the range of their cells."""
    centre, extent = _bin(box, index, BINS)
    count = tl.full((), SAMPLES, extent.dtype) if SAMPLES > 0 else tl.maximum(tl.ceil(extent), 0)
    share = divide(tl.full((), 1, extent.dtype), tl.maximum(count, 1))
    step = tl.maximum(tl.abs(extent * share), 1e-30)
    reach = step * (count - 1) * 0.5
    lowest = centre - reach
    begin = _within(tl.ceil(divide(-1 - lowest, step)), 0, count)
    stop = tl.maximum(count - tl.maximum(tl.ceil(divide(centre + reach - size, step)), 0), begin)
    # The second bounds hold even for a box that is not finite.
    first = _within(_within(lowest + begin * step, 0, size).to(tl.int32), 0, size - 1)
    after = _within(_within(lowest + (stop - 1) * step, 0, size).to(tl.int32) + 2, first + 1, size)
    return first, tl.where(stop > begin, after, first), lowest, step, begin, stop, share


@triton.jit
def _onward(samples: tl.tuple, cell: tl.tensor) -> tl.tensor:
    """The weight that the samples give to ``cell`` and all later ones."""
    first, after, lowest, step, begin, stop, share = samples
    low = _within(tl.ceil((cell - 1 - lowest) / step), begin, stop)
    high = _within(tl.ceil((cell - lowest) / step), begin, stop)
    series = stop - high + (high - low) * (lowest - (cell - 1) + step * (low + high - 1) * 0.5)
    return tl.where(cell >= after, 0, tl.where(cell <= first, stop - begin, series)) * share


@triton.jit
def aligned_weights(samples: tl.tuple, cell: tl.tensor) -> tl.tensor:
    return _onward(samples, cell) - _onward(samples, cell + 1)


@triton.jit
def _window(
    box: tl.tensor, roi: tl.tensor, index: tl.tensor, size: tl.tensor, length: tl.tensor, out: tl.tuple,
    bell: tl.tensor, AXIS: tl.constexpr, BINS: tl.constexpr, KIND: tl.constexpr, SETTING: tl.constexpr,
    LENGTH: tl.constexpr,
) -> None:  # fmt: skip
    place = tl.arange(0, LENGTH)
    if KIND == 'align':
        samples = aligned_samples(box, index, size, BINS, SETTING)
        first = samples[0]
        weights = aligned_weights(samples, first + place)
    else:
        centre, extent = _bin(box, index, BINS)
        spread = tl.maximum(tl.abs(extent), tl.load(bell + 2)) * tl.load(bell + AXIS)
        reach, nearest = spread * tl.load(bell + 3) + 0.5, _within(centre, 0, size - 1)
        first = tl.maximum(tl.ceil(nearest - reach), 0).to(tl.int32)
        distance = divide(first + place - centre, spread)
        exponent = tl.where(first + place <= tl.minimum(nearest + reach, size - 1), -distance * distance, -float('inf'))
        weights = tl.exp(exponent - tl.max(exponent) if SETTING else exponent)
        weights = weights / tl.sum(weights) if SETTING else weights
    tl.store(out[0] + roi * BINS + index, first)
    tl.store(out[1] + (roi * BINS + index) * length + place, weights, place < length)


@triton.jit(do_not_specialize=[*launch.FRAME, 'y_length', 'x_length'])
def _windows(
    levels: tl.tensor, images: tl.tensor, level: tl.tensor, depth: tl.tensor, batch: tl.tensor, height: tl.tensor,
    width: tl.tensor, boxes: tl.tensor, y_length: tl.tensor, x_length: tl.tensor, y: tl.tuple, x: tl.tuple,
    bell: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr, KIND: tl.constexpr, SETTING: tl.constexpr,
    LENGTH: tl.constexpr,
) -> None:  # fmt: skip
    roi, index = tl.program_id(0).to(tl.int64), tl.program_id(1)
    if launch.image_of(levels, images, roi, level, depth, batch) < 0:
        return
    if index < ROWS:
        _window(boxes + 4 * roi + 1, roi, index, height, y_length, y, bell, 0, ROWS, KIND, SETTING, LENGTH)
    else:
        _window(boxes + 4 * roi, roi, index - ROWS, width, x_length, x, bell, 1, COLUMNS, KIND, SETTING, LENGTH)


def locate(rois: Tensor, dtype: torch.dtype, *settings: float) -> tuple[Tensor, Tensor, Tensor]:
    """Levels, images and boxes. ``settings`` are the bound on coordinates, the finest scale, growth and strides."""
    count = rois.shape[0]
    levels, images = rois.new_empty(count, dtype=torch.int64), rois.new_empty(count, dtype=torch.int64)
    boxes = rois.new_empty(count, 4, dtype=dtype)
    arguments = rois.contiguous(), numbers(*settings, boxes), count, levels, images, boxes, len(settings) - 3
    launch.run(_locate, (launch.blocks(count, _ROIS.value),), *arguments, enable_fp_fusion=False)
    return levels, images, boxes


def windows(
    sources: Sources, boxes: Tensor, size: tuple[int, int], kind: str, setting: int, *bell: float
) -> list[tuple[Tensor, Tensor]]:
    """Starts and weights along y and x.

    ``kind`` is ``'align'``, with the sampling ratio, or ``'bell'``, with whether to normalise, the roots of ``γy`` and
    ``γx``, the least ``δ`` and the reach in spreads.
    """
    count, lengths = boxes.shape[0], (sources.largest(0), sources.largest(1))
    axes = [
        (sources.levels.new_empty(count, bins), boxes.new_empty(count, 1, bins, length))
        for bins, length in zip(size, lengths, strict=True)
    ]
    arguments = boxes.contiguous(), *lengths, *axes, numbers(*bell, boxes) if bell else None, *size, kind, setting
    for frame in launch.frames(sources.levels, sources.images, launch.shapes_of(sources.maps)):
        launch.run(
            _windows,
            (count, sum(size)),
            *frame,
            *arguments,
            launch.whole(max(lengths)),
            num_warps=1,
            enable_fp_fusion=False,
        )
    return axes
