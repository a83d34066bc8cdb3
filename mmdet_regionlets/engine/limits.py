"""Raising a recipe's limits on proposals, sampled boxes and detections until they cover a crowded image.

A limit is open while the model has the value that ``recipe.limits`` has in the same place. So the model can be built
without any data, and a limit that the user has set stays.
"""

from typing import Any

from mmengine.config import Config

from .config_tree import UNSET, assign, leaves, lookup
from .request import Request

# What each object needs. Many anchors fire on one object, and an unseen image may be fuller than any in training.
_FOR_EACH_OBJECT = {
    'train_cfg.rpn.sampler.num': 2,
    'train_cfg.rpn_proposal.nms_pre': 8,
    'train_cfg.rpn_proposal.max_per_img': 3,
    'train_cfg.rcnn.sampler.num': 2,
    'test_cfg.rpn.nms_pre': 10,
    'test_cfg.rpn.max_per_img': 5,
    'test_cfg.rcnn.max_per_img': 3,
}
_ROI_SAMPLER = 'train_cfg.rcnn.sampler'


def _at(tree: Any, path: str) -> Any:
    for key in path.split('.'):
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def heed_own_limits(cfg: Config, request: Request) -> None:
    """Close each limit that the user set in the model, and give the model each that was set in ``recipe.limits``."""
    for key, least in leaves(cfg.recipe.get('limits') or {}, 'recipe.limits').items():
        in_model = key.replace('recipe.limits', 'model', 1)
        if request.rank(in_model) > request.rank(key) or in_model in request.options:
            assign(cfg, key, None)
        elif request.rank(key) > request.rank(in_model) and least is not None and lookup(cfg, in_model) != UNSET:
            assign(cfg, in_model, least)


def raise_test_limits(cfg: Config, objects: int) -> None:
    """Let trained weights find that many objects in an image."""
    for path, factor in _FOR_EACH_OBJECT.items():
        if path.startswith('test_cfg.') and (limit := _at(cfg.model, path)) and limit > 0:
            assign(cfg.model, path, max(limit, factor * objects))


def apply_limits(cfg: Config, objects: int) -> None:
    """Raise the open limits to what an image with that many objects needs."""

    def is_open(path: str) -> bool:
        least = _at(cfg.recipe.get('limits'), path)
        return least is not None and _at(cfg.model, path) == least

    if is_open(f'{_ROI_SAMPLER}.num') and is_open(f'{_ROI_SAMPLER}.pos_fraction'):
        sampler = _at(cfg.model, _ROI_SAMPLER)
        if objects > sampler['num'] * sampler['pos_fraction']:  # More positives cost nothing; more boxes do.
            sampler['pos_fraction'] = max(sampler['pos_fraction'], 0.5)
    for path, factor in _FOR_EACH_OBJECT.items():
        if is_open(path):
            parent, _, key = path.rpartition('.')
            _at(cfg.model, parent)[key] = max(_at(cfg.model, path), factor * objects)
