"""Greedy suppression. Meaning is in ``ops/nms.py``."""

import math
from typing import Any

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
def _greedy(boxes: ndarray, order: ndarray, threshold: float, most: int) -> ndarray:
    """The first ``most`` survivors of the boxes in ``order``. Each is tested against the survivors so far."""
    most = min(most, len(order))
    room = most + LANES - most % LANES
    kept = scratch(5 * room, boxes).reshape(5, room)  # Unused slots are empty boxes, which overlap nothing.
    found = np.empty(most, np.int64)
    count = 0
    for i in order:
        if count == most:
            break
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
            found[count] = i
            count += 1
    return found[:count]


@kernel
def _greedy_groups(boxes: ndarray, scores: ndarray, threshold: float, most: int) -> ndarray:
    out = np.full_like(scores, -1)
    for group in range(len(scores)):
        present = np.flatnonzero(scores[group] >= 0)
        order = present[np.argsort(-scores[group][present], kind='mergesort')]
        for i in _greedy(boxes[group], order, threshold, most):
            out[group, i] = scores[group, i]
    return out


@kernel
def _soft(
    boxes: ndarray, scores: ndarray, places: ndarray, most: int,
    threshold: float, sigma: float, floor: float, method: int,
) -> None:  # fmt: skip
    """One group of `decay`."""
    order = np.flatnonzero(places == -1)
    areas = (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])
    done, end = 0, len(order)
    while done < min(end, most):
        top = done
        for n in range(done + 1, end):
            if scores[order[n]] > scores[order[top]]:
                top = n
        order[done], order[top] = order[top], order[done]
        best = order[done]
        places[best] = done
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


def survivors(boxes: Tensor, order: Tensor, threshold: float) -> Tensor:
    return torch.from_numpy(_greedy(boxes.numpy(), order.numpy(), threshold, len(order)))


def suppress(boxes: Tensor, scores: Tensor, threshold: float, most: int) -> Tensor:
    return torch.from_numpy(_greedy_groups(boxes.numpy(), scores.numpy(), threshold, most))


def decay(boxes: Tensor, scores: Tensor, places: Tensor, most: int, *settings: Any) -> None:
    """In place. The boxes whose ``places`` are -1 take part, and survivors get their places there."""
    for group in zip(boxes.numpy(), scores.numpy(), places.numpy(), strict=True):
        _soft(*group, most, *settings)
