"""Greedy suppression. Meaning is in ``ops/nms.py``.

One kernel notes, as a bit for each pair, which better boxes overlap each box. A single program for each
group then settles 512 boxes at a time.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..backends import numbers
from . import launch

_WORD, _OWN, _WORDS = tl.constexpr(64), tl.constexpr(128), tl.constexpr(8)
_SPAN = tl.constexpr(1024)


@triton.jit
def _box(boxes: tl.tensor, index: tl.tensor, known: tl.tensor) -> tl.tuple:
    at = boxes + 4 * index
    return tl.load(at, known, 0), tl.load(at + 1, known, 0), tl.load(at + 2, known, 0), tl.load(at + 3, known, 0)


@triton.jit
def _ranked(boxes: tl.tensor, order: tl.tensor, rank: tl.tensor, count: tl.tensor) -> tl.tuple:
    return _box(boxes, tl.load(order + rank, rank < count, 0), rank < count)


@triton.jit
def _overlap(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    width = tl.maximum(tl.minimum(a[2], b[2]) - tl.maximum(a[0], b[0]), 0)
    shared = width * tl.maximum(tl.minimum(a[3], b[3]) - tl.maximum(a[1], b[1]), 0)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    # A numerator of zero would take the division's slow path.
    return tl.where(shared > 0, launch.divide(tl.where(shared > 0, shared, 1), tl.where(shared > 0, union, 1)), 0)


@triton.jit(do_not_specialize=['size'])
def _note_rivals(
    boxes: tl.tensor, order: tl.tensor, counts: tl.tensor, threshold: tl.tensor, size: tl.tensor, rivals: tl.tensor
) -> None:
    """A group has ``size`` slots, of which the first ``counts`` in ``order`` hold boxes. Its ``rivals`` are
    (words, slots), and are written where a word holds a box that is not worse."""
    group, start, word = tl.program_id(0).to(tl.int64), tl.program_id(1) * _OWN, tl.program_id(2)
    count = tl.load(counts + group).to(tl.int32)
    boxes, order, rivals = boxes + 4 * group * size, order + group * size, rivals + group * tl.cdiv(size, _WORD) * size
    if (word * _WORD < start + _OWN) & (start < count):
        own = start + tl.arange(0, _OWN)[None, :]
        box, bits = _ranked(boxes, order, own, count), tl.zeros((1, _OWN), tl.int64)
        for part in range(0, _WORD, 16):
            bit = tl.arange(0, 16)[:, None]
            other = word * _WORD + part + bit
            beaten = (_overlap(box, _ranked(boxes, order, other, count)) > tl.load(threshold)) & (other < own)
            bits |= tl.sum(beaten.to(tl.int32) << bit, 0, keep_dims=True).to(tl.int64) << part
        tl.store(rivals + word.to(tl.int64) * size + own, bits, own < count)


@triton.jit
def _beaten(rivals: tl.tensor, kept: tl.tensor) -> tl.tensor:
    return tl.max(((rivals & kept[:, None]) != 0).to(tl.int32), 0) > 0


@triton.jit
def _packed(alive: tl.tensor) -> tl.tensor:
    return tl.sum(alive.to(tl.int64).reshape(_WORDS, _WORD) << tl.arange(0, _WORD)[None, :].to(tl.int64), 1)


@triton.jit(do_not_specialize=['size', 'most'])
def _settle(
    rivals: tl.tensor, order: tl.tensor, counts: tl.tensor, size: tl.tensor, most: tl.tensor, kept: tl.tensor,
    survives: tl.tensor,
) -> None:  # fmt: skip
    """Marks each group's first ``most`` survivors in ``survives``. ``kept`` is room for a bit a box."""
    group, words = tl.program_id(0).to(tl.int64), tl.arange(0, _WORDS).to(tl.int64)
    count = tl.load(counts + group).to(tl.int32)
    order, survives = order + group * size, survives + group * size
    rivals, kept = rivals + group * tl.cdiv(size, _WORD) * size, kept + group * (tl.cdiv(size, _WORD) + _WORDS)
    found, start = count * 0, count * 0
    while (start < count) & (found < most):
        own, word = start + tl.arange(0, _WORDS * _WORD), words + start // _WORD
        written = (own[None, :] < count) & (word[:, None] * _WORD <= own[None, :])
        near, free = tl.load(rivals + word[:, None] * size + own[None, :], written, 0), own < count
        for first in range(0, start // _WORD, _WORDS):
            far = tl.load(rivals + (first + words)[:, None] * size + own[None, :], own[None, :] < count, 0)
            free &= ~_beaten(far, tl.load(kept + first + words))
        # A box depends only on better ones, so repeating the rule reaches the greedy result.
        now, changes = _packed(free), count * 0 + 1
        while changes > 0:
            following = _packed(free & ~_beaten(near, now))
            now, changes = following, tl.sum((following != now).to(tl.int32))
        alive = free & ~_beaten(near, now)
        tl.store(kept + word, now)
        wanted = alive & (found + tl.cumsum(alive.to(tl.int32)) <= most)
        tl.store(survives + tl.load(order + own, wanted, 0), 1, wanted)
        found, start = found + tl.sum(alive.to(tl.int32)), start + _WORDS * _WORD
        tl.debug_barrier()


@triton.jit(do_not_specialize=['count', 'most'])
def _decay(
    boxes: tl.tensor, scores: tl.tensor, settings: tl.tensor, count: tl.tensor, most: tl.tensor, best: tl.tensor,
    ranks: tl.tensor, METHOD: tl.constexpr,
) -> None:  # fmt: skip
    """One program a group. ``ranks`` is -1 for a box that waits, -2 for one that is dropped, and else its place."""
    group = tl.program_id(0).to(tl.int64)
    boxes, scores, ranks = boxes + 4 * group * count, scores + group * count, ranks + group * count
    threshold, sigma, floor = tl.load(settings), tl.load(settings + 1), tl.load(settings + 2)
    chosen, place = tl.load(best + group).to(tl.int32), count * 0
    while (chosen >= 0) & (place < most):
        top, following = floor - float('inf'), count * 0 - 1
        for start in range(0, count, _SPAN):
            index = start + tl.arange(0, _SPAN)
            rank = tl.where(index == chosen, place, tl.load(ranks + index, index < count, -2))
            score = tl.load(scores + index, index < count, 0)
            iou = _overlap(_box(boxes, index, index < count), _box(boxes, chosen, chosen < count))
            if METHOD == 2:
                share = tl.exp(-iou * iou / sigma)
            else:
                share = tl.where((iou > 0) & (iou >= threshold), (1 - iou) * METHOD, 1)
            score = tl.where(rank == -1, score * share, score)
            rank = tl.where((rank != -1) | (score >= floor), rank, -2)
            tl.store(scores + index, score, index < count)
            tl.store(ranks + index, rank, index < count)
            own, at = tl.max(tl.where(rank == -1, score, -float('inf')), 0, return_indices=True)
            top, following = tl.maximum(top, own), tl.where(own > top, start + at, following)
        chosen, place = following, place + 1
        tl.debug_barrier()


def _survives(boxes: Tensor, order: Tensor, counts: Tensor, threshold: float, most: int) -> Tensor:
    """``(G, N)`` bool. ``order`` lists each group's boxes, best first, and its first ``counts`` take part."""
    groups, size = order.shape
    words = launch.blocks(size, _WORD.value)
    rivals, kept = order.new_empty(groups, words, size), order.new_empty(groups, words + _WORDS.value)
    survives = torch.zeros_like(order, dtype=torch.uint8)
    grid, limit = (groups, launch.blocks(size, _OWN.value), words), numbers(threshold, boxes)
    launch.run(_note_rivals, grid, boxes, order, counts, limit, size, rivals, enable_fp_fusion=False)
    launch.run(_settle, (groups,), rivals, order, counts, size, min(most, size), kept, survives, num_warps=16)
    return survives.view(torch.bool)


def survivors(boxes: Tensor, order: Tensor, threshold: float) -> Tensor:
    count = len(order)
    return order[_survives(boxes, order[None], order.new_full((1,), count), threshold, count)[0, order]]


def suppress(boxes: Tensor, scores: Tensor, threshold: float, most: int) -> Tensor:
    present = scores >= 0
    order = torch.where(present, scores, -1).argsort(dim=1, descending=True, stable=True)
    return torch.where(_survives(boxes, order, present.sum(1), threshold, most), scores, -1)


def decay(
    boxes: Tensor, scores: Tensor, places: Tensor, most: int, threshold: float, sigma: float, floor: float, method: int
) -> None:
    """In place. The boxes whose ``places`` are -1 take part, and survivors get their places there."""
    (groups, count), waiting = scores.shape, places == -1
    best = torch.where(waiting.any(1), torch.where(waiting, scores, -torch.inf).argmax(1), -1)
    settings = numbers(threshold, sigma, floor, boxes)
    launch.run(_decay, (groups,), boxes, scores, settings, count, most, best, places, method, enable_fp_fusion=False)
