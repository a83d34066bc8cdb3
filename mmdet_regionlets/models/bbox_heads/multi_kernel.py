from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import UserError
from .trunk_head import TrunkBBoxHead


@MODELS.register_module()
class MultiKernelBBoxHead(TrunkBBoxHead):
    """Parallel convolutions on the pooled feature, added to it before the trunk.

    The layer that joins them starts at zero, so that a pretrained trunk still fits.

    Args:
        kernel_sizes: One odd size for each convolution.
        branch_channels: The output of each. By default an eighth of ``in_channels``.
    """

    def __init__(
        self, kernel_sizes: Sequence[int] = (3, 5, 7), branch_channels: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not kernel_sizes or any(size < 1 or size % 2 == 0 for size in kernel_sizes):
            raise UserError(f'kernel_sizes must be odd and positive, not {kernel_sizes}')
        width = branch_channels or max(1, self.in_channels // 8)
        self.branches = nn.ModuleList(nn.Conv2d(self.in_channels, width, k, padding=k // 2) for k in kernel_sizes)
        self.join = nn.Conv2d(width * len(kernel_sizes), self.in_channels, 1)
        for parameter in self.join.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(x + self.join(torch.cat([branch(x) for branch in self.branches], 1).relu_()))
