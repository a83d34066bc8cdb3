"""The detectors of `benchmarks.whole_detector`. Run as a program, one of them works on each request.

The stock one is built from MMDetection's modules alone, and this package is never imported beside it.
"""

import importlib
import json
from pathlib import Path
from typing import Any

import torch
import torchvision
from mmdet.models import RPNHead
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torch import Tensor, nn

from .measure import Work
from .peers import compiled_mmcv
from .workers import serve

# For each step, the images' long sides over their short ones, and whether they stand upright. A loader groups them so.
STEPS = [
    ((4 / 3, 1.5, 4 / 3, 1.25), False),
    ((1.5, 4 / 3, 1.4, 1.5), True),
    ((16 / 9, 4 / 3, 1.5, 1.0), False),
    ((1.0, 4 / 3, 4 / 3, 1.2), False),
    ((1.25, 1.1, 4 / 3, 4 / 3), True),
    ((1.5, 1.42, 4 / 3, 1.6), False),
]


class StockNeck(nn.Conv2d):
    def forward(self, stages: Any) -> Any:
        return super().forward(stages[1]).relu_(), stages[0]


class StockRPN(RPNHead):
    def forward(self, x: tuple[Tensor, ...]) -> Any:
        return super().forward(x[-1:])


def stock_model(cfg: Config) -> nn.Module:
    """Faster R-CNN with RoIAlign and two FC layers, on the same trunk, anchors and numbers of proposals."""
    model, head = cfg.model, cfg.model.roi_head
    model.type = 'FasterRCNN'
    if model.neck.type == 'DilatedStageNeck':
        model.neck = dict(type=StockNeck, in_channels=model.neck.in_channels, out_channels=256, kernel_size=1)
        model.rpn_head.type = StockRPN
    if model.rpn_head.anchor_generator.type == 'FittedAnchorGenerator':
        model.rpn_head.anchor_generator.type = 'AnchorGenerator'
    layer = dict(type='RoIAlign', output_size=7, sampling_ratio=0)
    if not compiled_mmcv():  # torchvision's compiled operators take the place of mmcv's.
        layer['use_torchvision'] = True
        extension = importlib.import_module('mmcv.ops.nms').ext_module
        extension.nms = lambda boxes, scores, iou_threshold, offset: torchvision.ops.nms(boxes, scores, iou_threshold)
    maps = {key: head.bbox_roi_extractor[key] for key in ('out_channels', 'featmap_strides')}
    head.bbox_roi_extractor = dict(type='SingleRoIExtractor', roi_layer=layer, **maps)
    head.bbox_head.update(type='Shared2FCBBoxHead', roi_feat_size=7)
    cfg.optim_wrapper.optimizer.pop('fused', None)
    return MODELS.build(model)


def our_model(cfg: Config) -> nn.Module:
    from mmdet_regionlets.engine.settings import speed_up

    speed_up(model := MODELS.build(cfg.model), cfg)
    return model


def batch_of(ratios: tuple[float, ...], upright: bool, scale: tuple[int, int], most_objects: int) -> dict:
    """What a loader gives for images of these shapes, resized to fit ``scale``."""
    inputs, samples = [], []
    for ratio in ratios:
        short = min(scale[1], scale[0] / ratio)
        size = (round(short * ratio), round(short)) if upright else (round(short), round(short * ratio))
        count, extent = int(torch.randint(most_objects, ())) + 1, torch.tensor(size[::-1])
        sides = extent * (0.05 + 0.6 * torch.rand(count, 2))
        starts = (extent - sides) * torch.rand(count, 2)
        truth = InstanceData(bboxes=torch.cat([starts, starts + sides], 1), labels=torch.randint(20, (count,)))
        meta = dict(img_shape=size, ori_shape=size, scale_factor=(1, 1))
        samples.append(DetDataSample(metainfo=meta, gt_instances=truth))
        inputs.append(torch.randint(255, (3, *size), dtype=torch.uint8))
    return dict(inputs=inputs, data_samples=samples)


def work_of(side: str, task: str, images: str, config: str, precision: str, device: str) -> Work:
    """One pass over `STEPS`, from a loader's batches to detections or to updated weights."""
    init_default_scope('mmdet')
    torch.manual_seed(0)
    cfg = Config(json.loads(Path(config).read_text()))
    batches = [batch_of(ratios[: int(images)], upright, cfg.scale, cfg.most_objects) for ratios, upright in STEPS]
    model = (stock_model if side == 'stock' else our_model)(cfg)
    model.init_weights()
    for name, weight in model.backbone.named_parameters():
        if name.endswith('.weight') and not weight.any():  # Products of zeros would be faster than real ones.
            nn.init.constant_(weight, 0.2)
    model.to(device).train(task == 'train')
    cfg.optim_wrapper.optimizer.lr = 1e-8  # The proposals, and so the work, stay the same.
    optimizer = build_optim_wrapper(model, cfg.optim_wrapper)
    if precision == 'amp' and device != 'cpu':
        optimizer = build_optim_wrapper(model, dict(cfg.optim_wrapper, type='AmpOptimWrapper', loss_scale=64.0))
    autocast = torch.autocast(device, enabled=precision == 'amp')

    def train() -> None:
        for batch in batches:
            with autocast:
                losses = model.train_step(dict(batch), optimizer)
            for loss in losses.values():  # As mmengine's runner does.
                loss.item()

    @torch.no_grad()
    def predict() -> None:
        for batch in batches:
            with autocast:
                model.test_step(dict(batch))

    (work := train if task == 'train' else predict)()
    return work


if __name__ == '__main__':
    serve(work_of)
