from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from .trunk_head import TrunkBBoxHead, build_trunk


@MODELS.register_module()
class DecoupledBBoxHead(TrunkBBoxHead):
    """A trunk for regression and another for classification, for use in `DecoupledRoIHead`.

    Args:
        trunk: The regression trunk.
        cls_trunk: The classification trunk. By default a second one built from ``trunk``.
        cls_roi_feat_size: The size of its input. `DecoupledRoIHead` sets both sizes from its extractors.
    """

    def __init__(
        self,
        trunk: dict | None = None,
        cls_trunk: dict | None = None,
        cls_roi_feat_size: int | Sequence[int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trunk=trunk, **kwargs)
        self.cls_trunk = build_trunk(cls_trunk or trunk, self.in_channels, cls_roi_feat_size or self.roi_feat_size)
        sizes = dict(in_features=self.cls_trunk.out_channels, out_features=self.fc_cls.out_features)
        self.fc_cls: Any = MODELS.build({**self.cls_predictor_cfg, **sizes})

    def forward(self, x_cls: Tensor, x_reg: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return self.fc_cls(self.cls_trunk(x_cls)), self.fc_reg(self.trunk(x_reg))
