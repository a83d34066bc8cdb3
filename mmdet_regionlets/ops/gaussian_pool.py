"""The two poolings of "Decouple ROI pooling", as 1-D weights for `separable_pool`.

Both use the report's bell, ``exp(-d² / (γ δ²))``. Here ``spread`` is ``δ sqrt(γ)``, in cells.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import fuses_geometry, longest, no_autocast, table
from .roi_align import align_windows
from .separable_pool import Windows, separable_pool, whole_axes
from .sources import Sources

MIN_DELTA = 0.5  # Cells. A narrower bell would fall between the cells' centres.


def gaussian_pool(
    sources: Sources, boxes: Tensor, output_size: tuple[int, int], gamma: tuple[float, float], normalize: bool
) -> Tensor:
    """The naive pooling: each bin is a sum over the map, under a bell whose ``δ`` is the bin's side.

    Args:
        boxes: ``(R, 4)``, finite, in cell coordinates.
        gamma: ``γx`` and ``γy``.
        normalize: Divide by the sum of the weights on the map.
    """
    if fuses_geometry(boxes):
        bell = math.sqrt(gamma[1]), math.sqrt(gamma[0]), MIN_DELTA, _reach(sources.dtype)
        return separable_pool(sources, *whole_axes(sources, boxes, output_size, 'bell', normalize, *bell))
    x1, y1, x2, y2 = boxes.detach().to(sources.dtype).unbind(1)
    height, width = sources.sizes().unbind(1)
    y = _bell_windows(y1, y2, height, sources.largest(0), output_size[0], gamma[1], normalize)
    x = _bell_windows(x1, x2, width, sources.largest(1), output_size[1], gamma[0], normalize)
    return separable_pool(sources, y, x)


def _reach(dtype: torch.dtype) -> float:
    """Beyond so many spreads, a weight is lost in the rounding of the largest one."""
    return math.sqrt(-math.log(torch.finfo(dtype).eps))


def _bell_windows(
    start: Tensor, end: Tensor, size: Tensor, largest: int, bins: int, gamma: float, normalize: bool
) -> Windows:
    start, size = start[:, None, None], size[:, None, None]
    extent = (end[:, None, None] - start) / bins
    centre = start + extent * (torch.arange(bins, device=start.device)[:, None] + 0.5)
    spread = extent.abs().clamp(min=MIN_DELTA) * math.sqrt(gamma)
    reach = spread * _reach(start.dtype) + 0.5
    nearest = torch.minimum(centre.clamp(min=0), size - 1)
    first = (nearest - reach).ceil().clamp(min=0)
    last = torch.minimum((nearest + reach).floor(), size - 1)
    cell = first + torch.arange(longest(last - first + 1, largest), device=start.device)
    exponent = (-(((cell - centre) / spread) ** 2)).masked_fill(cell > last, -math.inf)
    return Windows(first[..., 0].long(), (exponent.softmax(2) if normalize else exponent.exp())[:, None])


def gaussian_filters(spreads: Tensor, kernel_size: int, normalize: bool) -> Tensor:
    """``(F, kernel_size, kernel_size)`` filters from their ``(F, 2)`` spreads in x and y."""
    distance = torch.arange(kernel_size, device=spreads.device) - kernel_size // 2
    along_x, along_y = torch.exp(-((distance / spreads.T[..., None]) ** 2))
    filters = along_y[:, :, None] * along_x[:, None, :]
    return filters / filters.sum((1, 2), keepdim=True) if normalize else filters


def gaussian_bank_pool(
    sources: Sources, boxes: Tensor, output_size: tuple[int, int], filters: Tensor, mixture: Tensor
) -> Tensor:
    """The optimized pooling: filter the map (zero padded), RoIAlign each result, and mix them.

    Mixing comes first here, which gives each RoI one filter. Its rows pair up about the middle one,
    so a filter of 7 rows is a sum of 4 separable terms, however many filters the bank has.

    Args:
        boxes: ``(R, 4)``, finite, in cell coordinates.
        filters: ``(F, S, S)`` from `gaussian_filters`.
        mixture: ``(R, F)``, the weight of each filter for each RoI.
    """
    radius, (y, x) = filters.shape[1] // 2, align_windows(sources, boxes, output_size)
    with no_autocast(boxes):
        rows = mixture.to(sources.dtype) @ filters[:, radius:].flatten(1).to(sources.dtype)
        y, x = _convolve(y, _row_pairs(radius, rows)), _convolve(x, rows.unflatten(1, (radius + 1, -1)))
    return separable_pool(sources, y, x)


@table
def _row_pairs(radius: int) -> list:
    return [[abs(row) == term for row in range(-radius, radius + 1)] for term in range(radius + 1)]


def _convolve(windows: Windows, taps: Tensor) -> Windows:
    """One term for each of the ``(R, T, S)`` or ``(T, S)`` symmetric 1-D filters, applied before ``windows``."""
    size, bins = taps.shape[-1], windows.starts.shape[1]
    shifted = F.pad(windows.weights[:, 0], (size - 1, size - 1)).unfold(2, size, 1).flatten(1, 2)
    return Windows(windows.starts - size // 2, (taps @ shifted.mT).unflatten(2, (bins, -1)))
