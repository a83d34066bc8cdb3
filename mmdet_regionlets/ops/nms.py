"""Non-maximum suppression.

`nms` and `soft_nms` take ``(N, 4)`` boxes and list the survivors, so on a GPU they wait for the device. `suppress` and
`soft_suppress` take ``(G, N, 4)`` boxes in ``G`` groups and give their scores back, and never wait.
"""

import torch
import torchvision
from torch import Tensor

from .backends import backend, kernels
from .dispatch import operator

SOFT_METHODS = ('naive', 'linear', 'gaussian')


def _prepare(boxes: Tensor, scores: Tensor, axes: int = 1) -> tuple[Tensor, Tensor]:
    if scores.ndim != axes or boxes.shape != (*scores.shape, 4):
        expected = '(N, 4) and scores (N,)' if axes == 1 else '(G, N, 4) and scores (G, N)'
        raise ValueError(f'boxes must be {expected}, not {tuple(boxes.shape)} and {tuple(scores.shape)}')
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


def suppress(boxes: Tensor, scores: Tensor, iou_threshold: float, most: int) -> Tensor:
    """``scores`` ``(G, N)``, with -1 for all but each group's ``most`` best survivors. A negative score is no box."""
    return _suppress(*_prepare(boxes, scores, 2), float(iou_threshold), most)


def soft_suppress(
    boxes: Tensor, scores: Tensor, iou_threshold: float, most: int, sigma: float, min_score: float, method: str
) -> Tensor:
    """`suppress` by soft-NMS: the survivors' scores are decayed."""
    inputs = (each if backend(boxes) or each.is_meta else each.cpu() for each in _prepare(boxes, scores, 2))
    return _soft_suppress(*inputs, iou_threshold, most, sigma, min_score, SOFT_METHODS.index(method)).to(boxes.device)


@operator('nms')
def _nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    order = scores.argsort(descending=True, stable=True)
    return kernels('nms', boxes).survivors(boxes.contiguous(), order, threshold) if order.numel() else order


@operator('suppress')
def _suppress(boxes: Tensor, scores: Tensor, threshold: float, most: int) -> Tensor:
    if backend(boxes) and scores.numel():
        return kernels('nms', boxes).suppress(boxes.contiguous(), scores.contiguous(), threshold, most)
    groups, places = torch.where(scores >= 0)
    keep = torchvision.ops.batched_nms(boxes[groups, places], scores[groups, places], groups, threshold)
    out = scores.new_full(scores.shape, -1)
    out[groups[keep], places[keep]] = scores[groups[keep], places[keep]]
    return out.scatter_(1, out.argsort(dim=1, descending=True, stable=True)[:, most:], -1)


def _decayed(boxes: Tensor, scores: Tensor, present: Tensor, most: int, *settings: float) -> tuple[Tensor, Tensor]:
    """Each box's place among its group's survivors, or a negative number, and its decayed score."""
    places = present.to(torch.int32, memory_format=torch.contiguous_format) - 2
    decayed = scores.clone(memory_format=torch.contiguous_format)
    if scores.numel():
        kernels('nms', boxes).decay(boxes.contiguous(), decayed, places, most, *settings)
    return places, decayed


@operator('soft_nms')
def _soft_nms(
    boxes: Tensor, scores: Tensor, threshold: float, sigma: float, floor: float, method: int
) -> tuple[Tensor, Tensor]:
    everything = torch.ones_like(scores[None], dtype=torch.bool)
    places, decayed = _decayed(boxes[None], scores[None], everything, len(scores), threshold, sigma, floor, method)
    places, order = places[0].sort()
    keep = order[places >= 0]
    return keep, decayed[0, keep]


@operator('soft_suppress')
def _soft_suppress(
    boxes: Tensor, scores: Tensor, threshold: float, most: int, sigma: float, floor: float, method: int
) -> Tensor:
    places, decayed = _decayed(boxes, scores, scores >= 0, most, threshold, sigma, floor, method)
    return torch.where(places >= 0, decayed, -1)


@_suppress.op.register_fake
@_soft_suppress.op.register_fake
def _scores(boxes: Tensor, scores: Tensor, *_: object) -> Tensor:
    return scores.new_empty(scores.shape)


@_nms.op.register_fake
def _indices(boxes: Tensor, *_: object) -> Tensor:
    return boxes.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


@_soft_nms.op.register_fake
def _(boxes: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    keep = _indices(boxes)
    return keep, boxes.new_empty(keep.shape)
