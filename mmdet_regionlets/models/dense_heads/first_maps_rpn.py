"""An RPN for a neck that returns more maps than the levels of its pyramid."""

from mmdet.models import RPNHead
from mmdet.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class FirstMapsRPNHead(RPNHead):
    """An RPN on as many maps as its anchors have strides, which leaves the later ones to the RoI head."""

    def forward(self, x: tuple[Tensor, ...]) -> tuple[list[Tensor], ...]:
        return super().forward(x[: self.prior_generator.num_levels])
