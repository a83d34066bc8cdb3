from mmdet.models import RPNHead
from mmdet.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class LastMapRPNHead(RPNHead):
    """An RPN on the last map alone, which leaves the others to the RoI head."""

    def forward(self, x: tuple[Tensor, ...]) -> tuple[list[Tensor], ...]:
        return super().forward(x[-1:])
