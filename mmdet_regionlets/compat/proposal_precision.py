"""Gap: under autocast, dense heads build their anchors in the dtype of their scores.

Proposals are then rounded (in bfloat16, to 4 pixels at x = 1000), and compiled mmcv's NMS fails on a CPU.
"""

import functools
from typing import Any

import torch
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from torch import Tensor

_stock = BaseDenseHead.predict_by_feat


@functools.wraps(_stock)
def _predict_by_feat(self: Any, cls_scores: list[Tensor], bbox_preds: list[Tensor], *args: Any, **kwargs: Any) -> Any:
    dtype = torch.promote_types(cls_scores[0].dtype, torch.float32)
    cls_scores, bbox_preds = ([level.to(dtype) for level in maps] for maps in (cls_scores, bbox_preds))
    return _stock(self, cls_scores, bbox_preds, *args, **kwargs)


BaseDenseHead.predict_by_feat = _predict_by_feat
