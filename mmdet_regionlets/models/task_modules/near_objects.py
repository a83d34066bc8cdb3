from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures.bbox import bbox2roi, bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor


def near_objects(
    proposals: list[InstanceData], samples: list[Any], least_iou: float, count: int
) -> tuple[Tensor, Tensor, Tensor]:
    """At most ``count`` random proposals an image that overlap an object: RoIs, and the objects' boxes and labels."""
    chosen, boxes, labels = [], [], []
    for each, sample in zip(proposals, samples, strict=True):
        truth = sample.gt_instances
        # The empty box is for images with no object.
        overlap, nearest = bbox_overlaps(each.bboxes, F.pad(truth.bboxes, (0, 0, 0, 1))).max(1)
        (close,) = torch.where(overlap >= least_iou)
        close = close[torch.randperm(len(close))[:count].to(close.device)]
        chosen.append(each.bboxes[close])
        boxes.append(truth.bboxes[nearest[close]])
        labels.append(truth.labels[nearest[close]])
    return bbox2roi(chosen), torch.cat(boxes), torch.cat(labels)
