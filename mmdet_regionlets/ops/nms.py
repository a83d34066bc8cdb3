"""Non-maximum suppression of ``(N, 4)`` boxes by their ``(N,)`` scores.

The length of the result depends on the boxes, so on a GPU these wait for the device.
"""

import torch
import torchvision
from torch import Tensor

from .backends import backend, kernels
from .dispatch import operator

SOFT_METHODS = ('naive', 'linear', 'gaussian')


def _prepare(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    if scores.ndim != 1 or boxes.shape != (scores.shape[0], 4):
        raise ValueError(f'boxes must be (N, 4) and scores (N,), not {tuple(boxes.shape)} and {tuple(scores.shape)}')
    dtype = torch.promote_types(boxes.dtype, torch.float32)
    return boxes.detach().to(dtype), scores.detach().to(dtype)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Indices, best first, of the boxes that no better survivor overlaps by more than the threshold."""
    return (_nms if backend(boxes) else torchvision.ops.nms)(*_prepare(boxes, scores), float(iou_threshold))


def soft_nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, sigma: float, min_score: float, method: str
) -> tuple[Tensor, Tensor]:
    """Soft-NMS (Bodla et al., 2017): the survivors' indices, best first, and their decayed scores."""
    inputs = (tensor if backend(boxes) else tensor.cpu() for tensor in _prepare(boxes, scores))
    keep, decayed = _soft_nms(*inputs, iou_threshold, sigma, min_score, SOFT_METHODS.index(method))
    return keep.to(boxes.device), decayed.to(boxes.device)


@operator('nms')
def _nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    order = scores.argsort(descending=True, stable=True)
    return kernels('nms', boxes).survivors(boxes.contiguous(), order, threshold) if order.numel() else order


@operator('soft_nms')
def _soft_nms(
    boxes: Tensor, scores: Tensor, threshold: float, sigma: float, floor: float, method: int
) -> tuple[Tensor, Tensor]:
    decayed = scores.clone(memory_format=torch.contiguous_format)
    if not len(scores):
        return decayed.long(), decayed
    keep = kernels('nms', boxes).soft_survivors(boxes.contiguous(), decayed, threshold, sigma, floor, method)
    return keep, decayed[keep]


@_nms.op.register_fake
def _indices(boxes: Tensor, *_: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@_soft_nms.op.register_fake
def _(boxes: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    keep = _indices(boxes)
    return keep, boxes.new_empty(keep.shape)
