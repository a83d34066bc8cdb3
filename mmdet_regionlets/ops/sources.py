"""The feature maps that RoI operators read, and the rules that they all share.

Coordinates: pixel ``i`` covers ``[i, i + 1)``, and cell ``j`` of a map with stride ``s`` has its centre
at ``(j + 0.5) s``. In *cell coordinates* that centre is ``j``. ``y`` points down.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .backends import constant, fuses_geometry, kernels, numbers

FAR = 1e7  # Pixels. No image reaches it, and its square is finite in float32.


class Sources(NamedTuple):
    """Which map each of ``R`` RoIs reads."""

    maps: Sequence[Tensor]
    """One ``(N, C, H, W)`` tensor a level. Channels-last is read without a copy."""
    levels: Tensor
    """``(R,)`` int64 indices into ``maps``."""
    images: Tensor
    """``(R,)`` int64 indices into the batch."""

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of geometry and arithmetic: never less than float32."""
        return torch.promote_types(self.maps[0].dtype, torch.float32)

    def widened(self) -> list[Tensor]:
        return [feature_map.to(self.dtype) for feature_map in self.maps]

    def sizes(self) -> Tensor:
        """``(R, 2)``: the height and width of each RoI's map."""
        return constant([[*feature_map.shape[2:]] for feature_map in self.maps], self.levels)[self.levels]

    def largest(self, *axes: int) -> int:
        """The greatest height (axis 0) or width (1) of a map."""
        sides: list[Any] = [feature_map.shape[2 + axis] for feature_map in self.maps for axis in axes]
        return functools.reduce(max, sides)  # In pairs, which tracers keep symbolic.

    def check(self, rois: int) -> None:
        """The kernels do not check their offsets, so shapes are checked here."""
        shapes = [tuple(feature_map.shape) for feature_map in self.maps]
        if not shapes or any(len(s) != 4 or s[:2] != shapes[0][:2] or 0 in s[1:] for s in shapes):
            raise ValueError(f'feature maps must be non-empty (N, C, H, W) with one N and one C, not {shapes}')
        for name, index in (('levels', self.levels), ('images', self.images)):
            if index.shape != (rois,) or index.dtype != torch.int64:
                raise ValueError(f'{name} must be int64 of shape ({rois},), not {index.dtype} {tuple(index.shape)}')

    def check_boxes(self, boxes: Tensor) -> None:
        if boxes.ndim != 2 or boxes.shape[1] != 4:
            raise ValueError(f'boxes must be (R, 4), not {tuple(boxes.shape)}')
        self.check(boxes.shape[0])


def finite_boxes(boxes: Tensor) -> Tensor:
    """Boxes that geometry cannot overflow on. One that is not finite becomes a point far off the map."""
    return torch.where(boxes.isfinite().all(-1, keepdim=True), boxes.clamp(-FAR, FAR), -FAR)


def to_cell_coordinates(boxes: Tensor, strides: Tensor | float) -> Tensor:
    """``(R, 4)`` boxes in pixels, on maps of the given stride (a number, or ``(R, 1)``)."""
    return finite_boxes(boxes) / strides - 0.5


def locate(
    maps: Sequence[Tensor], rois: Tensor, strides: Sequence[float], finest_scale: float = 56, box_scale: float = 1
) -> tuple[Sources, Tensor]:
    """The map that each of the ``(R, 5)`` RoIs reads, and its box there in cell coordinates.

    Args:
        finest_scale: RoIs under twice this size read the first level, and so on by octaves.
        box_scale: Enlarges each box about its centre, after its level is chosen, as in MMDetection.
    """
    if rois.ndim != 2 or rois.shape[1] != 5:
        raise ValueError(f'RoIs must be (R, 5), an image and a box, not {tuple(rois.shape)}')
    dtype, growth = torch.promote_types(maps[0].dtype, torch.float32), (box_scale - 1) / 2
    if fuses_geometry(rois):
        levels, images, boxes = kernels('geometry', rois).locate(rois, dtype, FAR, finest_scale, growth, *strides)
        return Sources(maps, levels, images), boxes
    images, boxes = rois[:, 0].long(), finite_boxes(rois[:, 1:].detach().to(dtype))
    size, levels = boxes[:, 2:] - boxes[:, :2], torch.zeros_like(images)
    if len(strides) > 1:
        octaves = torch.log2(size.prod(1).abs().sqrt() / finest_scale + 1e-6)
        levels = octaves.floor().clamp(0, len(strides) - 1).long()
    if growth:
        boxes = (boxes + torch.cat([-size, size], 1) * growth).clamp(-FAR, FAR)
    own = numbers(*strides, boxes)[levels, None] if len(strides) > 1 else strides[0]
    return Sources(maps, levels, images), boxes / own - 0.5
