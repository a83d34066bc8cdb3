"""Deformable convolution and RoI pooling (Dai et al., 2017), as sample points for `regionlet_pool`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import table
from .regionlet_pool import regionlet_pool
from .regions import bin_points
from .sources import Sources

Pair = tuple[int, int]


@table
def _taps(size: Pair, padding: Pair, dilation: Pair) -> list:
    """x and y of each tap, from the cell that the output's stride leads to."""
    return [
        (j * dilation[1] - padding[1], i * dilation[0] - padding[0]) for i in range(size[0]) for j in range(size[1])
    ]


def deformable_conv(x: Tensor, offsets: Tensor, weight: Tensor, stride: Pair, padding: Pair, dilation: Pair) -> Tensor:
    """A convolution without bias whose taps are moved by ``offsets``: ``(N, 2 * taps, H_out, W_out)``, y then x."""
    images, _, height, width = offsets.shape
    cells = torch.arange(images * height * width, device=x.device)
    sources = Sources([x], torch.zeros_like(cells), cells // (height * width))
    rows, columns = (
        torch.arange(0, size * step, step, device=x.device) for size, step in zip((height, width), stride, strict=True)
    )
    grid = torch.stack(torch.meshgrid(columns, rows, indexing='xy'), 2)[:, :, None]
    moves = offsets.to(sources.dtype).movedim(1, -1).unflatten(3, (-1, 2)).flip(4)
    points = grid + _taps(tuple(weight.shape[2:]), tuple(padding), tuple(dilation), moves) + moves
    taps = regionlet_pool(sources, points.flatten(0, 2)[:, :, None], pool='avg')
    out = F.linear(taps.flatten(1), weight.movedim(1, -1).flatten(1))
    return out.unflatten(0, (images, height, width)).movedim(-1, 1)


def deformable_roi_pool(sources: Sources, boxes: Tensor, offsets: Tensor, sampling_ratio: int) -> Tensor:
    """``(R, C, rows, columns)``: the mean of each bin, moved by its offset. Reads zero outside the map.

    Args:
        boxes: ``(R, 4)``, finite, in cell coordinates.
        offsets: ``(R, rows, columns, 2)``, x and y, in widths and heights of the box.
    """
    size = offsets.shape[1], offsets.shape[2]
    points = bin_points(boxes, size, sampling_ratio, offsets.flatten(1, 2)[:, :, None])
    return regionlet_pool(sources, points, pool='avg').transpose(1, 2).unflatten(2, size)
