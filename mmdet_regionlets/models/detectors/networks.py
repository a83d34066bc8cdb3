"""The heads of a built Faster R-CNN, as the networks of `detection`."""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.ops import RoIAlign
from mmdet.models import RPNHead, SingleRoIExtractor, StandardRoIHead
from torch import Tensor, nn

from ...detection.anchors import neighbourhoods
from ...detection.two_stage import Maps, Networks
from ...runtime.snapshot import has_hooks, is_replayable
from ..dense_heads.first_maps_rpn import FirstMapsRPNHead
from ..dense_heads.last_map_rpn import LastMapRPNHead
from ..roi_extractors.roi_align import RoIAlignExtractor
from ..roi_heads.decoupled import DecoupledRoIHead
from ..roi_heads.edge import EdgeRoIHead
from ..roi_heads.probed import ProbedRoIHead
from ..roi_heads.two_pass import TwoPassRoIHead

_CELLS_PER_SAMPLE = 6  # With fewer, a backward pass over whole maps is quicker than scoring the sampled cells again.


def networks_of(detector: Any, trained_maps: Maps | None = None) -> Networks:
    """``trained_maps`` are those of a training step."""
    rpn, head = detector.rpn_head if detector.with_rpn else None, detector.roi_head if detector.with_roi_head else None
    sparse = trained_maps is not None and _is_plain_rpn(rpn) and _samples_few(rpn, trained_maps)
    return Networks(
        score_anchors=rpn,
        score_rois=functools.partial(_score_rois, head) if head is not None else None,
        score_cells=functools.partial(_score_cells, rpn) if sparse else None,
        move_rois=head.first_deltas if isinstance(head, TwoPassRoIHead) else None,
        edges=head.networks if isinstance(head, EdgeRoIHead) else None,
    )


def _score_rois(roi_head: Any, maps: Maps, rois: Tensor) -> tuple[Tensor, Tensor]:
    found = roi_head._bbox_forward(maps, rois)
    return found['cls_score'], found['bbox_pred']


def _is_plain_rpn(head: Any) -> bool:
    """Whether it is the three convolutions that `_score_cells` knows, with nothing else expecting to see them run."""
    if type(head) not in (RPNHead, FirstMapsRPNHead, LastMapRPNHead) or has_hooks(head):
        return False
    for layer, side in ((head.rpn_conv, 3), (head.rpn_cls, 1), (head.rpn_reg, 1)):
        if not (isinstance(layer, nn.Conv2d) and is_replayable(layer) and layer.bias is not None) or has_hooks(layer):
            return False
        form = layer.kernel_size, layer.padding, layer.stride, layer.dilation, layer.groups, layer.padding_mode
        if form != ((side, side), (side // 2, side // 2), (1, 1), (1, 1), 1, 'zeros'):
            return False
    return True


def _own_maps(head: Any, maps: Maps) -> Maps:
    return maps[-1:] if isinstance(head, LastMapRPNHead) else maps[: head.prior_generator.num_levels]


def _samples_few(head: Any, maps: Maps) -> bool:
    cells = sum(level.shape[2] * level.shape[3] for level in _own_maps(head, maps))
    return cells > _CELLS_PER_SAMPLE * head.sampler.num


def _at_cells(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """``layer`` on ``(B, its inputs, 1, S)``. It stays a convolution, and so keeps the precision of one."""
    assert layer.bias is not None
    weight = layer.weight.permute(0, 2, 3, 1).flatten(1)[..., None, None]
    return F.conv2d(x, weight, layer.bias.view(-1))  # A view: autocast may have kept a cast that has no gradient.


def _score_cells(head: Any, maps: Maps, cells: Tensor) -> tuple[Tensor, Tensor]:
    patches = neighbourhoods(_own_maps(head, maps), cells)
    hidden = torch.relu(_at_cells(head.rpn_conv, patches.flatten(2)[:, None].permute(0, 3, 1, 2)))
    return _at_cells(head.rpn_cls, hidden)[:, :, 0].mT, _at_cells(head.rpn_reg, hidden)[:, :, 0].mT


def replace_roi_align(roi_head: Any) -> None:
    """Put this package's RoIAlign in the place of MMDetection's, which sorts the RoIs by level on the host."""
    known = StandardRoIHead, DecoupledRoIHead, TwoPassRoIHead, ProbedRoIHead, EdgeRoIHead
    if type(roi_head) not in known or roi_head.with_mask:
        return
    for name, stock in list(roi_head.named_children()):
        if type(stock) is SingleRoIExtractor:
            layer = stock.roi_layers[0]
            if type(layer) is RoIAlign and layer.aligned and layer.pool_mode == 'avg':
                settings = stock.out_channels, stock.featmap_strides, layer.output_size, layer.sampling_ratio
                setattr(roi_head, name, RoIAlignExtractor(*settings, finest_scale=stock.finest_scale))
