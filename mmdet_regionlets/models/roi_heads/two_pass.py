from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import StandardRoIHead
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi
from mmengine.structures import InstanceData
from torch import Tensor

from ...errors import UserError
from ..roi_extractors.base import BoxNetwork, positive_pair
from ..roi_extractors.roi_align import RoIAlignExtractor
from ..task_modules.near_objects import near_objects


@MODELS.register_module()
class TwoPassRoIHead(StandardRoIHead):
    """A small network moves each proposal onto its object. The extractor and the box head then read the moved box.

    Args:
        first_size: The side of the RoIAlign feature that the first pass reads.
        first_box_scale: It reads the proposal enlarged by this factor.
        first_channels: The width of its two hidden layers.
        first_iou: It learns from the proposals that overlap an object by at least this.
    """

    def __init__(
        self, bbox_roi_extractor: dict, first_size: int = 5, first_box_scale: float = 1.5,
        first_channels: int = 256, first_iou: float = 0.4, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(bbox_roi_extractor=bbox_roi_extractor, **kwargs)
        if not isinstance(first_iou, int | float) or not 0 < first_iou < 1:
            raise UserError(f'first_iou must be a number between 0 and 1, not {first_iou!r}')
        own, self.first_iou = self.bbox_roi_extractor, first_iou
        self.first_extractor = RoIAlignExtractor(
            own.out_channels, own.featmap_strides, finest_scale=own.finest_scale, box_scale=first_box_scale
        )
        size = positive_pair('first_size', first_size)
        self.first_pass = BoxNetwork(own.out_channels, [first_channels] * 2, 4, size)

    def first_deltas(self, x: tuple[Tensor, ...], rois: Tensor) -> Tensor:
        return self.first_pass(*self.first_extractor.locate(x[: self.first_extractor.num_inputs], rois))

    @torch.no_grad()
    def refine(self, x: tuple[Tensor, ...], rois: Tensor) -> Tensor:
        """``(R, 4)``: the moved boxes, which may reach past the image."""
        return self.bbox_head.bbox_coder.decode(rois[:, 1:], self.first_deltas(x, rois))

    def _refined(self, x: tuple[Tensor, ...], proposals: list[InstanceData]) -> list[InstanceData]:
        boxes = [each.bboxes for each in proposals]
        moved = self.refine(x, bbox2roi(boxes))
        return [InstanceData(bboxes=part) for part in moved.split([*map(len, boxes)])]

    def _first_loss(self, x: tuple[Tensor, ...], proposals: list[InstanceData], samples: list[Any]) -> Tensor:
        """Smooth L1 on at most half as many proposals as the second pass samples, on the scale of its loss."""
        count = self.bbox_sampler.num
        rois, truth, _ = near_objects(proposals, samples, self.first_iou, count // 2)
        targets = self.bbox_head.bbox_coder.encode(rois[:, 1:], truth)
        return F.smooth_l1_loss(self.first_deltas(x, rois), targets, reduction='sum') / (count * len(samples))

    def loss(self, x: tuple[Tensor, ...], rpn_results_list: list[InstanceData], batch_data_samples: list[Any]) -> dict:
        # Before `refine`, or autocast may keep copies of the weights that pass on no gradient.
        first = self._first_loss(x, rpn_results_list, batch_data_samples)
        return dict(super().loss(x, self._refined(x, rpn_results_list), batch_data_samples), loss_first=first)

    def forward(self, x: tuple[Tensor, ...], rpn_results_list: list[InstanceData], *args: Any, **kwargs: Any) -> tuple:
        return super().forward(x, self._refined(x, rpn_results_list), *args, **kwargs)

    def predict_bbox(
        self, x: tuple[Tensor, ...], batch_img_metas: list[dict], rpn_results_list: list[InstanceData],
        *args: Any, **kwargs: Any,
    ) -> list[InstanceData]:  # fmt: skip
        return super().predict_bbox(x, batch_img_metas, self._refined(x, rpn_results_list), *args, **kwargs)
