"""YOLOv2's anchors, loss and decoding.

A prediction is ``(x, y, w, h, objectness, classes...)``: logits of the centre's place in its cell, logs of the size
over the anchor's, and logits. An image has ``H * W * A`` of them, for ``A`` anchors.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.utils import filter_scores_and_topk
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..errors import UserError

_PRIOR_WEIGHT = 0.01
_MOST_LOG = 10  # Keeps an untrained size finite.


def _box_loss(raw: Tensor, place: Tensor, log_size: Tensor) -> Tensor:
    """Darknet adds the error of a sigmoid straight to its logit, which is the gradient of the cross entropy."""
    centre = F.binary_cross_entropy_with_logits(raw[:, :2], place, reduction='none')
    return (centre + (raw[:, 2:4] - log_size).square() / 2).sum(1)


@MODELS.register_module()
class YOLOv2Head(BaseDenseHead):
    """One prediction answers for each object: that of its centre's cell, and of the anchor most like it in shape.

    Args:
        anchors: Widths and heights, in cells.
        object_weight: Of the objectness of those predictions, whose target is their IoU. The others' weight is 1.
        ignore_iou: Other predictions that overlap an object by more than this are not taught to be background.
        prior_images: For so many images at the start, the other predictions are drawn to their anchors.
    """

    def __init__(
        self, num_classes: int, in_channels: int, anchors: Sequence[Sequence[float]], featmap_stride: int = 32,
        object_weight: float = 5.0, ignore_iou: float = 0.6, prior_images: int = 12800,
        train_cfg: Any = None, test_cfg: Any = None, init_cfg: dict | None = None,
    ) -> None:  # fmt: skip
        super().__init__(init_cfg or dict(type='Normal', layer='Conv2d', std=0.01))
        if not anchors or not all(isinstance(each, Sequence) and len(each) == 2 and min(each) > 0 for each in anchors):
            raise UserError(f'anchors must be pairs of a positive width and height, not {anchors}')
        self.num_classes, self.anchors, self.stride = num_classes, [*map(list, anchors)], featmap_stride
        self.object_weight, self.ignore_iou, self.prior_images = object_weight, ignore_iou, prior_images
        self.train_cfg, self.test_cfg = train_cfg, test_cfg
        self.conv = nn.Conv2d(in_channels, len(anchors) * (5 + num_classes), 1)
        self.seen: Tensor
        self.register_buffer('seen', torch.tensor(0))

    def forward(self, x: Sequence[Tensor]) -> tuple[list[Tensor]]:
        return ([self.conv(x[-1])],)

    def _read(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The predictions of each image, and their boxes in pixels."""
        raw = outputs.float().movedim(1, -1).unflatten(3, (len(self.anchors), -1))
        y, x = torch.meshgrid(*(torch.arange(side, device=raw.device) for side in raw.shape[1:3]), indexing='ij')
        centre = torch.stack([x, y], 2)[:, :, None] + raw[..., :2].sigmoid()
        half = raw.new_tensor(self.anchors) * raw[..., 2:4].clamp(max=_MOST_LOG).exp() / 2
        return raw.flatten(1, 3), self.stride * torch.cat([centre - half, centre + half], 4).flatten(1, 3).detach()

    def assign(self, boxes: Tensor, height: int, width: int) -> tuple[Tensor, ...]:
        """Which objects are answered for, by which predictions, and the targets of their places and log sizes."""
        anchors, cells = boxes.new_tensor(self.anchors), boxes / self.stride
        size, centre = (cells[:, 2:] - cells[:, :2]).clamp(min=1e-3), (cells[:, :2] + cells[:, 2:]) / 2
        shared = size[:, None].minimum(anchors).prod(2)
        anchor = (shared / (size.prod(1, keepdim=True) + anchors.prod(1) - shared)).argmax(1)
        cell = centre.floor().clamp(min=0).minimum(boxes.new_tensor([width - 1, height - 1]))
        index = (cell[:, 1] * width + cell[:, 0]).long() * len(anchors) + anchor
        order = torch.arange(len(boxes), device=boxes.device)
        last = index.new_zeros(height * width * len(anchors)).scatter_reduce(0, index, order, 'amax')
        # Where several objects fall on the same cell and anchor, the last of them gets that prediction.
        (own,) = torch.where(last[index] == order)
        return own, index[own], (centre - cell)[own].clamp(0, 1), (size / anchors[anchor])[own].log()

    def _image_losses(self, raw: Tensor, boxes: Tensor, truth: Any, crowds: Any, grid: Sequence[int]) -> Tensor:
        own, index, place, log_size = self.assign(truth.bboxes, *grid)
        overlaps = F.pad(bbox_overlaps(boxes, truth.bboxes), (0, 1))
        weights, targets = (overlaps.amax(1) <= self.ignore_iou).float(), torch.zeros_like(raw[:, 4])
        if crowds is not None:
            weights *= (bbox_overlaps(boxes, crowds.bboxes, 'iof') <= 0.5).all(1)
        weights[index], targets[index] = self.object_weight, overlaps[index, own]
        objectness = F.binary_cross_entropy_with_logits(raw[:, 4], targets, weights, reduction='sum')

        area = (truth.bboxes[own, 2:] - truth.bboxes[own, :2]).prod(1) / (grid[0] * grid[1] * self.stride**2)
        places, log_sizes = torch.full_like(raw[:, :2], 0.5), torch.zeros_like(raw[:, :2])
        weights = torch.full_like(targets, _PRIOR_WEIGHT) * (self.seen < self.prior_images)
        places[index], log_sizes[index], weights[index] = place, log_size, 2 - area
        classes = F.cross_entropy(raw[index, 5:], truth.labels[own], reduction='sum')
        return torch.stack([objectness, (weights * _box_loss(raw, places, log_sizes)).sum(), classes])

    def loss_by_feat(
        self, outputs: list[Tensor], batch_gt_instances: list, batch_img_metas: list[dict],
        batch_gt_instances_ignore: list | None = None,
    ) -> dict[str, Tensor]:  # fmt: skip
        crowds = batch_gt_instances_ignore or [None] * len(batch_gt_instances)
        images = zip(*self._read(outputs[0]), batch_gt_instances, crowds, strict=True)
        losses = torch.stack([self._image_losses(*image, outputs[0].shape[2:]) for image in images]).mean(0)
        self.seen += self.training * len(batch_gt_instances) * get_world_size()
        return dict(zip(('loss_object', 'loss_bbox', 'loss_cls'), losses, strict=True))

    def predict_by_feat(
        self, outputs: list[Tensor], batch_img_metas: list[dict], cfg: Any = None, rescale: bool = False,
        with_nms: bool = True,
    ) -> list[InstanceData]:  # fmt: skip
        cfg, results = cfg or self.test_cfg, []
        for raw, boxes, meta in zip(*self._read(outputs[0]), batch_img_metas, strict=True):
            scores = raw[:, 4:5].sigmoid() * raw[:, 5:].softmax(1)
            scores, labels, index, _ = filter_scores_and_topk(scores, cfg.score_thr, cfg.nms_pre)
            boxes = boxes[index].clamp(min=0).minimum(boxes.new_tensor(meta['img_shape'][1::-1]).repeat(2))
            found = InstanceData(bboxes=boxes, scores=scores, labels=labels)
            results.append(self._bbox_post_process(found, cfg, rescale, with_nms, meta))
        return results
