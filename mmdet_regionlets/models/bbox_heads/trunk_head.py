from collections.abc import Sequence
from typing import Any

from mmdet.models import BBoxHead
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..roi_extractors.base import positive_pair


def build_trunk(cfg: dict | None, in_channels: int, roi_feat_size: int | Sequence[int]) -> Any:
    size = positive_pair('roi_feat_size', roi_feat_size)
    return MODELS.build(cfg or dict(type='FCTrunk'), default_args=dict(in_channels=in_channels, roi_feat_size=size))


@MODELS.register_module()
class TrunkBBoxHead(BBoxHead):
    """One trunk, then class scores and box deltas. Takes the settings of ``BBoxHead``, and:

    Args:
        trunk: `FCTrunk` (the default: two fresh layers of 1024) or `ResNetStageTrunk`.
    """

    def __init__(
        self, in_channels: int = 256, roi_feat_size: int | Sequence[int] = 7, trunk: dict | None = None, **kwargs: Any
    ) -> None:
        built: nn.Module = build_trunk(trunk, in_channels, roi_feat_size)
        super().__init__(in_channels=built.out_channels, roi_feat_size=1, **kwargs)
        self.in_channels, self.roi_feat_size = in_channels, positive_pair('roi_feat_size', roi_feat_size)
        self.trunk = built

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(self.trunk(x))

    def loss(self, cls_score: Tensor | None, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        losses = super().loss(cls_score, *args, **kwargs)
        if cls_score is not None and len(cls_score) == 0:  # DDP waits for a gradient on every parameter.
            losses['loss_cls'] = cls_score.sum()
        return losses
