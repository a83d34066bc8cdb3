"""Faster R-CNN's prediction with no shape that depends on a score: a box that is dropped gets a score of -1."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import FasterRCNN, RPNHead, StandardRoIHead
from torch import Tensor, nn

from .. import ops
from ..errors import UserError
from ..models import DecoupledRoIHead, TwoPassRoIHead


@torch.library.custom_op('mmdet_regionlets::suppress', mutates_args=())
def suppress(boxes: Tensor, scores: Tensor, threshold: float, most: int) -> Tensor:
    """NMS within each group of ``(G, N, 4)`` boxes: their scores, with -1 for all but ``most`` survivors."""
    out = torch.full_like(scores, -1)
    for group, own in enumerate(scores):
        keep = ops.nms(boxes[group], own, threshold)[:most]
        out[group, keep] = own[keep]
    return out


@suppress.register_fake
def _(boxes: Tensor, scores: Tensor, *_: Any) -> Tensor:
    return scores.new_empty(scores.shape)


def _threshold(nms: dict) -> float:
    if nms.get('type', 'nms') != 'nms' or not set(nms) <= {'type', 'iou_threshold'}:
        raise UserError(
            f'ONNX has plain NMS alone, not {dict(nms)}; pass --cfg-options model.test_cfg.rcnn.nms._delete_=True '
            'model.test_cfg.rcnn.nms.iou_threshold=0.3'
        )
    return nms['iou_threshold']


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The ``count`` highest scores, filled up with -1, and their indices."""
    best, index = F.pad(scores, (0, count), value=-1).topk(count)
    return best, index * (best >= 0)


def _decode(coder: Any, priors: Tensor, deltas: Tensor, size: Tensor) -> Tensor:
    boxes = coder.decode(priors, deltas).view(priors.shape[0], -1, 4)
    return boxes.clamp(min=0).minimum(size.repeat(2)) if coder.clip_border else boxes


class TwoStage(nn.Module):
    """From what `Preprocessing` gives to boxes in the original image, scores and labels, best first."""

    def __init__(self, detector: Any, min_score: float) -> None:
        super().__init__()
        if not (
            type(detector) is FasterRCNN
            and isinstance(detector.rpn_head, RPNHead)
            and type(detector.roi_head) in (StandardRoIHead, DecoupledRoIHead, TwoPassRoIHead)
            and detector.rpn_head.use_sigmoid_cls
            and not (detector.roi_head.with_mask or detector.roi_head.bbox_head.custom_cls_channels)
        ):
            name = type(detector).__name__
            raise UserError(f'export takes a FasterRCNN with a standard, decoupled or two-pass head, not this {name}')
        for module in detector.modules():
            if type(module).__module__.startswith('mmcv.ops'):
                raise UserError(
                    f"mmcv's {type(module).__name__} has no ONNX form; use this package's own module for it"
                )
        self.detector, self.min_score = detector, min_score
        self.rpn, self.rcnn = detector.rpn_head.test_cfg, detector.roi_head.test_cfg
        self.thresholds = _threshold(self.rpn.nms), _threshold(self.rcnn.nms)

    def _propose(self, maps: tuple[Tensor, ...], size: Tensor) -> tuple[Tensor, Tensor]:
        head, cfg, levels = self.detector.rpn_head, self.rpn, []
        for level, (logits, deltas) in enumerate(zip(*head(maps), strict=True)):
            anchors = head.prior_generator.single_level_grid_priors(logits.shape[2:], level, device='cpu')
            scores, index = _best(logits.permute(0, 2, 3, 1).flatten().sigmoid(), cfg.nms_pre)
            deltas = deltas.permute(0, 2, 3, 1).reshape(-1, 4)
            levels.append((_decode(head.bbox_coder, anchors[index], deltas[index], size)[:, 0], scores))
        boxes, scores = map(torch.stack, zip(*levels, strict=True))
        if cfg.get('min_bbox_size', -1) >= 0:
            scores = torch.where((boxes[..., 2:] - boxes[..., :2]).amin(2) > cfg.min_bbox_size, scores, -1)
        scores, index = _best(suppress(boxes, scores, self.thresholds[0], cfg.max_per_img).flatten(), cfg.max_per_img)
        return boxes.flatten(0, 1)[index], scores >= 0

    def forward(self, batch: Tensor, size: Tensor, original: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps, head, cfg = self.detector.extract_feat(batch), self.detector.roi_head, self.rcnn
        proposals, real = self._propose(maps, size)
        if isinstance(head, TwoPassRoIHead):
            proposals = head.refine(maps, F.pad(proposals, (1, 0)))
        found = head._bbox_forward(maps, F.pad(proposals, (1, 0)))
        scores = found['cls_score'].softmax(1)[:, :-1].T
        scores = torch.where(real & (scores > cfg.score_thr) & (scores >= self.min_score), scores, -1)
        boxes = _decode(head.bbox_head.bbox_coder, proposals, found['bbox_pred'], size) * (original / size).repeat(2)
        boxes = boxes.transpose(0, 1).expand(*scores.shape, 4)
        most = cfg.max_per_img if cfg.max_per_img > 0 else scores.numel()
        scores, index = _best(suppress(boxes, scores, self.thresholds[1], most).flatten(), most)
        (keep,) = torch.where(scores >= 0)
        boxes = boxes.flatten(0, 1)[index[keep]].clamp(min=0).minimum(original.repeat(2))
        return boxes, scores[keep], index[keep] // proposals.shape[0]
