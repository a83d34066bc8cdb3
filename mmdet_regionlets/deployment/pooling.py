"""The RoI operators, in forms that ONNX Runtime runs quickly.

Its own ``RoiAlign`` and ``GridSample`` read one number at a time. These forms read whole vectors of channels from one
canvas of all maps, and mix them by matrix products. What to read is worked out here. The reading is a loop in
`translations`, whose steps are small enough to stay in the cache.

Shapes: ``R`` RoIs, ``K`` regions in each, ``P`` regionlets in a region, ``C`` channels, ``T`` terms, ``B`` bins.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..ops.backends import constant
from ..ops.separable_pool import Windows
from ..ops.sources import Sources

_OPS: Any = torch.ops.mmdet_regionlets
_BORDER = 1  # Zeros above and to the left of each map.
_MARGIN = 2  # Zeros below it and to its right: a point on the first of them also reads the second.

# The two loops. They exist only in a trace, so they have shapes and a translation, but no kernel.
torch.library.define(
    'mmdet_regionlets::pool_regions',
    '(Tensor cells, Tensor corners, Tensor taps, str? gate, Tensor weight, Tensor bias, bool maximum) -> Tensor',
)
torch.library.define('mmdet_regionlets::pool_crops', '(Tensor canvas, Tensor crops, Tensor y, Tensor x) -> Tensor')


@torch.library.register_fake('mmdet_regionlets::pool_regions')
def _(cells: Tensor, corners: Tensor, taps: Tensor, gate: str | None, *_: Any) -> Tensor:
    return cells.new_empty(corners.shape[0], cells.shape[1] // (2 if gate == 'channel' else 1))


@torch.library.register_fake('mmdet_regionlets::pool_crops')
def _(canvas: Tensor, crops: Tensor, y: Tensor, x: Tensor) -> Tensor:
    return canvas.new_empty(crops.shape[0], y.shape[1], x.shape[1], canvas.shape[2])


class _Canvas(NamedTuple):
    cells: Tensor
    """``(rows, columns, C)``: all maps, one below another, with zeros around each."""
    tops: Tensor
    """``(R,)``: the row at which each RoI's map starts."""


def _canvas(sources: Sources) -> _Canvas:
    width = sources.largest(1)
    framed = [
        F.pad(level.movedim(1, -1), (0, 0, _BORDER, width - level.shape[3] + _MARGIN, _BORDER, _MARGIN))
        for level in sources.maps
    ]
    heights = constant([level.shape[1] for level in framed], sources.levels)
    firsts = (heights.cumsum(0) - heights) * sources.maps[0].shape[0]
    tops = firsts[sources.levels] + sources.images * heights[sources.levels] + _BORDER
    return _Canvas(torch.cat([level.flatten(0, 1) for level in framed]), tops)


def _regionlet_pool(
    maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, learning: bool,
) -> tuple[Tensor, None]:  # fmt: skip
    """`ops.regionlet_pool`, from the four cells around each point and their weights."""
    if gate == 'channel':  # The second half are maps of logits, which are sampled with the values.
        maps = [torch.cat(pair, 1) for pair in zip(maps[: len(maps) // 2], maps[len(maps) // 2 :], strict=True)]
    sources, (rois, regions, regionlets) = Sources(maps, levels, images), points.shape[:3]
    canvas = _canvas(sources)

    # Short axes come first, since ONNX Runtime broadcasts slowly over a short last one.
    points = points.permute(3, 0, 1, 2).flatten(2)
    points = torch.where(points.isnan(), -1, points).clamp(min=-1).minimum(sources.sizes().T.flip(0)[..., None].float())
    first = points.floor()
    (column, row), (right, below) = first.int(), points - first
    left, above = 1 - right, 1 - below
    taps = torch.stack([left * above, right * above, left * below, right * below])
    pitch = constant(canvas.cells.shape[1], row)
    corner = (row + canvas.tops.int()[:, None]) * pitch + (column + _BORDER)
    corners = torch.stack([corner, corner + 1, corner + pitch, corner + (pitch + 1)])

    corners, taps = (each.flatten(1).T.reshape(-1, regionlets, 4) for each in (corners, taps))
    pooled = _OPS.pool_regions(canvas.cells.flatten(0, 1), corners, taps, gate, weight, bias, maximum)
    return pooled.unflatten(0, (rois, regions)), None


def _cropped(windows: Windows, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Along one axis of maps of ``size`` ``(R,)``: the first cell that each RoI weighs, how many it weighs, and their
    weights ``(R, B, T, the most cells)``. A RoI that weighs none gets one."""
    weighed = windows.weights.abs().flatten(1, 2).amax(1).sign()
    length = (weighed * torch.arange(1, weighed.shape[1] + 1, dtype=weighed.dtype)).amax(1).long()
    first = windows.starts.amin(1).clamp(min=0).minimum(size - 1)
    count = ((windows.starts.amax(1) + length).minimum(size) - first).clamp(min=1)
    most: Any = count.max().item()
    torch._check(most > 0)
    return first, count, Windows(windows.starts - first[:, None], windows.weights).dense(most).transpose(1, 2)


def _separable_pool(maps: list[Tensor], levels: Tensor, images: Tensor, *windows: Tensor) -> Tensor:
    """`ops.separable_pool`, from the crop of the canvas that each RoI weighs."""
    sources = Sources(maps, levels, images)
    canvas, (heights, widths) = _canvas(sources), sources.sizes().T
    top, rows, y = _cropped(Windows(*windows[:2]), heights)
    left, columns, x = _cropped(Windows(*windows[2:]), widths)
    crops = torch.stack([canvas.tops + top, left + _BORDER, rows, columns], 1)
    return _OPS.pool_crops(canvas.cells, crops, y, x)


_FORMS: dict[Any, Callable[..., Any]] = {
    _OPS.regionlet_pool.default: _regionlet_pool,
    _OPS.separable_pool.default: _separable_pool,
}


class OnnxPooling(TorchFunctionMode):
    """Within it, a tracer sees these forms in place of the kernels."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        return _FORMS.get(function, function)(*args, **(kwargs or {}))
