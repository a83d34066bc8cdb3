"""A light feature pyramid on the maps of a frozen transformer, sharpened by those of a small convolutional net."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from ...errors import UserError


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
    """

    def __init__(
        self, fine_channels: Sequence[int], coarse_channels: Sequence[int], out_channels: int = 128, blocks: int = 3,
        dropout: float = 0.0, init_cfg: dict | None = None,
    ) -> None:  # fmt: skip
        super().__init__(init_cfg)
        self.in_channels = [*fine_channels, *coarse_channels]
        cells = [2**index for index in reversed(range(len(fine_channels)))]
        self.fine = nn.ModuleList(
            nn.Conv2d(channels, out_channels, side, side) for channels, side in zip(fine_channels, cells, strict=True)
        )
        self.coarse = nn.ModuleList(nn.Linear(channels, out_channels) for channels in coarse_channels)
        self.dropout = nn.Dropout2d(dropout)
        self.blocks = nn.Sequential(*(_Block(out_channels, out_channels, 1 + index % 2) for index in range(blocks)))
        self.finest = _Block(out_channels, out_channels // 2)
        self.coarser = nn.ModuleList(_Block(out_channels, out_channels) for _ in range(2))

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        if (given := [level.shape[1] for level in maps]) != self.in_channels:
            raise UserError(
                f'the backbone gives maps of {given} channels; set fine_channels and coarse_channels to them'
            )
        fine, coarse = maps[: len(self.fine)], [_normalised(level).movedim(3, 1) for level in maps[len(self.fine) :]]
        parts = [layer(self.dropout(level).movedim(1, 3)) for layer, level in zip(self.coarse, coarse, strict=True)]
        middle = self.blocks(torch.stack(parts).sum(0).movedim(3, 1))
        finest = F.interpolate(middle, scale_factor=2.0)
        for layer, level in zip(self.fine, fine, strict=True):
            finest = finest + layer(level)
        levels = [self.finest(finest), middle]
        for block in self.coarser:
            levels.append(block(F.avg_pool2d(levels[-1], 3, 2, 1)))
        return (*(_normalised(level).movedim(3, 1) for level in levels), coarse[-1])
