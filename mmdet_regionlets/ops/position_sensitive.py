"""Position-sensitive pooling, in which each bin reads channels of its own: plain, deformable, and by parts.

Shapes: ``R`` RoIs, ``K`` bins (row by row), ``D`` values in a bin, ``S`` shifts along an axis. ``sources`` holds one
map of ``K * D`` channels, with those of a bin side by side. ``boxes`` are ``(R, 4)``, finite, in cell coordinates.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import backend, no_autocast, numbers
from .regions import bin_points
from .roi_align import align_windows, aligned_bins
from .separable_pool import Windows, separable_pool
from .sources import Sources

Pair = tuple[int, int]


def _check(sources: Sources, boxes: Tensor, size: Pair) -> None:
    sources.check_boxes(boxes)
    if len(sources.maps) != 1 or sources.maps[0].shape[1] % (size[0] * size[1]):
        shapes = [tuple(each.shape) for each in sources.maps]
        raise ValueError(f'{size[0]}x{size[1]} bins need one map whose channels they divide, not {shapes}')


def _all_moves(shifts: list[float]) -> list[tuple[float, float]]:
    """x and y, in the order of `_shifted_pool`'s results."""
    return [(dx, dy) for dy in shifts for dx in shifts]


def _moved(sources: Sources, boxes: Tensor, size: Pair, moves: list[tuple[float, float]]) -> tuple[Sources, Tensor]:
    """All boxes under the first of ``moves`` (x and y, in bins), then under the second, and so on."""
    if moves == [(0, 0)]:
        return sources, boxes
    shares = numbers(*[((dx / size[1], dy / size[0]) * 2,) for dx, dy in moves], boxes)
    moved = boxes + shares * (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    return Sources(sources.maps, *(index.repeat(len(moves)) for index in sources[1:])), moved.flatten(0, 1)


def _shifted_pool(sources: Sources, boxes: Tensor, size: Pair, shifts: list[float]) -> Tensor:
    """``(R, K, S * S, D)``: RoIAlign of each bin, moved by each of ``shifts`` (in bins) along y and along x."""
    _check(sources, boxes, size)
    (rows, columns), count = size, len(shifts)
    if backend(boxes) == 'cuda':
        pooled = aligned_bins(*_moved(sources, boxes, size, _all_moves(shifts)), size, 0, True)
        return pooled.view(count**2, boxes.shape[0], rows * columns, pooled.shape[3]).movedim(0, 2)
    maps = sources.maps[0].unflatten(1, (rows * columns, -1))
    y, x = align_windows(*_moved(sources, boxes, size, [(shift, shift) for shift in shifts]), size)

    def of_bins(windows: Windows, axis: int) -> Windows:
        """Each bin becomes a RoI on a map of its own, and its shifts become that RoI's bins."""
        starts, weights = (
            each.unflatten(0, (count, boxes.shape[0])).movedim(0, 2).unsqueeze(axis)
            for each in (windows.starts[..., None], windows.weights[:, 0])
        )
        starts, weights = (each.expand(-1, *size, -1, -1).flatten(0, 2) for each in (starts, weights))
        return Windows(starts[..., 0], weights[:, None])

    images = (sources.images[:, None] * (rows * columns) + torch.arange(rows * columns, device=boxes.device)).flatten()
    own = Sources([maps.movedim(2, -1).flatten(0, 1).movedim(-1, 1)], torch.zeros_like(images), images)
    pooled = separable_pool(own, of_bins(y, 2), of_bins(x, 1))
    return pooled.movedim(1, -1).unflatten(0, (boxes.shape[0], rows * columns)).flatten(2, 3)


def ps_roi_align(sources: Sources, boxes: Tensor, size: Pair) -> Tensor:
    """``(R, K, D)``. torchvision's operator of this name, but for the order of the channels."""
    return _shifted_pool(sources, boxes, size, [0.0]).squeeze(2)


def deformable_ps_pool(sources: Sources, boxes: Tensor, size: Pair, offsets: Tensor, sampling_ratio: int) -> Tensor:
    """``(R, K, D)``: the mean of each bin, moved by its offset. Reads zero outside the map.

    With offsets for each class, a sample reads a single channel. This package's kernels read whole vectors of
    channels, so ``grid_sample`` does the work, on the batch's maps set one below another.

    Args:
        offsets: ``(R, K, G, 2)``, x and y, in widths and heights of the box. Each moves ``D / G`` adjacent channels.
    """
    _check(sources, boxes, size)
    maps, groups = sources.maps[0].unflatten(1, (size[0] * size[1], -1)), offsets.shape[2]
    height, width = maps.shape[3:]
    tall = F.pad(maps.movedim(0, 2).to(sources.dtype), (0, 0, 0, 1)).flatten(2, 3)  # A row of zeros parts the images.
    points = bin_points(boxes, size, sampling_ratio, offsets.to(boxes).movedim(2, 0)[..., None, :])
    x, y = points.movedim(2, 0).unbind(-1)
    y = y.clamp(-1, height) + sources.images[:, None] * (height + 1)
    grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / tall.shape[2] - 1], -1).flatten(0, 1)
    with no_autocast(boxes):
        samples = F.grid_sample(tall.unflatten(1, (groups, -1)).flatten(0, 1), grid, align_corners=False)
    return samples.mean(3).unflatten(0, (-1, groups)).flatten(1, 2).movedim(2, 0).to(maps.dtype)


def deformable_part_pool(
    sources: Sources, boxes: Tensor, size: Pair, classes: int, shifts: list[float], cost: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Each part (bin) of each class moves to where its score, less ``cost * (dx² + dy²)``, is highest.

    Args:
        classes: The first so many of a bin's channels are scores. The rest are read wherever a class's part went.
        shifts: The displacements that are tried along each axis, in sides of a part.

    Returns:
        Those highest scores ``(R, K, classes)``, the displacements ``(R, K, classes, 2)`` as x and y, and the other
        channels there, ``(R, K, classes, D - classes)``.
    """
    pooled = _shifted_pool(sources, boxes, size, shifts)
    moves = numbers(*_all_moves(shifts), boxes)
    scores, best = (pooled[..., :classes] - cost * moves.square().sum(1, keepdim=True)).max(2)
    others = pooled[..., classes:]
    return scores.to(pooled.dtype), moves[best], others.gather(2, best[..., None].expand(-1, -1, -1, others.shape[3]))
