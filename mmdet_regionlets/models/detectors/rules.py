"""The settings of a built Faster R-CNN, as the rules of `detection`.

Whatever those rules would not reproduce exactly raises `Unserved`: another class in a part's place, an overridden
method, or a setting that they lack.
"""

from collections.abc import Sequence
from typing import Any

from mmcv.ops import SyncBatchNorm
from mmdet.models import BBoxHead, CrossEntropyLoss, L1Loss, RPNHead, SmoothL1Loss, StandardRoIHead
from mmdet.models.task_modules import AnchorGenerator
from torch import nn

from ...detection.anchors import AnchorGrid
from ...detection.box_stage import BoxTesting, BoxTraining
from ...detection.dense_rpn import DenseRpn
from ...detection.edge_stage import EdgeTesting, EdgeTraining
from ...detection.losses import BoxLoss, ClassLoss
from ...detection.rpn import Rpn, RpnTraining
from ...detection.two_stage import Rules
from ...runtime.snapshot import has_hooks
from ..bbox_heads.trunk_head import TrunkBBoxHead
from ..dense_heads.dense_rpn import DenseRPNHead
from ..losses.shape_biased import ShapeBiasedSmoothL1Loss
from ..roi_heads.edge import EdgeRoIHead
from ..roi_heads.probed import ProbedRoIHead
from ..roi_heads.two_pass import TwoPassRoIHead
from .part_rules import coder_of, matcher_of, require, require_methods, require_type, sampler_of, suppression_of

# The methods that the rules take the place of.
_RPN_METHODS = (
    'loss_and_predict loss_by_feat loss_by_feat_single get_anchors get_targets _get_targets_single '
    'predict predict_by_feat _predict_by_feat_single _bbox_post_process'
)
_ANCHOR_METHODS = 'grid_priors single_level_grid_priors valid_flags single_level_valid_flags'
_BOX_LOSS_METHODS = 'loss_and_target loss get_targets _get_targets_single'


def _require_loss(loss: nn.Module, *classes: type) -> None:
    """The rules compute it themselves, so nothing may expect the module to be called."""
    require_type(loss, *classes)
    require(not has_hooks(loss) and 'forward' not in vars(loss), 'a hook on a loss')


def _mixes_rois(module: nn.Module) -> bool:
    """Whether it normalises by the statistics of the batch, in which unused slots would count."""
    is_norm = isinstance(module, (nn.modules.batchnorm._BatchNorm, SyncBatchNorm))
    return is_norm and (module.training or module.running_mean is None)


def _class_loss(head: Any, train_cfg: Any, sigmoid: bool) -> ClassLoss:
    _require_loss(loss := head.loss_cls, CrossEntropyLoss)
    plain = loss.use_sigmoid == sigmoid and not loss.use_mask and loss.ignore_index is None and loss.reduction == 'mean'
    require(plain and not (sigmoid and loss.class_weight), 'these settings of CrossEntropyLoss')
    positive_weight = train_cfg['pos_weight'] if train_cfg['pos_weight'] > 0 else 1
    return ClassLoss(loss.loss_weight, positive_weight, tuple(loss.class_weight) if loss.class_weight else None)


def _box_loss(head: Any) -> BoxLoss:
    _require_loss(loss := head.loss_bbox, L1Loss, SmoothL1Loss, ShapeBiasedSmoothL1Loss)
    require(loss.reduction == 'mean', f'reduction={loss.reduction!r}')
    require(not head.reg_decoded_bbox, 'reg_decoded_bbox')
    return BoxLoss(loss.loss_weight, getattr(loss, 'beta', 0), type(loss) is ShapeBiasedSmoothL1Loss)


def _rpn(head: Any, proposal_cfg: Any, training: bool) -> Rpn | DenseRpn:
    if isinstance(head, DenseRPNHead):
        require_methods(head, 'loss_and_predict predict', DenseRPNHead)
        return head.rules(proposal_cfg)
    require_methods(head, _RPN_METHODS, RPNHead)
    require_methods(anchors := head.prior_generator, _ANCHOR_METHODS, AnchorGenerator)
    require(head.use_sigmoid_cls, 'an RPN with softmax')
    require(not anchors.use_box_type, 'use_box_type')
    require(proposal_cfg.get('nms_pre', -1) > 0 and proposal_cfg['max_per_img'] > 0, 'proposals without a limit')
    shapes = tuple(tuple(map(tuple, level.tolist())) for level in anchors.base_anchors)
    min_side, learning = proposal_cfg.get('min_bbox_size', -1), None
    if training:
        sampler, cfg = sampler_of(head.sampler), head.train_cfg
        require(not head.sampler.add_gt_as_proposals, 'add_gt_as_proposals in the RPN')
        losses = _class_loss(head, cfg, sigmoid=True), _box_loss(head)
        learning = RpnTraining(cfg['allowed_border'], matcher_of(head.assigner), sampler, *losses)
    return Rpn(
        grid=AnchorGrid(shapes, tuple(map(tuple, anchors.strides))),
        coder=coder_of(head),
        candidates=proposal_cfg['nms_pre'],
        min_side=min_side if min_side >= 0 else None,
        suppression=suppression_of(proposal_cfg['nms'], proposal_cfg['max_per_img'], None),
        training=learning,
    )


def _box_head(roi_head: Any, methods: str) -> Any:
    require_methods(roi_head, methods, StandardRoIHead, TwoPassRoIHead, ProbedRoIHead)
    if isinstance(roi_head, TwoPassRoIHead):
        require_methods(roi_head, 'refine _refined _first_loss', TwoPassRoIHead)
    require(roi_head.with_bbox and not roi_head.with_mask, 'a mask head')
    require(isinstance(head := roi_head.bbox_head, BBoxHead), type(head).__name__)
    require(head.with_cls and head.with_reg, 'a box head without scores or without deltas')
    require(not head.custom_cls_channels, type(head.loss_cls).__name__)
    require(not any(map(_mixes_rois, roi_head.modules())), "batch norm on the batch's statistics in the RoI head")
    return head


def _box_training(roi_head: Any) -> BoxTraining:
    head = _box_head(roi_head, 'loss bbox_loss')
    require_methods(head, _BOX_LOSS_METHODS, BBoxHead, TrunkBBoxHead)
    return BoxTraining(
        coder=coder_of(head),
        matcher=matcher_of(roi_head.bbox_assigner),
        sampler=sampler_of(roi_head.bbox_sampler),
        adds_objects=roi_head.bbox_sampler.add_gt_as_proposals,
        class_loss=_class_loss(head, roi_head.train_cfg, sigmoid=False),
        box_loss=_box_loss(head),
        first_iou=roi_head.first_iou if isinstance(roi_head, TwoPassRoIHead) else None,
    )


def _box_testing(roi_head: Any) -> BoxTesting:
    head, cfg = _box_head(roi_head, 'predict predict_bbox'), roi_head.test_cfg
    require_methods(head, 'predict_by_feat _predict_by_feat_single', BBoxHead)
    require(cfg, 'test_cfg.rcnn=None')
    most = cfg['max_per_img'] if cfg['max_per_img'] > 0 else None
    power = roi_head.proposal_power if isinstance(roi_head, ProbedRoIHead) else 0
    return BoxTesting(coder_of(head), cfg['score_thr'], suppression_of(cfg['nms'], most, cfg['score_thr']), power)


def _second_stage(detector: Any, training: bool) -> BoxTraining | BoxTesting | EdgeTraining | EdgeTesting | None:
    if not detector.with_roi_head:
        return None
    if isinstance(roi_head := detector.roi_head, EdgeRoIHead):
        require_methods(roi_head, 'loss predict', EdgeRoIHead)
        return roi_head.rules(training)
    return _box_training(roi_head) if training else _box_testing(roi_head)


def _require_known_labels(detector: Any, samples: Sequence[Any]) -> None:
    """To the rules, a negative label is an unused slot. Labels on a GPU are not read, as that would wait for it."""
    labels = [
        label for each in samples if each.gt_instances.labels.is_cpu for label in each.gt_instances.labels.tolist()
    ]
    require(min(labels, default=0) >= 0, 'negative labels')
    if detector.with_roi_head:
        classes = detector.roi_head.bbox_head.num_classes
        require(max(labels, default=0) < classes, f'labels above {classes - 1}, the last of its classes')


def training_rules(detector: Any, samples: Sequence[Any] = ()) -> Rules:
    """``samples`` are those of the batch, if it is known."""
    rpn = None
    if detector.with_rpn:
        proposal_cfg = detector.train_cfg.get('rpn_proposal') or detector.rpn_head.test_cfg
        rpn = _rpn(detector.rpn_head, proposal_cfg, training=True)
    boxes = _second_stage(detector, training=True)
    _require_known_labels(detector, samples)
    return Rules(rpn, boxes)


def testing_rules(detector: Any) -> Rules:
    rpn = _rpn(detector.rpn_head, detector.rpn_head.test_cfg, training=False) if detector.with_rpn else None
    return Rules(rpn, _second_stage(detector, training=False))
