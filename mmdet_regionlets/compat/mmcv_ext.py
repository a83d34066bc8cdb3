"""Gap: mmcv-lite has no ``mmcv._ext``, without which MMDetection's models cannot be imported.

``mmdet_regionlets.pth`` offers this file under that name, after every other finder, so a compiled
mmcv wins. It is loaded while mmcv is half imported; hence the imports inside the functions.
The signatures are those that ``mmcv.ops`` calls.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch import Tensor


def _widen(boxes: Tensor, offset: int) -> Tensor:
    return boxes + boxes.new_tensor([0, 0, offset, offset]) if offset else boxes


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    from mmdet_regionlets import ops

    return ops.nms(_widen(boxes, offset), scores, iou_threshold)


def softnms(
    boxes: Tensor, scores: Tensor, dets: Tensor,
    iou_threshold: float, sigma: float, min_score: float, method: int, offset: int,
) -> Tensor:  # fmt: skip
    from mmdet_regionlets.ops.nms import SOFT_METHODS, soft_nms

    keep, decayed = soft_nms(_widen(boxes, offset), scores, iou_threshold, sigma, min_score, SOFT_METHODS[method])
    dets[: len(keep)] = torch.cat([boxes[keep], decayed[:, None]], 1)
    return keep


def _roi_align(
    features: Tensor, rois: Tensor,
    aligned_height: int, aligned_width: int, spatial_scale: float, sampling_ratio: int, pool_mode: int, aligned: bool,
) -> Tensor:  # fmt: skip
    from mmdet_regionlets import ops

    if pool_mode != 1:
        _missing("RoIAlign(pool_mode='max')")
    sources, boxes = ops.locate([features], rois, [1 / spatial_scale])
    if not aligned:  # No half-cell shift, and at least one cell a side.
        start = boxes[:, :2] + 0.5
        boxes = torch.cat([start, torch.maximum(boxes[:, 2:] + 0.5, start + 1)], 1)
    return ops.roi_align(sources, boxes, (aligned_height, aligned_width), sampling_ratio)


def roi_align_forward(features: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **settings: Any) -> None:
    output.copy_(_roi_align(features, rois, **settings))


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, grad_input: Tensor, **settings: Any
) -> None:
    with torch.enable_grad():  # The operator is linear, so its gradient is the same at any input.
        zeros = torch.empty_like(grad_input, memory_format=torch.channels_last).zero_().requires_grad_()
        grad_input.copy_(torch.autograd.grad(_roi_align(zeros, rois, **settings), zeros, grad_output)[0])


def _missing(name: str) -> NoReturn:
    raise NotImplementedError(
        f'{name} needs compiled mmcv. Without it, mmdet-regionlets supplies nms, soft_nms and RoIAlign.'
    )


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith('__'):
        raise AttributeError(name)
    return lambda *args, **kwargs: _missing(f"mmcv's operator {name}")
