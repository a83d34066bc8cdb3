"""Anchors on a pyramid of maps. They are numbered by level, row, column and shape, in that order."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.backends import numbers
from .structures import Frames


class AnchorGrid(NamedTuple):
    shapes: tuple[tuple[tuple[float, ...], ...], ...]
    """For each level, the boxes of its first cell's anchors. All levels have the same number."""
    strides: tuple[tuple[int, int], ...]
    """For each level, in x and y."""

    def per_cell(self) -> int:
        return len(self.shapes[0])

    def corners(self, maps: Sequence[Tensor], like: Tensor) -> list[Tensor]:
        """For each of the ``(B, any, H, W)`` maps, ``(H W, 2)``: the top left corner of each cell."""
        levels = []
        for level, (x_stride, y_stride) in zip(maps, self.strides, strict=True):
            x = torch.arange(level.shape[3], dtype=like.dtype, device=like.device) * x_stride
            y = torch.arange(level.shape[2], dtype=like.dtype, device=like.device) * y_stride
            levels.append(torch.stack(torch.broadcast_tensors(x[None], y[:, None]), 2).flatten(0, 1))
        return levels

    def boxes(self, corners: Sequence[Tensor]) -> Tensor:
        """``(N, 4)``: the anchors of the cells with these `corners`."""
        levels = zip(corners, self.shapes, strict=True)
        return torch.cat([cells.repeat(1, 2)[:, None] + numbers(*shapes, cells) for cells, shapes in levels]).view(
            -1, 4
        )

    def trainable(self, corners: Sequence[Tensor], anchors: Tensor, frames: Frames, overhang: float) -> Tensor:
        """``(B, N)``: the anchors whose cell is on the padded image, and that reach past the image by less than
        ``overhang``. A negative one allows any."""
        cells = torch.cat([*corners])
        on_image = (cells[:, 0] < frames.padded[:, :1]) & (cells[:, 1] < frames.padded[:, 1:])
        on_image = on_image[:, :, None].expand(-1, -1, self.per_cell()).flatten(1)
        if overhang < 0:
            return on_image
        inside = (anchors[:, :2] >= -overhang) & (anchors[:, 2:] < frames.sizes[:, None] + overhang)
        return on_image & inside.all(2)


def by_anchor(level: Tensor, values: int) -> Tensor:
    """``(B, anchors, values)`` from a head's ``(B, per_cell * values, H, W)`` map."""
    return level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, values)


def neighbourhoods(maps: Sequence[Tensor], cells: Tensor) -> Tensor:
    """``(B, S, 3, 3, channels)``: what a 3x3 convolution with zero padding reads at each of the ``(B, S)`` cells."""
    neighbours, first = [], 0
    for level in maps:
        height, width = level.shape[2:]
        numbered = torch.arange(first, first + height * width, device=cells.device).view(height, width)
        neighbours.append(F.pad(numbered, (1, 1, 1, 1), value=-1).unfold(0, 3, 1).unfold(1, 3, 1).reshape(-1, 3, 3))
        first += height * width
    index = torch.cat(neighbours)[cells]
    levels = [by_anchor(level, level.shape[1]) for level in maps]
    table = (torch.cat(levels, 1) if len(levels) > 1 else levels[0]).flatten(0, 1)
    rows = index.clamp(min=0) + first * torch.arange(len(cells), device=cells.device)[:, None, None, None]
    return table.index_select(0, rows.flatten()).view(*index.shape, -1) * (index >= 0)[..., None]
