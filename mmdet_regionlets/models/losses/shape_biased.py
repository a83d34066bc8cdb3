"""The regression loss of "Decouple ROI pooling", which weighs each box by how much its shape must change."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmdet.models.losses import SmoothL1Loss, smooth_l1_loss
from mmdet.registry import MODELS
from torch import Tensor, nn

from ...detection.losses import shape_bias
from ...errors import UserError
from ...ops.backends import numbers


@MODELS.register_module()
class ShapeBiasedSmoothL1Loss(SmoothL1Loss):
    """Smooth L1 times ``1 + (|t_w| + |t_h|) / 2``, where ``t`` is the log of the target's size ratio.

    MMDetection's targets are ``(t - target_means) / target_stds``. In a head, both are read from its ``bbox_coder``
    at each use. The arguments of those names are for a loss that stands alone, which refuses to run without
    ``target_stds``.

    A head tells its loss nothing, and a hook on module assignment would touch every model in the process. So the loss
    looks for its head on the call stack: the module that calls it or, until one has, the module that built it.
    """

    def __init__(
        self,
        beta: float = 1.0,
        reduction: str = 'mean',
        loss_weight: float = 1.0,
        target_means: Sequence[float] = (0, 0, 0, 0),
        target_stds: Sequence[float] | None = None,
    ) -> None:
        super().__init__(beta, reduction, loss_weight)
        self._given = target_means, target_stds
        # In a list, so that it does not become a submodule. It may not have its coder yet.
        self._head: list[nn.Module] = [*self._callers()][:1]
        for head in self._head:
            if hasattr(head, 'bbox_coder'):
                _coding_of(head)  # Refuses an unfit head while the config is built, not at the first step.

    @property
    def target_means(self) -> Sequence[float]:
        return self._coding()[0]

    @property
    def target_stds(self) -> Sequence[float]:
        return self._coding()[1]

    def forward(
        self, pred: Tensor, target: Tensor, weight: Tensor | None = None,
        avg_factor: float | Tensor | None = None, reduction_override: str | None = None,
    ) -> Tensor:  # fmt: skip
        """As ``SmoothL1Loss``'s, which would wait for the device to ask whether any weight is positive."""
        means, stds = (numbers(*values, target) for values in self._coding())
        bias = shape_bias(target * stds + means).expand_as(target)
        weight = bias if weight is None else bias * weight
        if not target.numel():  # The mean of nothing would be NaN.
            return pred.sum()
        reduction = reduction_override or self.reduction
        return self.loss_weight * smooth_l1_loss(pred, target, weight, reduction, avg_factor, beta=self.beta)

    def _coding(self) -> tuple[Sequence[float], Sequence[float]]:
        """The means and the standard deviations of the targets."""
        callers = [] if torch.compiler.is_compiling() else [*self._callers()]
        for head in (*callers, *self._head):
            if hasattr(head, 'bbox_coder') and any(module is self for module in head.modules()):
                if callers:
                    self._head = [head]
                return _coding_of(head)
        means, stds = self._given
        if stds is None:
            raise UserError("ShapeBiasedSmoothL1Loss finds no head with a bbox_coder; give it the coder's target_stds")
        return means, stds

    def _callers(self) -> Iterator[nn.Module]:
        """The other modules whose methods are running, the innermost first."""
        frame = inspect.currentframe()
        while frame is not None:
            if frame.f_code.co_varnames[:1] == ('self',):
                caller = frame.f_locals.get('self')
                if isinstance(caller, nn.Module) and caller is not self:
                    yield caller
            frame = frame.f_back


def _coding_of(head: Any) -> tuple[Sequence[float], Sequence[float]]:
    if getattr(head, 'reg_decoded_bbox', False) or not hasattr(head.bbox_coder, 'stds'):
        raise UserError('ShapeBiasedSmoothL1Loss needs DeltaXYWHBBoxCoder and reg_decoded_bbox=False')
    return head.bbox_coder.means, head.bbox_coder.stds
