from collections.abc import Sequence

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn

_BLOCKS = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # Channels and convolutions.


@MODELS.register_module()
class VGG16(BaseModule):
    """VGG16 up to conv5_3, at stride 16, with torchvision's names for its weights.

    Args:
        out_blocks: The blocks, from 1 to 5, whose last maps it gives.
    """

    def __init__(self, frozen_blocks: int = 2, init_cfg: dict | None = None, out_blocks: Sequence[int] = (5,)) -> None:
        super().__init__(init_cfg or dict(type='Kaiming', layer='Conv2d'))
        layers: list[nn.Module] = []
        channels, self.ends = 3, []
        for block, (width, depth) in enumerate(_BLOCKS):
            if block:
                layers.append(nn.MaxPool2d(2, ceil_mode=True))
            for _ in range(depth):
                convolution = nn.Conv2d(channels, width, 3, padding=1).requires_grad_(block >= frozen_blocks)
                layers += [convolution, nn.ReLU(inplace=True)]
                channels = width
            if block + 1 in out_blocks:
                self.ends.append(len(layers) - 1)
        self.features = nn.Sequential(*layers)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        x, maps = images, []
        for index, layer in enumerate(self.features):
            x = layer(x)
            if index in self.ends:
                maps.append(x)
        return tuple(maps)
