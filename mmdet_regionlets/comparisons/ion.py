"""ION, the Inside-Outside Net (Bell et al., 2016): recurrent context, and pooling from several layers."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

from ..errors import UserError
from ..models import RoIAlignExtractor
from ..ops.recurrence import four_way_irnn


@MODELS.register_module()
class IONContextNeck(BaseModule):
    """Adds a map of context: the last map after two layers of sweeps in four directions.

    It stands before the last map, which `LastMapRPNHead` reads.
    """

    def __init__(self, in_channels: int, channels: int = 512, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg or dict(type='Normal', layer='Conv2d', std=0.01))
        self.inputs = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in (in_channels, 4 * channels))
        self.output = nn.Conv2d(4 * channels, channels, 1)

    def forward(self, stages: Sequence[Tensor]) -> tuple[Tensor, ...]:
        context = stages[-1]
        for layer in self.inputs:
            context = four_way_irnn(layer(context))
        return *stages[:-1], self.output(context).relu_(), stages[-1]


@MODELS.register_module()
class SkipPoolExtractor(BaseModule):
    """Pools each RoI from every map, gives each result one L2 norm, and joins them with a 1x1 convolution.

    The norm is that of entries whose root mean square is 1. A scale for each channel is learned after it.
    """

    def __init__(
        self, in_channels: Sequence[int], featmap_strides: Sequence[float], out_channels: int,
        output_size: int | Sequence[int] = 7, init_cfg: dict | None = None,
    ) -> None:  # fmt: skip
        super().__init__(init_cfg or dict(type='Xavier', layer='Conv2d', distribution='uniform'))
        if len(in_channels) != len(featmap_strides):
            raise UserError(f'give one stride for each of in_channels={in_channels}, not {featmap_strides}')
        self.pools = nn.ModuleList(
            RoIAlignExtractor(width, [stride], output_size)
            for width, stride in zip(in_channels, featmap_strides, strict=True)
        )
        self.num_inputs = len(in_channels)
        self.scale = nn.Parameter(torch.ones(sum(in_channels)))
        self.reduce = nn.Conv2d(sum(in_channels), out_channels, 1)

    def forward(self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None) -> Tensor:
        if len(feats) != self.num_inputs:
            raise UserError(f'SkipPoolExtractor got {len(feats)} maps, but has {self.num_inputs} in_channels')
        parts = []
        for pool, feature_map in zip(self.pools, feats, strict=True):
            pooled = pool([feature_map], rois, roi_scale_factor).float()
            parts.append(pooled * (pooled.square().mean((1, 2, 3), keepdim=True) + 1e-12).rsqrt())
        return self.reduce(torch.cat(parts, 1) * self.scale[:, None, None]).contiguous()
