from collections.abc import Sequence
from typing import Any

from mmdet.models.losses import SmoothL1Loss
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...errors import UserError


@MODELS.register_module()
class ShapeBiasedSmoothL1Loss(SmoothL1Loss):
    """Smooth L1 times ``1 + (|t_w| + |t_h|) / 2``, where ``t`` is the log of the target's size ratio.

    MMDetection's targets are ``(t - target_means) / target_stds``. In a head, both come from its
    ``bbox_coder``; the arguments of those names are for a loss that stands alone.
    """

    def __init__(
        self,
        beta: float = 1.0,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        target_means: Sequence[float] = (0, 0, 0, 0),
        target_stds: Sequence[float] = (1, 1, 1, 1),
    ) -> None:
        super().__init__(beta, reduction, loss_weight)
        self.target_means, self.target_stds = target_means, target_stds

    def forward(self, pred: Tensor, target: Tensor, weight: Tensor | None = None, *args: Any, **kwargs: Any) -> Tensor:
        ratios = (target * target.new_tensor(self.target_stds) + target.new_tensor(self.target_means))[..., 2:]
        bias = (1 + ratios.abs().mean(-1, keepdim=True)).expand_as(target)
        return super().forward(pred, target, bias if weight is None else bias * weight, *args, **kwargs)


def _adopt_coder(head: Any, name: str, loss: nn.Module | None) -> None:
    if isinstance(loss, ShapeBiasedSmoothL1Loss) and hasattr(head, 'bbox_coder'):
        if getattr(head, 'reg_decoded_bbox', False) or not hasattr(head.bbox_coder, 'stds'):
            raise UserError('ShapeBiasedSmoothL1Loss needs DeltaXYWHBBoxCoder and reg_decoded_bbox=False')
        loss.target_means, loss.target_stds = head.bbox_coder.means, head.bbox_coder.stds


# Heads tell their losses nothing of their coder, and this loss must be right in MMDetection's heads too.
nn.modules.module.register_module_module_registration_hook(_adopt_coder)
