"""Deformable convolution and RoI pooling (Dai et al., 2017), as sample points for `regionlet_pool`."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .regionlet_pool import regionlet_pool
from .regions import grid_points, grid_transforms, region_points
from .sources import Sources

Pair = tuple[int, int]


def deformable_conv(x: Tensor, offsets: Tensor, weight: Tensor, stride: Pair, padding: Pair, dilation: Pair) -> Tensor:
    """A convolution without bias whose taps are moved by ``offsets``: ``(N, 2 * taps, H_out, W_out)``, y then x."""
    images, _, height, width = offsets.shape
    batch = torch.arange(images, device=x.device).repeat_interleave(height * width)
    sources = Sources([x], torch.zeros_like(batch), batch)
    rows, columns = (
        torch.arange(size, device=x.device)[:, None] * step - pad + torch.arange(taps, device=x.device) * gap
        for size, taps, step, pad, gap in zip((height, width), weight.shape[2:], stride, padding, dilation, strict=True)
    )
    grid = torch.stack(torch.broadcast_tensors(columns[None, :, None, :], rows[:, None, :, None]), -1)
    points = grid.flatten(2, 3) + offsets.to(sources.dtype).movedim(1, -1).unflatten(3, (-1, 2)).flip(4)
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
    theta = grid_transforms(*size, boxes)[:, :2] + F.pad(2 * offsets.flatten(1, 2)[..., None], (2, 0))
    points = region_points(boxes, theta, grid_points(sampling_ratio, sampling_ratio, boxes))
    return regionlet_pool(sources, points, pool='avg').transpose(1, 2).unflatten(2, size)
