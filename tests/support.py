"""Shared by the tests that need MMDetection."""

import subprocess
import sys
from pathlib import Path

import mmdet
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from mmengine.registry import init_default_scope
from mmengine.structures import InstanceData

from mmdet_regionlets.engine.config_tree import dicts
from mmdet_regionlets.engine.settings import load_config
from mmdet_regionlets.zoo.index import find_config

CHECKOUT = Path(__file__).resolve().parents[1]
STOCK_TOOLS = Path(mmdet.__file__).parent / '.mim' / 'tools'
REGIONLETS = Path(sys.executable).with_name('regionlets')
IN_PROCESS = {f'{role}_dataloader.num_workers': 0 for role in ('train', 'val', 'test')}


def build(**cfg):
    init_default_scope('mmdet')
    return MODELS.build(ConfigDict(cfg))


def zoo_config(name):
    return load_config(find_config(name))


def without_pretrained(model_cfg):
    for _, node in dicts(model_cfg):
        if isinstance(node.get('init_cfg'), dict) and node['init_cfg'].get('type') == 'Pretrained':
            node['init_cfg'] = None
    return model_cfg


def shake(module, scale=0.3):
    """Move every parameter off its start, so that the zero-initialised layers take part."""
    with torch.no_grad():
        for parameter in module.parameters():
            parameter += scale * torch.randn_like(parameter) / parameter[0].numel() ** 0.5
    return module


def sample(boxes, size=(96, 128)):
    boxes = torch.tensor(boxes, dtype=torch.float32).view(-1, 4)
    meta = dict(img_shape=size, ori_shape=size, pad_shape=size, scale_factor=(1, 1))
    truth = InstanceData(bboxes=boxes, labels=torch.zeros(len(boxes), dtype=torch.long))
    return DetDataSample(metainfo=meta, gt_instances=truth)


def proposed(*images):
    return [InstanceData(bboxes=torch.tensor(boxes).float().view(-1, 4)) for boxes in images]


def options(settings):
    return ['--cfg-options', *(f'{key}={value}'.replace(' ', '') for key, value in settings.items())]


def command(*words, check=True, **kwargs):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, timeout=400, **kwargs)
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done
