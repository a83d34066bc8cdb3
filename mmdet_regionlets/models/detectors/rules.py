"""The settings of a built Faster R-CNN, as the rules of `detection`.

Whatever those rules would not reproduce exactly raises `Unserved`: another class in a part's place, an overridden
method, or a setting that they lack.
"""

import functools
from collections.abc import Sequence
from typing import Any

from mmcv.ops import SyncBatchNorm
from mmdet.models import BBoxHead, CrossEntropyLoss, L1Loss, RPNHead, SmoothL1Loss, StandardRoIHead
from mmdet.models.task_modules import AnchorGenerator, BboxOverlaps2D, DeltaXYWHBBoxCoder, MaxIoUAssigner, RandomSampler
from torch import nn

from ...detection.anchors import AnchorGrid
from ...detection.box_stage import BoxTesting, BoxTraining
from ...detection.boxes import Coder
from ...detection.losses import BoxLoss, ClassLoss
from ...detection.matching import Matcher
from ...detection.rpn import Rpn, RpnTraining
from ...detection.sampling import Sampler
from ...detection.suppression import Decay, Suppression
from ...detection.two_stage import Rules
from ...runtime.snapshot import has_hooks
from ..bbox_heads.trunk_head import TrunkBBoxHead
from ..losses.shape_biased import ShapeBiasedSmoothL1Loss
from ..roi_heads.probed import ProbedRoIHead
from ..roi_heads.two_pass import TwoPassRoIHead

# The methods that the rules take the place of.
_RPN_METHODS = (
    'loss_and_predict loss_by_feat loss_by_feat_single get_anchors get_targets _get_targets_single '
    'predict predict_by_feat _predict_by_feat_single _bbox_post_process'
)
_ANCHOR_METHODS = 'grid_priors single_level_grid_priors valid_flags single_level_valid_flags'
_BOX_LOSS_METHODS = 'loss_and_target loss get_targets _get_targets_single'


class Unserved(Exception):
    """The message names the part or the setting."""


def _require(holds: object, what: str) -> None:
    if not holds:
        raise Unserved(what)


def _require_methods(part: Any, names: str, *classes: type) -> None:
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


def _require_type(part: Any, *classes: type) -> None:
    _require(type(part) in classes, type(part).__name__)


def _require_loss(loss: nn.Module, *classes: type) -> None:
    """The rules compute it themselves, so nothing may expect the module to be called."""
    _require_type(loss, *classes)
    _require(not has_hooks(loss) and 'forward' not in vars(loss), 'a hook on a loss')


def _mixes_rois(module: nn.Module) -> bool:
    """Whether it normalises by the statistics of the batch, in which unused slots would count."""
    is_norm = isinstance(module, (nn.modules.batchnorm._BatchNorm, SyncBatchNorm))
    return is_norm and (module.training or module.running_mean is None)


def _coder(head: Any) -> Coder:
    _require_type(coder := head.bbox_coder, DeltaXYWHBBoxCoder)
    _require(not coder.add_ctr_clamp, 'add_ctr_clamp')
    _require(not coder.use_box_type, 'use_box_type')
    return Coder(tuple(coder.means), tuple(coder.stds), coder.clip_border)


def _matcher(assigner: Any) -> Matcher:
    _require_type(assigner, MaxIoUAssigner)
    _require_type(assigner.iou_calculator, BboxOverlaps2D)
    _require(assigner.iou_calculator.dtype is None, "an IoU calculator's dtype")
    _require(assigner.gpu_assign_thr <= 0, 'gpu_assign_thr')
    _require(assigner.perm_repeat_gt_cfg is None, 'perm_repeat_gt_cfg')
    _require(assigner.gt_max_assign_all or not assigner.match_low_quality, 'gt_max_assign_all=False')
    _require(assigner.ignore_wrt_candidates or assigner.ignore_iof_thr <= 0, 'ignore_wrt_candidates=False')
    _require(isinstance(negative := assigner.neg_iou_thr, float | tuple), f'neg_iou_thr={negative}')
    return Matcher(
        positive_iou=assigner.pos_iou_thr,
        negative_iou=negative if isinstance(negative, tuple) else (0, negative),
        claim_iou=assigner.min_pos_iou if assigner.match_low_quality else None,
        crowd_share=assigner.ignore_iof_thr if assigner.ignore_iof_thr > 0 else None,
    )


def _sampler(sampler: Any) -> Sampler:
    _require_type(sampler, RandomSampler)
    limit = sampler.neg_pos_ub if sampler.neg_pos_ub >= 0 else None
    return Sampler(sampler.num, int(sampler.num * sampler.pos_fraction), limit)


def _class_loss(head: Any, train_cfg: Any, sigmoid: bool) -> ClassLoss:
    _require_loss(loss := head.loss_cls, CrossEntropyLoss)
    plain = loss.use_sigmoid == sigmoid and not loss.use_mask and loss.ignore_index is None and loss.reduction == 'mean'
    _require(plain and not (sigmoid and loss.class_weight), 'these settings of CrossEntropyLoss')
    positive_weight = train_cfg['pos_weight'] if train_cfg['pos_weight'] > 0 else 1
    return ClassLoss(loss.loss_weight, positive_weight, tuple(loss.class_weight) if loss.class_weight else None)


def _box_loss(head: Any) -> BoxLoss:
    _require_loss(loss := head.loss_bbox, L1Loss, SmoothL1Loss, ShapeBiasedSmoothL1Loss)
    _require(loss.reduction == 'mean', f'reduction={loss.reduction!r}')
    _require(not head.reg_decoded_bbox, 'reg_decoded_bbox')
    return BoxLoss(loss.loss_weight, getattr(loss, 'beta', 0), type(loss) is ShapeBiasedSmoothL1Loss)


def _suppression(nms: Any, most: int | None, min_score: float | None) -> Suppression:
    """Soft-NMS is served for scores above ``min_score``. The defaults are mmcv's."""
    _require(nms, 'nms=None')
    settings = {key: value for key, value in nms.items() if key != 'split_thr'}  # Which changes no result.
    kind, iou, decay = settings.pop('type', 'nms'), settings.pop('iou_threshold', None), None
    if kind == 'soft_nms' and min_score is not None:
        iou = 0.3 if iou is None else iou
        decay = Decay(settings.pop('method', 'linear'), settings.pop('sigma', 0.5), settings.pop('min_score', 1e-3))
        _require(decay.min_score <= min_score, "a soft-NMS whose min_score is above the head's score_thr")
    _require((kind == 'nms' or decay) and iou is not None and not settings, f'nms={dict(nms)}')
    return Suppression(iou, most, decay)


def _rpn(head: Any, proposal_cfg: Any, training: bool) -> Rpn:
    _require_methods(head, _RPN_METHODS, RPNHead)
    _require_methods(anchors := head.prior_generator, _ANCHOR_METHODS, AnchorGenerator)
    _require(head.use_sigmoid_cls, 'an RPN with softmax')
    _require(not anchors.use_box_type, 'use_box_type')
    _require(proposal_cfg.get('nms_pre', -1) > 0 and proposal_cfg['max_per_img'] > 0, 'proposals without a limit')
    shapes = tuple(tuple(map(tuple, level.tolist())) for level in anchors.base_anchors)
    min_side, learning = proposal_cfg.get('min_bbox_size', -1), None
    if training:
        sampler, cfg = _sampler(head.sampler), head.train_cfg
        _require(not head.sampler.add_gt_as_proposals, 'add_gt_as_proposals in the RPN')
        losses = _class_loss(head, cfg, sigmoid=True), _box_loss(head)
        learning = RpnTraining(cfg['allowed_border'], _matcher(head.assigner), sampler, *losses)
    return Rpn(
        grid=AnchorGrid(shapes, tuple(map(tuple, anchors.strides))),
        coder=_coder(head),
        candidates=proposal_cfg['nms_pre'],
        min_side=min_side if min_side >= 0 else None,
        suppression=_suppression(proposal_cfg['nms'], proposal_cfg['max_per_img'], None),
        training=learning,
    )


def _box_head(roi_head: Any, methods: str) -> Any:
    _require_methods(roi_head, methods, StandardRoIHead, TwoPassRoIHead, ProbedRoIHead)
    if isinstance(roi_head, TwoPassRoIHead):
        _require_methods(roi_head, 'refine _refined _first_loss', TwoPassRoIHead)
    _require(roi_head.with_bbox and not roi_head.with_mask, 'a mask head')
    _require(isinstance(head := roi_head.bbox_head, BBoxHead), type(head).__name__)
    _require(head.with_cls and head.with_reg, 'a box head without scores or without deltas')
    _require(not head.custom_cls_channels, type(head.loss_cls).__name__)
    _require(not any(map(_mixes_rois, roi_head.modules())), "batch norm on the batch's statistics in the RoI head")
    return head


def _box_training(roi_head: Any) -> BoxTraining:
    head = _box_head(roi_head, 'loss bbox_loss')
    _require_methods(head, _BOX_LOSS_METHODS, BBoxHead, TrunkBBoxHead)
    return BoxTraining(
        coder=_coder(head),
        matcher=_matcher(roi_head.bbox_assigner),
        sampler=_sampler(roi_head.bbox_sampler),
        adds_objects=roi_head.bbox_sampler.add_gt_as_proposals,
        class_loss=_class_loss(head, roi_head.train_cfg, sigmoid=False),
        box_loss=_box_loss(head),
        first_iou=roi_head.first_iou if isinstance(roi_head, TwoPassRoIHead) else None,
    )


def _box_testing(roi_head: Any) -> BoxTesting:
    head, cfg = _box_head(roi_head, 'predict predict_bbox'), roi_head.test_cfg
    _require_methods(head, 'predict_by_feat _predict_by_feat_single', BBoxHead)
    _require(cfg, 'test_cfg.rcnn=None')
    most = cfg['max_per_img'] if cfg['max_per_img'] > 0 else None
    power = roi_head.proposal_power if isinstance(roi_head, ProbedRoIHead) else 0
    return BoxTesting(_coder(head), cfg['score_thr'], _suppression(cfg['nms'], most, cfg['score_thr']), power)


def _require_known_labels(detector: Any, samples: Sequence[Any]) -> None:
    """To the rules, a negative label is an unused slot. Labels on a GPU are not read, as that would wait for it."""
    labels = [
        label for each in samples if each.gt_instances.labels.is_cpu for label in each.gt_instances.labels.tolist()
    ]
    _require(min(labels, default=0) >= 0, 'negative labels')
    if detector.with_roi_head:
        classes = detector.roi_head.bbox_head.num_classes
        _require(max(labels, default=0) < classes, f'labels above {classes - 1}, the last of its classes')


def training_rules(detector: Any, samples: Sequence[Any] = ()) -> Rules:
    """``samples`` are those of the batch, if it is known."""
    rpn = None
    if detector.with_rpn:
        proposal_cfg = detector.train_cfg.get('rpn_proposal') or detector.rpn_head.test_cfg
        rpn = _rpn(detector.rpn_head, proposal_cfg, training=True)
    boxes = _box_training(detector.roi_head) if detector.with_roi_head else None
    _require_known_labels(detector, samples)
    return Rules(rpn, boxes)


def testing_rules(detector: Any) -> Rules:
    rpn = _rpn(detector.rpn_head, detector.rpn_head.test_cfg, training=False) if detector.with_rpn else None
    return Rules(rpn, _box_testing(detector.roi_head) if detector.with_roi_head else None)
