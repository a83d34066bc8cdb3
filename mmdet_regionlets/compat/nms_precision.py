"""Gap: compiled mmcv's NMS fails on a CPU when the scores are bfloat16 and the boxes float32, as under autocast."""

import importlib
from typing import Any

from torch import Tensor

_ext: Any = importlib.import_module('mmcv._ext')
_stock = _ext.nms


def _nms(boxes: Tensor, scores: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return _stock(boxes, scores.to(boxes.dtype), *args, **kwargs)


_ext.nms = _nms
