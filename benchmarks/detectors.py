"""The two detectors of `benchmarks.whole_detector`. Run as a program, one of them works on each request.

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
from safetensors.torch import load_file
from torch import Tensor, nn

from .measure import Work
from .peers import compiled_mmcv
from .workers import serve

SIZE = (600, 800)


class StockNeck(nn.Conv2d):
    def forward(self, stages: Any) -> Any:
        return super().forward(stages[1]).relu_(), stages[0]


class StockRPN(RPNHead):
    def forward(self, x: tuple[Tensor, ...]) -> Any:
        return super().forward(x[-1:])


def stock_model(cfg: Config) -> nn.Module:
    """Faster R-CNN on the same trunk, anchors and numbers of proposals."""
    cfg.model.neck = dict(type=StockNeck, in_channels=cfg.model.neck.in_channels, out_channels=256, kernel_size=1)
    cfg.model.rpn_head.type = StockRPN
    layer = dict(type='RoIAlign', output_size=7, sampling_ratio=0)
    if not compiled_mmcv():  # torchvision's compiled operators take the place of mmcv's.
        layer['use_torchvision'] = True
        extension = importlib.import_module('mmcv.ops.nms').ext_module
        extension.nms = lambda boxes, scores, iou_threshold, offset: torchvision.ops.nms(boxes, scores, iou_threshold)
    head = cfg.model.roi_head
    head.bbox_roi_extractor = dict(type='SingleRoIExtractor', roi_layer=layer, out_channels=256, featmap_strides=[16])
    head.bbox_head.update(type='Shared2FCBBoxHead', roi_feat_size=7)
    cfg.optim_wrapper.optimizer.pop('fused', None)
    return MODELS.build(cfg.model)


def our_model(cfg: Config) -> nn.Module:
    from mmdet_regionlets.engine.settings import speed_up

    speed_up(model := MODELS.build(cfg.model), cfg)
    return model


def work_of(side: str, task: str, config: str, weights: str, precision: str, device: str) -> Work:
    init_default_scope('mmdet')
    torch.manual_seed(0)
    cfg = Config(json.loads(Path(config).read_text()))
    model = (stock_model if side == 'stock' else our_model)(cfg)
    model.init_weights()
    model.to(device).backbone.load_state_dict(load_file(weights) if weights else {}, strict=False)
    cfg.optim_wrapper.optimizer.lr = 1e-8  # The proposals, and so the work, stay the same.
    if precision == 'bf16':
        on_gpu = dict(type='AmpOptimWrapper', dtype='bfloat16')
        cfg.optim_wrapper.update(dict(type='CpuAmpOptimWrapper') if device == 'cpu' else on_gpu)
    optimizer, image = (
        build_optim_wrapper(model.train(task == 'train'), cfg.optim_wrapper),
        torch.randint(255, (3, *SIZE)),
    )
    boxes, image = torch.tensor([[50.0, 80, 400, 500], [380, 200, 700, 420], [600, 40, 720, 160]]), image.byte()

    def batch() -> dict:
        meta = dict(img_shape=SIZE, ori_shape=SIZE, scale_factor=(1, 1))
        truth = InstanceData(bboxes=boxes, labels=torch.arange(3))
        return dict(inputs=[image], data_samples=[DetDataSample(metainfo=meta, gt_instances=truth)])

    @torch.no_grad()
    @torch.autocast(device, torch.bfloat16, enabled=precision == 'bf16')
    def predict() -> object:
        return model.extract_feat(image[None].to(device).float()) if task == 'trunk' else model.test_step(batch())

    return (lambda: model.train_step(batch(), optimizer)) if task == 'train' else predict


if __name__ == '__main__':
    serve(work_of)
