"""Models from the zoo's configs, and samples to feed them."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config, ConfigDict
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData
from torch import nn

from mmdet_regionlets.engine.config_tree import dicts
from mmdet_regionlets.engine.settings import load_config
from mmdet_regionlets.zoo.index import find_config


def build(**cfg: Any) -> Any:
    """The registered module that ``cfg`` describes."""
    init_default_scope('mmdet')
    return MODELS.build(ConfigDict(cfg))


def zoo_config(name: str) -> Config:
    return load_config(find_config(name))


def without_pretrained(model_cfg: Any) -> Any:
    """Change ``model_cfg`` in place, so that initialising the model downloads nothing."""
    for _, node in dicts(model_cfg):
        if isinstance(node.get('init_cfg'), dict) and node['init_cfg'].get('type') == 'Pretrained':
            node['init_cfg'] = None
        if node.get('type') == 'TimmTrunk':
            node['pretrained'] = False
    return model_cfg


def shake(module: nn.Module, scale: float = 0.3) -> nn.Module:
    """Move every parameter off its start, so that the zero-initialised layers take part."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.add_(scale * torch.randn_like(parameter) / parameter[0].numel() ** 0.5)
    return module


def sample(boxes: Sequence, size: tuple[int, int] = (96, 128)) -> DetDataSample:
    """The labels of an image of ``size`` (height, width), whose ``boxes`` are all of the first class."""
    corners = torch.tensor(boxes, dtype=torch.float32).view(-1, 4)
    meta = dict(img_shape=size, ori_shape=size, pad_shape=size, scale_factor=(1, 1))
    truth = InstanceData(bboxes=corners, labels=torch.zeros(len(corners), dtype=torch.long))
    return DetDataSample(metainfo=meta, gt_instances=truth)
