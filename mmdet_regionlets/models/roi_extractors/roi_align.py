from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from ... import ops
from .base import RoIExtractor, positive_pair


@MODELS.register_module()
class RoIAlignExtractor(RoIExtractor):
    """RoIAlign, the baseline. Unlike ``SingleRoIExtractor`` it keeps boxes in float32, and honours
    ``roi_scale_factor`` on a single level."""

    def __init__(
        self,
        out_channels: int,
        featmap_strides: Sequence[float],
        output_size: int | Sequence[int] = 7,
        sampling_ratio: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(out_channels, featmap_strides, positive_pair('output_size', output_size), **kwargs)
        self.sampling_ratio = sampling_ratio

    def pool(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        return ops.roi_align(sources, boxes, self.output_size, self.sampling_ratio)
