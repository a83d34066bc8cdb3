"""A detector's prediction for one image, as a module that ONNX can trace."""

from typing import Any

import torch
from mmcv.ops import RoIAlign
from mmdet.models import FasterRCNN
from torch import Tensor, nn

from ..detection import two_stage
from ..detection.box_stage import BoxTesting
from ..detection.edge_stage import EdgeTesting
from ..detection.structures import Frames
from ..errors import UserError
from ..models import FixedShapeFasterRCNN
from ..models.detectors.networks import networks_of, replace_roi_align
from ..models.detectors.part_rules import Unserved
from ..models.detectors.rules import testing_rules
from .pooling import OnnxPooling


class ExportedDetector(nn.Module):
    """From what `Preprocessing` gives to boxes in the original image, scores and labels, best first."""

    def __init__(self, detector: Any, min_score: float) -> None:
        super().__init__()
        if type(detector) not in (FasterRCNN, FixedShapeFasterRCNN):
            raise UserError(f'export takes a Faster R-CNN, not this {type(detector).__name__}')
        if not (detector.with_rpn and detector.with_roi_head):
            raise UserError('export takes a whole detector, with both an rpn_head and a roi_head')
        try:
            self.rules = testing_rules(detector)
        except Unserved as part:
            raise UserError(f'export takes what FixedShapeFasterRCNN serves, and not {part}') from part
        assert isinstance(self.rules.boxes, BoxTesting | EdgeTesting)
        if (suppression := self.rules.boxes.suppression).decay:
            raise UserError(
                'ONNX has plain NMS alone; pass --cfg-options model.test_cfg.rcnn.nms._delete_=True '
                f'model.test_cfg.rcnn.nms.iou_threshold={suppression.iou}'
            )
        replace_roi_align(detector.roi_head)
        for name, module in detector.named_modules():
            if isinstance(module, RoIAlign):
                raise UserError(
                    f"mmcv's RoIAlign has no ONNX form, and {name.partition('.roi_layers')[0]} uses it; "
                    'use RoIAlignExtractor there'
                )
            if type(module).__module__.startswith('mmcv.ops'):
                raise UserError(f"mmcv's {type(module).__name__} has no ONNX form, and {name} is one")
        self.detector, self.min_score = detector, min_score

    def forward(self, batch: Tensor, size: Tensor, original: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        frames = Frames(size[None], size[None], (original / size)[None])
        with OnnxPooling():
            found = two_stage.detect(networks_of(self.detector), self.rules, self.detector.extract_feat(batch), frames)
        boxes, scores, labels = (each[0] for each in found)
        (keep,) = torch.where(scores >= self.min_score)
        return boxes[keep].clamp(min=0).minimum(original.repeat(2)), scores[keep], labels[keep]
