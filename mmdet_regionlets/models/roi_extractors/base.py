"""What every extractor here shares: levels, box scaling, precision and layout."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmengine.model import BaseModule
from torch import Tensor, nn

from ... import ops
from ...errors import UserError
from ...ops.backends import no_autocast, numbers


class Footprint(NamedTuple):
    """Where an extractor read for each RoI, in pixels of the network's input."""

    outlines: Tensor
    """``(R, K, V, 2)``: ``K`` polygons."""
    points: Tensor
    """``(R, K, P, 2)``: sample points."""
    weights: Tensor
    """``(R, K, P)``: how much each point counts, from 0 to 1."""


def positive_pair(name: str, value: float | Sequence[float], kind: type | tuple[type, ...] = int) -> tuple:
    pair = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(pair) != 2 or not all(isinstance(item, kind) and item > 0 for item in pair):
        raise UserError(f'{name} must be a positive {"integer" if kind is int else "number"} or a pair, not {value!r}')
    return pair


class RoIExtractor(BaseModule, ABC):
    """Pools each RoI to ``(out_channels, *output_size)``, from one map or a pyramid.

    Args:
        out_channels: The maps' channels.
        featmap_strides: The stride of each map.
        finest_scale: RoIs under twice this size read the first level, and so on by octaves.
        box_scale: Each box is enlarged by this factor about its centre, which brings in its context.
    """

    def __init__(
        self,
        out_channels: int,
        featmap_strides: Sequence[float],
        output_size: tuple[int, int],
        finest_scale: float = 56,
        box_scale: float = 1.0,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.out_channels, self.featmap_strides = out_channels, list(featmap_strides)
        if not isinstance(box_scale, int | float) or not 0 < box_scale < 100:
            raise UserError(f'box_scale must be a number between 0 and 100, not {box_scale!r}')
        self.output_size, self.finest_scale, self.box_scale = output_size, finest_scale, box_scale

    @property
    def num_inputs(self) -> int:
        return len(self.featmap_strides)

    @abstractmethod
    def pool(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        """``(R, C, *output_size)`` for ``(R, 4)`` boxes in cell coordinates."""

    def cell_footprint(self, sources: ops.Sources, boxes: Tensor) -> Footprint:
        """`footprint` in cell coordinates, for extractors that have one to show."""
        raise NotImplementedError

    @property
    def has_footprint(self) -> bool:
        return type(self).cell_footprint is not RoIExtractor.cell_footprint

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        sources, boxes = self.locate(feats, rois, roi_scale_factor)
        return self.pool(sources, boxes).contiguous()  # Some stock heads call `view` on it.

    def footprint(self, feats: Sequence[Tensor], rois: Tensor) -> Footprint:
        sources, boxes = self.locate(feats, rois)
        found, strides = self.cell_footprint(sources, boxes), numbers(*self.featmap_strides, boxes)[sources.levels]
        outlines, points = ((cells + 0.5) * strides[:, None, None, None] for cells in found[:2])
        return Footprint(outlines, points, found.weights)

    def locate(self, feats: Sequence[Tensor], rois: Tensor, scale: float | None = None) -> tuple[ops.Sources, Tensor]:
        """Each RoI's map, and its box in cell coordinates."""
        if len(feats) != self.num_inputs or feats[0].shape[1] != self.out_channels:
            raise UserError(
                f'{type(self).__name__} got {len(feats)} maps of {feats[0].shape[1]} channels, but has '
                f'featmap_strides={self.featmap_strides} and out_channels={self.out_channels}; make them agree'
            )
        maps = [level.contiguous(memory_format=torch.channels_last) for level in feats]
        scale = self.box_scale * (1 if scale is None else scale)
        return ops.locate(maps, rois, self.featmap_strides, self.finest_scale, scale)


class BoxNetwork(nn.Module):
    """FC layers from a box's RoIAlign feature of ``size`` to a few values, which start at zero.

    The last layer always runs in float32: its output is geometry.
    """

    def __init__(self, channels: int, hidden: Sequence[int], outputs: int, size: tuple[int, int] = (7, 7)) -> None:
        super().__init__()
        self.size, widths = size, [channels * size[0] * size[1], *hidden]
        self.hidden = nn.ModuleList(map(nn.Linear, widths, widths[1:]))
        self.last = nn.Linear(widths[-1], outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        x = ops.roi_align(sources, boxes, self.size).movedim(1, -1).flatten(1)  # Channels last: no copy.
        for layer in self.hidden:
            x = layer(x).relu_()
        with no_autocast(x):
            return nn.functional.linear(x.to(boxes), self.last.weight.to(boxes), self.last.bias.to(boxes))
