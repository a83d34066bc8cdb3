"""The settings of one run, and the keys by which finished work is recognised."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config

from ..engine.config_tree import dicts
from ..engine.settings import fit_head_input, load_config, override
from ..errors import UserError
from ..paths import ROOT, StrPath

STRIDE = 16


def settings(config: StrPath | None, classes: int, options: Mapping[str, Any] | None) -> Config:
    """The protocol with the RoI head of ``config``, or with its own: RoIAlign."""
    cfg = load_config(ROOT / 'configs' / '_base_' / 'head-study.py')
    if config is not None:
        head = load_config(config).get('model', {}).get('roi_head')
        if not head or not isinstance(head.get('bbox_head'), dict) or head.get('mask_head') or head.get('shared_head'):
            raise UserError(f'{config} has no RoI head of one stage, for boxes alone, so it cannot be studied')
        for key in ('trunk', 'cls_trunk'):  # These were pretrained on other maps; fresh FC layers take their place.
            if (trunk := head.bbox_head.get(key)) and (trunk.get('init_cfg') or trunk.type == 'ResNetStageTrunk'):
                del head.bbox_head[key]
        cfg.model.roi_head = head
    override(cfg, options)
    channels, head = cfg.model.neck.out_channels, cfg.model.roi_head
    for key, node in dicts(head):
        if key.endswith('roi_extractor'):
            node.update(out_channels=channels, featmap_strides=[STRIDE])
    head.bbox_head.update(in_channels=channels, num_classes=classes)
    fit_head_input(cfg)
    return cfg


def key_of(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def proposal_settings(cfg: Config) -> list[Any]:
    model = cfg.model
    return [model.rpn_head, model.train_cfg.rpn, model.train_cfg.rpn_proposal, cfg.rpn_schedule]


def map_settings(cfg: Config) -> list[Any]:
    return [cfg.image_size, cfg.model.data_preprocessor, cfg.model.backbone]
