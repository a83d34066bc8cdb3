"""Greedy suppression. Meaning is in ``ops/nms.py``."""

import math

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from .launch import inlined, kernel, scratch
from .simd import LANES, full, if_greater, load, total


@inlined
def _overlap(low: object, high: object, start: float, end: float) -> object:
    length = if_greater(high, end, end, high) - if_greater(low, start, low, start)
    return if_greater(length, 0, length, 0)


@kernel
def _greedy(boxes: ndarray, threshold: float) -> ndarray:
    """Which of ``boxes``, best first, survive. Each is tested against the survivors so far."""
    room = len(boxes) + LANES - len(boxes) % LANES
    kept = scratch(5 * room, boxes).reshape(5, room)  # Unused slots are empty boxes, which overlap nothing.
    survives = np.zeros(len(boxes), np.bool_)
    count = 0
    for i in range(len(boxes)):
        x1, y1, x2, y2 = boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3]
        area = (x2 - x1) * (y2 - y1)
        for at in range(0, count, LANES):
            shared = _overlap(load(kept, at), load(kept, 2 * room + at), x1, x2)
            shared = shared * _overlap(load(kept, room + at), load(kept, 3 * room + at), y1, y2)
            iou = shared / (load(kept, 4 * room + at) + area - shared)
            if total(if_greater(iou, threshold, full(boxes, 1), 0)) > 0:
                break
        else:
            kept[0, count], kept[1, count], kept[2, count], kept[3, count], kept[4, count] = x1, y1, x2, y2, area
            survives[i] = True
            count += 1
    return survives


@kernel
def _soft(boxes: ndarray, scores: ndarray, threshold: float, sigma: float, floor: float, method: int) -> ndarray:
    """The survivors' indices, best first. ``scores`` is decayed in place."""
    order = np.arange(len(boxes))
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    done, end = 0, len(order)
    while done < end:
        top = done
        for n in range(done + 1, end):
            if scores[order[n]] > scores[order[top]]:
                top = n
        order[done], order[top] = order[top], order[done]
        best = order[done]
        done += 1
        left = done
        for i in order[done:end]:
            width = min(boxes[best, 2], boxes[i, 2]) - max(boxes[best, 0], boxes[i, 0])
            height = min(boxes[best, 3], boxes[i, 3]) - max(boxes[best, 1], boxes[i, 1])
            if width > 0 and height > 0:
                iou = width * height / (areas[best] + areas[i] - width * height)
                if method == 2:
                    scores[i] *= math.exp(-iou * iou / sigma)
                elif iou >= threshold:
                    scores[i] *= 1 - iou if method == 1 else 0
            if scores[i] >= floor:
                order[left] = i
                left += 1
        end = left
    return order[:end]


def survivors(boxes: Tensor, order: Tensor, threshold: float) -> Tensor:
    indices = order.numpy()
    return torch.from_numpy(indices[_greedy(boxes.numpy().take(indices, 0), threshold)])


def soft_survivors(boxes: Tensor, scores: Tensor, threshold: float, sigma: float, floor: float, method: int) -> Tensor:
    return torch.from_numpy(_soft(boxes.numpy(), scores.numpy(), threshold, sigma, floor, method))
