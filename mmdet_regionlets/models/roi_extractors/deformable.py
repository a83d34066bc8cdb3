from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor

from ... import ops
from .base import BoxNetwork, RoIExtractor, positive_pair


@MODELS.register_module()
class DeformableRoIExtractor(RoIExtractor):
    """Deformable RoI pooling (Dai et al., 2017): FC layers move each bin.

    Args:
        sampling_ratio: Samples along a bin's side.
        gamma: Scales the offsets, which are in widths and heights of the box.
    """

    def __init__(
        self,
        out_channels: int,
        featmap_strides: Sequence[float],
        output_size: int | Sequence[int] = 7,
        sampling_ratio: int = 4,
        gamma: float = 0.1,
        hidden_channels: Sequence[int] = (1024, 1024),
        **kwargs: Any,
    ) -> None:
        super().__init__(out_channels, featmap_strides, positive_pair('output_size', output_size), **kwargs)
        self.sampling_ratio, self.gamma = positive_pair('sampling_ratio', sampling_ratio)[0], gamma
        self.offsets = BoxNetwork(out_channels, hidden_channels, 2 * self.output_size[0] * self.output_size[1])

    def pool(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        offsets = self.gamma * self.offsets(sources, boxes).unflatten(1, (*self.output_size, 2))
        return ops.deformable_roi_pool(sources, boxes, offsets, self.sampling_ratio)
