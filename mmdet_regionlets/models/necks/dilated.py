from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn


@MODELS.register_module()
class DilatedStageNeck(BaseModule):
    """From a ResNet's stages 4 and 5 to (the RoI head's map, the RPN's map).

    The first is stage 5 after a 1x1 convolution and ReLU, the second stage 4 as it is. RoI heads read
    the first map, and `LastMapRPNHead` the last.
    """

    def __init__(self, in_channels: int, out_channels: int = 256, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg or dict(type='Normal', layer='Conv2d', std=0.01))
        self.reduce = nn.Conv2d(in_channels, out_channels, 1)

    def forward(self, stages: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        stage4, stage5 = stages
        return self.reduce(stage5).relu_(), stage4
