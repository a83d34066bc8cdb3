"""LocNet (Gidaris and Komodakis, 2016): a box from the probabilities of rows and columns, in place of a regression."""

from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmcv.ops import batched_nms
from mmdet.models import StandardRoIHead
from mmdet.models.utils import filter_scores_and_topk
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox2roi, bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor, nn

from ..errors import UserError
from ..models import RoIAlignExtractor
from ..models.task_modules.near_objects import near_objects
from ..ops.intervals import interval_targets, likeliest_interval

_POOLED = 14


class Localiser(nn.Module):
    """From a search region's feature to ``(R, x and y, 3, cells)`` logits, for one class a region."""

    def __init__(self, in_channels: int, channels: int, classes: int, cells: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(*(ConvModule(width, channels, 3, padding=1) for width in (in_channels, channels)))
        self.axes = nn.ModuleList(nn.Linear(channels * _POOLED, classes * 3 * cells) for _ in 'xy')
        self.cells = cells

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        x = self.convs(x)
        logits = torch.stack([fc(x.amax(across).flatten(1)) for fc, across in zip(self.axes, (2, 3), strict=True)], 1)
        return logits.unflatten(2, (-1, 3, self.cells))[torch.arange(len(x), device=x.device), :, labels].float()


def vote(boxes: Tensor, scores: Tensor, labels: Tensor, keep: Tensor) -> Tensor:
    """Each kept box as the mean, weighted by score, of its class's boxes that overlap it by a half or more."""
    weights = scores * (bbox_overlaps(boxes[keep], boxes) >= 0.5) * (labels[keep, None] == labels)
    total = weights.sum(1, keepdim=True)
    return torch.where(total > 0, (weights[..., None] * boxes).sum(1) / total, boxes[keep])


@MODELS.register_module()
class LocNetRoIHead(StandardRoIHead):
    """``bbox_head`` only recognises (``with_reg=False``). The best candidates are then localised and scored in turns.

    Args:
        search_scale: The search region is the candidate, enlarged by this factor.
        cells: The rows, and the columns, of a search region.
        channels: The width of the localiser's two convolutions.
        iterations: The turns. All their boxes go to NMS, and vote on its survivors.
        candidates: The pairs of a proposal and a class that are localised in an image.
        train_iou: The localiser learns from the proposals that overlap an object by at least this.
    """

    def __init__(
        self, search_scale: float = 1.8, cells: int = 28, channels: int = 512, iterations: int = 4,
        candidates: int = 300, train_iou: float = 0.4, loss_weight: float = 10.0, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(**kwargs)
        if self.bbox_head.with_reg or min(cells - 1, iterations, candidates) < 1:
            raise UserError('LocNetRoIHead needs bbox_head.with_reg=False, 2 cells, 1 iteration and 1 candidate')
        own = self.bbox_roi_extractor
        self.search = RoIAlignExtractor(own.out_channels, own.featmap_strides, _POOLED, box_scale=search_scale)
        self.localiser = Localiser(own.out_channels, channels, self.bbox_head.num_classes, cells)
        self.iterations, self.candidates = iterations, candidates
        self.train_iou, self.loss_weight = train_iou, loss_weight

    def _logits(self, x: tuple[Tensor, ...], rois: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """With each search region's start and extent, ``(R, x and y, 1)``."""
        extent = (rois[:, 3:] - rois[:, 1:3]).clamp(min=1) * self.search.box_scale
        start = (rois[:, 1:3] + rois[:, 3:] - extent) / 2
        return (
            self.localiser(self.search(x[: self.search.num_inputs], rois), labels),
            start[..., None],
            extent[..., None],
        )

    def localise(self, x: tuple[Tensor, ...], rois: Tensor, labels: Tensor) -> Tensor:
        logits, start, extent = self._logits(x, rois, labels)
        return (start + extent * likeliest_interval(logits)).transpose(1, 2).flatten(1)

    def loss(self, x: tuple[Tensor, ...], rpn_results_list: list[InstanceData], batch_data_samples: list[Any]) -> dict:
        count = max(1, int(self.bbox_sampler.num * self.bbox_sampler.pos_fraction))
        rois, truth, labels = near_objects(rpn_results_list, batch_data_samples, self.train_iou, count)
        logits, start, extent = self._logits(x, rois, labels)
        cells = logits.shape[3]
        targets = interval_targets((truth.unflatten(1, (2, 2)).transpose(1, 2) - start) / extent, cells)
        weights = torch.where(targets, cells / 2, cells / 2 / (cells - 1))  # A border weighs as much as all the rest.
        weights[:, :, 0] = 1
        loss = F.binary_cross_entropy_with_logits(logits, targets.float(), weights, reduction='sum')
        losses = super().loss(x, rpn_results_list, batch_data_samples)
        return dict(losses, loss_locnet=self.loss_weight * loss / max(1, logits.numel()))

    def predict_bbox(
        self, x: tuple[Tensor, ...], batch_img_metas: list[dict], rpn_results_list: list[InstanceData],
        rcnn_test_cfg: Any, rescale: bool = False,
    ) -> list[InstanceData]:  # fmt: skip
        results = []
        for image, (meta, proposals) in enumerate(zip(batch_img_metas, rpn_results_list, strict=True)):
            found = self._detect(tuple(level[image, None] for level in x), proposals.bboxes, meta, rcnn_test_cfg)
            if rescale:
                found.bboxes = found.bboxes / found.bboxes.new_tensor(meta['scale_factor']).repeat(2)
            results.append(found)
        return results

    def _detect(self, x: tuple[Tensor, ...], boxes: Tensor, meta: dict, cfg: Any) -> InstanceData:
        def recognise(boxes: Tensor) -> Tensor:
            return self._bbox_forward(x, bbox2roi([boxes]))['cls_score'].float().softmax(1)[:, :-1]

        scores, labels, index, _ = filter_scores_and_topk(recognise(boxes), cfg.score_thr, self.candidates)
        boxes, limit, turns = boxes[index], boxes.new_tensor(meta['img_shape'][1::-1]).repeat(2), []
        if not len(boxes):
            return InstanceData(bboxes=boxes, scores=scores, labels=labels)
        for _ in range(self.iterations):
            boxes = self.localise(x, bbox2roi([boxes]), labels).clamp(min=0).minimum(limit)
            turns.append((boxes, recognise(boxes).gather(1, labels[:, None])[:, 0], labels))
        boxes, scores, labels = map(torch.cat, zip(*turns, strict=True))
        kept, keep = (each[: cfg.max_per_img] for each in batched_nms(boxes, scores, labels, cfg.nms))
        found = InstanceData(bboxes=vote(boxes, scores, labels, keep), scores=kept[:, 4], labels=labels[keep])
        return found[found.scores > cfg.score_thr]
