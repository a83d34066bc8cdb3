"""Gap: under autocast, heads build their anchors, and decode their boxes, in the dtype of their outputs.

Proposals are then rounded (in bfloat16, to 4 pixels at x = 1000), scores tie, and compiled mmcv's NMS fails on a CPU.
"""

import functools
import inspect
from typing import Any

import torch
from mmdet.models import BBoxHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from torch import Tensor


def _widen(value: Any) -> Any:
    return value.to(torch.promote_types(value.dtype, torch.float32)) if isinstance(value, Tensor) else value


def _predict_in_float32(head: Any) -> None:
    stock = head.predict_by_feat
    signature = inspect.signature(stock)

    @functools.wraps(stock)
    def predict_by_feat(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        for name in ('cls_scores', 'bbox_preds'):
            call.arguments[name] = [*map(_widen, call.arguments[name])]
        return stock(*call.args, **call.kwargs)

    head.predict_by_feat = predict_by_feat


_predict_in_float32(BaseDenseHead)
_predict_in_float32(BBoxHead)
