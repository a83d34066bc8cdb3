"""Non-maximum suppression of ``(N, 4)`` boxes by their ``(N,)`` scores."""

import torch
import torchvision
from torch import Tensor

from .cpu import nms as cpu

SOFT_METHODS = ('naive', 'linear', 'gaussian')


def _prepare(boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    if scores.ndim != 1 or boxes.shape != (len(scores), 4):
        raise ValueError(f'boxes must be (N, 4) and scores (N,), not {tuple(boxes.shape)} and {tuple(scores.shape)}')
    dtype = torch.promote_types(boxes.dtype, torch.float32)
    return boxes.detach().to(dtype), scores.detach().to(dtype)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Indices, best first, of the boxes that no better survivor overlaps by more than the threshold."""
    boxes, scores = _prepare(boxes, scores)
    if not boxes.is_cpu:
        return torchvision.ops.nms(boxes, scores, iou_threshold)
    order = scores.argsort(descending=True, stable=True)
    return order[torch.from_numpy(cpu.nms(boxes[order].contiguous().numpy(), float(iou_threshold)))]


def soft_nms(
    boxes: Tensor, scores: Tensor, iou_threshold: float, sigma: float, min_score: float, method: str
) -> tuple[Tensor, Tensor]:
    """Soft-NMS (Bodla et al., 2017): the survivors' indices, best first, and their decayed scores."""
    boxes, scores = _prepare(boxes, scores)
    decayed = scores.cpu().contiguous().clone()
    settings = float(iou_threshold), float(sigma), float(min_score), SOFT_METHODS.index(method)
    keep = torch.from_numpy(cpu.soft_nms(boxes.cpu().contiguous().numpy(), decayed.numpy(), *settings))
    return keep.to(boxes.device), decayed[keep].to(boxes.device)
