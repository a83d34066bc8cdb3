from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn

from ... import ops


@MODELS.register_module()
class DeformableConv(nn.Conv2d):
    """For a ResNet's ``dcn``. Has the weights of mmcv's ``DCN`` with one group, and needs no compiled mmcv."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int,
        stride: int = 1, padding: int = 0, dilation: int = 1, bias: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=bias)
        self.conv_offset = nn.Conv2d(in_channels, 2 * kernel_size**2, kernel_size, stride, padding, dilation)
        self.init_weights()

    def init_weights(self) -> None:
        """Called after the backbone has initialised every convolution."""
        for parameter in self.conv_offset.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        geometry: tuple[Any, ...] = self.stride, self.padding, self.dilation
        out = ops.deformable_conv(x, self.conv_offset(x), self.weight, *geometry)
        return out if self.bias is None else out + self.bias[:, None, None]
