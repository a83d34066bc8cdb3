"""The layers of YOLOv2 (Redmon and Farhadi, 2017). Its head is in ``yolov2_head.py``."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn


def _unit(inputs: int, outputs: int, size: int) -> ConvModule:
    leaky = dict(type='LeakyReLU', negative_slope=0.1)
    return ConvModule(inputs, outputs, size, padding=size // 2, norm_cfg=dict(type='BN'), act_cfg=leaky)


@MODELS.register_module()
class Darknet19(BaseModule):
    """Without its classifier. Gives the maps of stride 16 and 32, which have 16 and 32 times ``base_channels``."""

    def __init__(self, base_channels: int = 32, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.stages, channels = nn.ModuleList(), 3
        for stage, depth in enumerate((1, 1, 3, 3, 5, 5)):
            layers: list[nn.Module] = [nn.MaxPool2d(2)] if stage else []
            for narrow in (index % 2 for index in range(depth)):
                width = base_channels << stage >> narrow
                layers.append(_unit(channels, width, 1 if narrow else 3))
                channels = width
            self.stages.append(nn.Sequential(*layers))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        for stage in self.stages:
            fine, x = x, stage(x)
        return fine, x


@MODELS.register_module()
class PassthroughNeck(BaseModule):
    """Joins a map to the next coarser one, by stacking each 2x2 block of its cells as channels."""

    def __init__(
        self, in_channels: Sequence[int], out_channels: int = 1024, passed_channels: int = 64,
        init_cfg: dict | None = None,
    ) -> None:  # fmt: skip
        super().__init__(init_cfg)
        self.passed = _unit(in_channels[0], passed_channels, 1)
        self.coarse = nn.Sequential(_unit(in_channels[1], out_channels, 3), _unit(out_channels, out_channels, 3))
        self.join = _unit(4 * passed_channels + out_channels, out_channels, 3)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor]:
        fine, coarse = maps
        return (self.join(torch.cat([F.pixel_unshuffle(self.passed(fine), 2), self.coarse(coarse)], 1)),)
