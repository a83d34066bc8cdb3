"""MMDetection's coders, assigners, samplers and NMS as the rules of `detection`, or else `Unserved`."""

import functools
from typing import Any

from mmdet.models.task_modules import BboxOverlaps2D, DeltaXYWHBBoxCoder, MaxIoUAssigner, RandomSampler

from ...detection.boxes import Coder
from ...detection.matching import Matcher
from ...detection.sampling import Sampler
from ...detection.suppression import Decay, Suppression


class Unserved(Exception):
    """The message names the part or the setting."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise Unserved(what)


def require_methods(part: Any, names: str, *classes: type) -> None:
    """``part`` has these methods as one of the classes has them."""
    replaced = vars(part).keys() & names.split()
    kind: type = type(part)
    if name := _overridden(kind, names, classes) or min(replaced, default=None):
        raise Unserved(f'{kind.__name__}.{name}')


@functools.cache
def _overridden(kind: type, names: str, classes: tuple[type, ...]) -> str | None:
    bases = [each for each in classes if issubclass(kind, each)]
    return next(
        (name for name in names.split() if all(getattr(kind, name) is not getattr(each, name) for each in bases)), None
    )


def require_type(part: Any, *classes: type) -> None:
    require(type(part) in classes, type(part).__name__)


def coder_of(head: Any) -> Coder:
    require_type(coder := head.bbox_coder, DeltaXYWHBBoxCoder)
    require(not coder.add_ctr_clamp, 'add_ctr_clamp')
    require(not coder.use_box_type, 'use_box_type')
    return Coder(tuple(coder.means), tuple(coder.stds), coder.clip_border)


def matcher_of(assigner: Any) -> Matcher:
    require_type(assigner, MaxIoUAssigner)
    require_type(assigner.iou_calculator, BboxOverlaps2D)
    require(assigner.iou_calculator.dtype is None, "an IoU calculator's dtype")
    require(assigner.gpu_assign_thr <= 0, 'gpu_assign_thr')
    require(assigner.perm_repeat_gt_cfg is None, 'perm_repeat_gt_cfg')
    require(assigner.gt_max_assign_all or not assigner.match_low_quality, 'gt_max_assign_all=False')
    require(assigner.ignore_wrt_candidates or assigner.ignore_iof_thr <= 0, 'ignore_wrt_candidates=False')
    require(isinstance(negative := assigner.neg_iou_thr, float | tuple), f'neg_iou_thr={negative}')
    return Matcher(
        positive_iou=assigner.pos_iou_thr,
        negative_iou=negative if isinstance(negative, tuple) else (0, negative),
        claim_iou=assigner.min_pos_iou if assigner.match_low_quality else None,
        crowd_share=assigner.ignore_iof_thr if assigner.ignore_iof_thr > 0 else None,
    )


def sampler_of(sampler: Any) -> Sampler:
    require_type(sampler, RandomSampler)
    limit = sampler.neg_pos_ub if sampler.neg_pos_ub >= 0 else None
    return Sampler(sampler.num, int(sampler.num * sampler.pos_fraction), limit)


def suppression_of(nms: Any, most: int | None, min_score: float | None) -> Suppression:
    """Soft-NMS is served for scores above ``min_score``. The defaults are mmcv's."""
    require(nms, 'nms=None')
    settings = {key: value for key, value in nms.items() if key != 'split_thr'}  # Which changes no result.
    kind, iou, decay = settings.pop('type', 'nms'), settings.pop('iou_threshold', None), None
    if kind == 'soft_nms' and min_score is not None:
        iou = 0.3 if iou is None else iou
        decay = Decay(settings.pop('method', 'linear'), settings.pop('sigma', 0.5), settings.pop('min_score', 1e-3))
        require(decay.min_score <= min_score, "a soft-NMS whose min_score is above the head's score_thr")
    require((kind == 'nms' or decay) and iou is not None and not settings, f'nms={dict(nms)}')
    return Suppression(iou, most, decay)
