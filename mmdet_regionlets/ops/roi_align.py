"""RoIAlign with average pooling, as 1-D weights for `separable_pool`."""

import torch
import torchvision
from torch import Tensor

from .separable_pool import Windows, separable_pool
from .sources import Sources


def roi_align(sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int = 0) -> Tensor:
    """``(R, C, *output_size)``, as torchvision's and mmcv's ``RoIAlign(aligned=True)``.

    Args:
        boxes: ``(R, 4)``, finite, in cell coordinates.
        sampling_ratio: Samples along a bin's side; 0 takes the side in cells, rounded up.
    """
    if not boxes.is_cpu and not torch.are_deterministic_algorithms_enabled():
        return roi_align_torchvision(sources, boxes, output_size, sampling_ratio)
    return separable_pool(sources, *align_windows(sources, boxes, output_size, sampling_ratio))


def roi_align_torchvision(sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int) -> Tensor:
    """`roi_align` on torchvision's kernels, which are the fast ones on a GPU."""
    maps = sources.widened()
    rois = torch.cat([sources.images[:, None].to(sources.dtype), boxes.detach().to(sources.dtype) + 0.5], 1)
    out = maps[0].new_zeros(len(rois), maps[0].shape[1], *output_size)
    for level, batch in enumerate(maps):
        (index,) = torch.where(sources.levels == level)
        out[index] = torchvision.ops.roi_align(batch, rois[index], output_size, 1.0, sampling_ratio, aligned=True)
    return out.to(sources.maps[0].dtype)


def align_windows(
    sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int = 0
) -> tuple[Windows, Windows]:
    """RoIAlign's weights along y and x. They all lie on the map."""
    x1, y1, x2, y2 = boxes.detach().to(sources.dtype).unbind(1)
    height, width = sources.sizes().unbind(1)
    return _axis(y1, y2, height, output_size[0], sampling_ratio), _axis(x1, x2, width, output_size[1], sampling_ratio)


def longest(lengths: Tensor) -> int:
    """The length to which windows are padded."""
    return max(int(lengths.max()), 1) if lengths.numel() else 1


def _axis(start: Tensor, end: Tensor, size: Tensor, bins: int, sampling_ratio: int) -> Windows:
    start, size = start[:, None, None], size[:, None, None]
    extent = (end[:, None, None] - start) / bins
    origin = start + extent * torch.arange(bins, device=start.device)[:, None]
    count = torch.full_like(extent, sampling_ratio) if sampling_ratio > 0 else extent.ceil()
    step = extent / count.clamp(min=1)
    # Where a bin has several adaptive samples they are over half a cell apart, so few fall on the map
    # however large the box is. Only those are listed.
    listed = count if sampling_ratio > 0 else torch.minimum(count, 2 * size + 6)
    skipped = torch.where(listed < count, ((-2 - origin) / step).floor().clamp(min=0), 0)
    sample = skipped + torch.arange(longest(listed), device=start.device)
    position = origin + (sample + 0.5) * step
    # A sample up to one cell off the map reads the border; one further out reads zero.
    weight = ((sample < count) & (position >= -1) & (position <= size)) / count.clamp(min=1)
    position = torch.minimum(position.clamp(min=0), size - 1)
    cell = position.long()
    upper = weight * (position - cell)
    first = cell.amin(2, keepdim=True)
    index = (cell - first) * (weight > 0)
    weights = weight.new_zeros(len(start), bins, longest(index) + 2)
    weights.scatter_add_(2, index, weight - upper).scatter_add_(2, index + 1, upper)
    return Windows(first[..., 0], weights[:, None])
