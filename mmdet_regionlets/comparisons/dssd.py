"""DSSD (Fu et al., 2017): SSD with a path back from its coarsest map, and a residual block before each prediction."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.models import SSDNeck
from mmdet.registry import MODELS
from torch import Tensor, nn


class DeconvolutionModule(nn.Module):
    """The product of a coarse map, doubled in size, and the next finer one."""

    def __init__(self, coarse: int, fine: int, channels: int) -> None:
        super().__init__()

        def unit(inputs: int, **more: Any) -> ConvModule:
            return ConvModule(inputs, channels, 3, padding=1, norm_cfg=dict(type='BN'), **more)

        self.enlarge = nn.ConvTranspose2d(coarse, channels, 2, stride=2)
        self.top = unit(channels, act_cfg=None)
        self.lateral = nn.Sequential(unit(fine), unit(channels, act_cfg=None))

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        top = self.enlarge(coarse)
        top = F.pad(top, (0, fine.shape[3] - top.shape[3], 0, fine.shape[2] - top.shape[2]))  # For odd sides.
        return (self.top(top) * self.lateral(fine)).relu_()


class PredictionModule(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        narrow = channels // 4
        self.skip = nn.Conv2d(inputs, channels, 1)
        self.body = nn.Sequential(ConvModule(inputs, narrow, 1), ConvModule(narrow, narrow, 1))
        self.join = nn.Conv2d(narrow, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return (self.skip(x) + self.join(self.body(x))).relu_()


@MODELS.register_module()
class DSSDNeck(SSDNeck):
    """Takes the settings of ``SSDNeck``, whose maps are the laterals, and:

    Args:
        deconvolution_channels: The width of the path back.
        prediction_channels: The width of every map that it gives, which ``SSDHead.in_channels`` must repeat.
    """

    def __init__(
        self, out_channels: Sequence[int], deconvolution_channels: int = 512, prediction_channels: int = 1024,
        **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(out_channels=out_channels, **kwargs)
        widths = [deconvolution_channels] * (len(out_channels) - 1) + [out_channels[-1]]
        self.deconvolutions = nn.ModuleList(
            DeconvolutionModule(coarse, fine, deconvolution_channels)
            for coarse, fine in zip(widths[1:], out_channels[:-1], strict=True)
        )
        self.predictions = nn.ModuleList(PredictionModule(width, prediction_channels) for width in widths)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        maps = [*super().forward(inputs)]
        for level in reversed(range(len(maps) - 1)):
            maps[level] = self.deconvolutions[level](maps[level + 1], maps[level])
        return tuple(module(each) for module, each in zip(self.predictions, maps, strict=True))
