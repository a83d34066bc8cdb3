"""Online hard example mining (Shrivastava et al., 2016), as R-FCN uses it."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.task_modules import RandomSampler
from mmdet.registry import TASK_UTILS
from torch import Tensor


@TASK_UTILS.register_module()
class HardExampleSampler(RandomSampler):
    """The ``num`` RoIs of an image with the highest class loss plus box loss.

    MMDetection's ``OHEMSampler`` ranks by the class loss alone, and keeps a fixed share of objects.
    """

    def __init__(self, num: int, context: Any, add_gt_as_proposals: bool = True) -> None:
        super().__init__(num, pos_fraction=1, add_gt_as_proposals=add_gt_as_proposals)
        self.context = context

    def sample(self, assign_result: Any, pred_instances: Any, gt_instances: Any, **kwargs: Any) -> Any:
        return super().sample(assign_result, pred_instances, gt_instances, truth=gt_instances.bboxes, **kwargs)

    @torch.no_grad()
    def _losses(self, assigned: Any, boxes: Tensor, feats: list[Tensor], truth: Tensor) -> Tensor:
        head, objects = self.context.bbox_head, assigned.gt_inds > 0
        found = self.context._bbox_forward(feats, F.pad(boxes, (1, 0)))
        labels = torch.where(objects, assigned.labels, head.num_classes)
        losses = head.loss_cls(found['cls_score'].float(), labels, reduction_override='none')
        if objects.any():
            deltas = found['bbox_pred'].float().unflatten(1, (-1, 4)).expand(-1, head.num_classes, -1)
            targets = head.bbox_coder.encode(boxes[objects], truth[assigned.gt_inds[objects] - 1])
            deltas = deltas[objects, labels[objects]]
            losses[objects] += head.loss_bbox(deltas, targets, reduction_override='none').sum(1)
        return losses

    def _sample_pos(self, assign_result: Any, num_expected: int, bboxes: Tensor, **kwargs: Any) -> Tensor:
        """Marks the easy RoIs as ignored, which leaves the random sampler no choice."""
        (candidates,) = torch.where(assign_result.gt_inds >= 0)
        if len(candidates) > self.num:
            losses = self._losses(assign_result, bboxes, **kwargs)[candidates]
            assign_result.gt_inds[candidates[losses.argsort(descending=True, stable=True)[self.num :]]] = -1
        return super()._sample_pos(assign_result, num_expected)
