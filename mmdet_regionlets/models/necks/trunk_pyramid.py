"""A light feature pyramid on the maps of a frozen transformer, sharpened by those of a small convolutional net."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...errors import UserError
from ..layers.standardise import Standardise


def _normalised(level: Tensor) -> Tensor:
    """``(B, H, W, C)``, with each cell scaled to a mean of 0 and a deviation of 1."""
    return F.layer_norm(level.movedim(1, 3), level.shape[1:2])


class _Block(nn.Module):
    """Adds to a map what a 3x3 convolution and a linear layer make of it. It starts as the identity."""

    def __init__(self, channels: int, hidden: int, dilation: int = 1) -> None:
        super().__init__()
        self.gather = nn.Conv2d(channels, hidden, 3, padding=dilation, dilation=dilation)
        self.mix = nn.Linear(hidden, channels)
        nn.init.zeros_(self.mix.weight)
        nn.init.zeros_(self.mix.bias)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.gather(_normalised(x).movedim(3, 1)).relu_()
        return x + self.mix(hidden.movedim(1, 3)).movedim(3, 1)


@MODELS.register_module()
class TrunkPyramid(BaseModule):
    """Returns four levels, at 1/2, 1, 2 and 4 times the coarse maps' stride, and then the last coarse map itself.

    Args:
        fine_channels: Those of the first maps, whose strides double up to half that of the coarse maps.
        coarse_channels: Those of the other maps, which have one stride.
        out_channels: Those of the four levels.
        blocks: The number of residual blocks at the coarse stride.
        dropout: The share of the coarse maps' channels that training hides from the levels.
        standardise: Whether each channel of the maps is standardised. If not, each cell of the coarse maps is.
    """

    def __init__(
        self, fine_channels: Sequence[int], coarse_channels: Sequence[int], out_channels: int = 128, blocks: int = 3,
        dropout: float = 0.0, standardise: bool = False, init_cfg: dict | None = None,
    ) -> None:  # fmt: skip
        super().__init__(init_cfg)
        self.in_channels = [*fine_channels, *coarse_channels]
        cells = [2**index for index in reversed(range(len(fine_channels)))]
        self.fine = nn.ModuleList(
            nn.Conv2d(channels, out_channels, side, side) for channels, side in zip(fine_channels, cells, strict=True)
        )
        self.coarse = nn.ModuleList(nn.Linear(channels, out_channels) for channels in coarse_channels)
        self.dropout = dropout
        self.scales = nn.ModuleList(map(Standardise, self.in_channels)) if standardise else None
        self.blocks = nn.Sequential(*(_Block(out_channels, out_channels, 1 + index % 2) for index in range(blocks)))
        self.finest = _Block(out_channels, out_channels // 2)
        self.coarser = nn.ModuleList(_Block(out_channels, out_channels) for _ in range(2))

    def _inputs(self, maps: Sequence[Tensor]) -> tuple[Sequence[Tensor], list[Tensor], Tensor]:
        """The fine maps, the coarse maps after dropout, and the last of those without it."""
        first = len(self.fine)
        if self.scales is None:
            coarse = [_normalised(level).movedim(3, 1) for level in maps[first:]]
            return maps[:first], [F.dropout2d(level, self.dropout, self.training) for level in coarse], coarse[-1]
        pairs: list[tuple[Any, Tensor]] = list(zip(self.scales, maps, strict=True))
        for scale, level in pairs if self.training else ():
            scale.observe(level)
        coarse = [scale(level, self.dropout) for scale, level in pairs[first:]]
        last = self.scales[-1](maps[-1]) if self.training else coarse[-1]
        return [scale(level) for scale, level in pairs[:first]], coarse, last

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if (given := [level.shape[1] for level in maps]) != self.in_channels:
            raise UserError(
                f'the backbone gives maps of {given} channels; set fine_channels and coarse_channels to them'
            )
        fine, coarse, last = self._inputs(maps)
        parts = [layer(level.movedim(1, 3)) for layer, level in zip(self.coarse, coarse, strict=True)]
        middle = self.blocks(torch.stack(parts).sum(0).movedim(3, 1))
        finest = F.interpolate(middle, scale_factor=2.0)
        for layer, level in zip(self.fine, fine, strict=True):
            finest = finest + layer(level)
        levels = [self.finest(finest), middle]
        for block in self.coarser:
            levels.append(block(F.avg_pool2d(levels[-1], 3, 2, 1)))
        return (*(_normalised(level).movedim(3, 1) for level in levels), last)
