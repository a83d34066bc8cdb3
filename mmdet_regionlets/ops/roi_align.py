"""RoIAlign with average pooling, as 1-D weights for `separable_pool`."""

import torch
import torchvision
from torch import Tensor

from .backends import backend, constant, longest
from .separable_pool import Windows, separable_pool
from .sources import Sources


def roi_align(sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int = 0) -> Tensor:
    """``(R, C, *output_size)``, as torchvision's and mmcv's ``RoIAlign(aligned=True)``.

    Args:
        boxes: ``(R, 4)``, finite, in cell coordinates.
        sampling_ratio: Samples along a bin's side; 0 takes the side in cells, rounded up.
    """
    if not backend(boxes, output_size[1]) and not torch.are_deterministic_algorithms_enabled():
        return roi_align_torchvision(sources, boxes, output_size, sampling_ratio)
    return separable_pool(sources, *align_windows(sources, boxes, output_size, sampling_ratio))


def roi_align_torchvision(sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int) -> Tensor:
    """`roi_align` on torchvision's operator, which is ONNX's too. A RoI is an empty box on the other levels."""
    rois = torch.cat([sources.images[:, None].to(sources.dtype), boxes.detach().to(sources.dtype) + 0.5], 1)
    if len(maps := sources.widened()) == 1:
        return torchvision.ops.roi_align(maps[0], rois, output_size, 1.0, sampling_ratio, True).to(sources.maps[0])
    out = rois.new_zeros(())
    for level, batch in enumerate(maps):
        own = (sources.levels == level)[:, None]
        pooled = torchvision.ops.roi_align(batch, rois * own, output_size, 1.0, sampling_ratio, True)
        out = torch.where(own[..., None, None], pooled, out)
    return out.to(sources.maps[0])


def align_windows(
    sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int = 0
) -> tuple[Windows, Windows]:
    """RoIAlign's weights along y and x. Cells off the map have none.

    A bin's samples are evenly spaced, so the weight that they give to all cells from ``j`` on is an
    arithmetic series, and no sample is listed. Tensors are ``(R, y and x, bins, cells)``.
    """
    start, end = boxes.detach().to(sources.dtype).view(-1, 2, 2, 1, 1).flip(2).unbind(1)
    size = sources.sizes().to(start)[..., None, None]
    extent = (end - start) / constant(output_size, start)[:, None, None]
    count = torch.full_like(extent, sampling_ratio) if sampling_ratio > 0 else extent.ceil().clamp(min=0)
    share = count.clamp(min=1).reciprocal()
    step = (extent * share).abs().clamp(min=1e-30)
    centre = start + extent * constant([[i + 0.5] for i in range(max(output_size))], start)
    reach = step * (count - 1) / 2
    lowest = centre - reach
    # Samples `begin` to `stop` count. One up to a cell off the map reads the border; one further out reads zero.
    begin = ((-1 - lowest) / step).ceil().clamp(min=0).minimum(count)
    stop = (count - ((centre + reach - size) / step).ceil().clamp(min=0)).maximum(begin)
    first = (lowest + begin * step).minimum(size - 1).clamp(min=0).floor()
    length = longest(extent.abs().minimum(size), sources.largest(0, 1)) + 3
    cell = first + torch.arange(length + 1, device=first.device)
    before = ((cell - lowest) / step).ceil().clamp(begin, stop)  # The samples before each cell.
    low, high = before[..., :-1], before[..., 1:]
    onward = stop - high + (high - low) * (lowest - cell[..., :-1] + step * (low + high - 1) / 2)
    onward = torch.cat([stop - begin, onward * (cell[..., 1:] < size)], 3) * share
    starts, weights = first[..., 0].long(), (onward[..., :-1] - onward[..., 1:])[:, :, None]
    y, x = (Windows(starts[:, axis, :bins], weights[:, axis, :, :bins]) for axis, bins in enumerate(output_size))
    return y, x
