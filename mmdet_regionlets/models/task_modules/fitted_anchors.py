from collections.abc import Sequence
from typing import Any

from mmdet.models.task_modules import AnchorGenerator
from mmdet.registry import TASK_UTILS


@TASK_UTILS.register_module()
class FittedAnchorGenerator(AnchorGenerator):
    """``AnchorGenerator`` whose ``scales`` and ``ratios``, where left out, a recipe fits to the data."""

    def __init__(
        self, scales: Sequence[float] = (4, 5.66), ratios: Sequence[float] = (0.5, 1, 2), **kwargs: Any
    ) -> None:
        super().__init__(scales=list(scales), ratios=list(ratios), **kwargs)
