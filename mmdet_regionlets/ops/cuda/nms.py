"""Greedy suppression. Meaning is in ``ops/nms.py``.

One kernel notes, as a bit for each pair, which better boxes overlap each box. A single program then
settles 64 boxes at a time.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_WORD = tl.constexpr(64)
_SPAN = tl.constexpr(1024)


@triton.jit
def _box(boxes: tl.tensor, index: tl.tensor, count: tl.tensor) -> tl.tuple:
    at, known = boxes + 4 * index, index < count
    return tl.load(at, known, 0), tl.load(at + 1, known, 0), tl.load(at + 2, known, 0), tl.load(at + 3, known, 0)


@triton.jit
def _overlap(boxes: tl.tensor, first: tl.tensor, second: tl.tensor, count: tl.tensor) -> tl.tensor:
    a, b = _box(boxes, first, count), _box(boxes, second, count)
    width = tl.maximum(tl.minimum(a[2], b[2]) - tl.maximum(a[0], b[0]), 0)
    shared = width * tl.maximum(tl.minimum(a[3], b[3]) - tl.maximum(a[1], b[1]), 0)
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    union = tl.where(shared > 0, union, 1)
    # Triton's `/` is approximate in float32, which would move boxes that sit right at the threshold.
    return tl.div_rn(shared, union) if shared.dtype == tl.float32 else shared / union


@triton.jit(do_not_specialize=['count', 'words'])
def _note_rivals(boxes: tl.tensor, threshold: tl.tensor, count: tl.tensor, words: tl.tensor, rivals: tl.tensor) -> None:
    word, bit = tl.program_id(1), tl.arange(0, _WORD)
    if word <= tl.program_id(0):
        own, other = tl.program_id(0) * _WORD + bit, word * _WORD + bit
        beaten = _overlap(boxes, own[:, None], other[None, :], count) > tl.load(threshold)
        bits = (beaten & (other[None, :] < own[:, None])).to(tl.int64) << bit[None, :].to(tl.int64)
        tl.store(rivals + own.to(tl.int64) * words + word, tl.sum(bits, 1))


@triton.jit(do_not_specialize=['words'])
def _settle(rivals: tl.tensor, words: tl.tensor, kept: tl.tensor, survives: tl.tensor) -> None:
    bit = tl.arange(0, _WORD).to(tl.int64)
    for word in range(words):
        rows, free = rivals + (word * _WORD + bit) * words, bit >= 0
        for start in range(0, word, _WORD):
            earlier = start + bit[None, :]
            hits = tl.load(rows[:, None] + earlier, earlier < word, 0) & tl.load(kept + earlier, earlier < word, 0)
            free = free & (tl.max((hits != 0).to(tl.int32), 1) == 0)
        # A box depends only on better ones, so repeating the rule reaches the greedy result.
        near, alive = tl.load(rows + word), free
        before, now = tl.sum(bit * 0), tl.sum(alive.to(tl.int64) << bit)
        while now != before:
            alive = free & ((near & now) == 0)
            before, now = now, tl.sum(alive.to(tl.int64) << bit)
        tl.store(kept + word, now)
        tl.store(survives + word * _WORD + bit, alive)
        tl.debug_barrier()


@triton.jit(do_not_specialize=['count'])
def _decay(
    boxes: tl.tensor,
    scores: tl.tensor,
    settings: tl.tensor,
    count: tl.tensor,
    best: tl.tensor,
    ranks: tl.tensor,
    METHOD: tl.constexpr,
) -> None:
    """``ranks`` is -1 for a box that waits, -2 for one that is dropped, and else its place."""
    threshold, sigma, floor = tl.load(settings), tl.load(settings + 1), tl.load(settings + 2)
    chosen, place = tl.load(best).to(tl.int32), count * 0
    while chosen >= 0:
        top, following = floor - float('inf'), count * 0 - 1
        for start in range(0, count, _SPAN):
            index = start + tl.arange(0, _SPAN)
            rank = tl.where(index == chosen, place, tl.load(ranks + index, index < count, -2))
            score, iou = tl.load(scores + index, index < count, 0), _overlap(boxes, index, chosen, count)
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


def survivors(boxes: Tensor, threshold: float) -> Tensor:
    words = triton.cdiv(len(boxes), _WORD.value)
    rivals = boxes.new_empty(words * _WORD.value, words, dtype=torch.int64)
    survives = boxes.new_empty(len(rivals), dtype=torch.bool)
    with torch.cuda.device_of(boxes):
        _note_rivals[words, words](
            boxes, boxes.new_full((1,), threshold), len(boxes), words, rivals, enable_fp_fusion=False
        )
        _settle[1,](rivals, words, rivals.new_empty(words), survives)
    return survives[: len(boxes)]


def soft_survivors(boxes: Tensor, scores: Tensor, threshold: float, sigma: float, floor: float, method: int) -> Tensor:
    ranks, settings = torch.full_like(scores, -1, dtype=torch.int32), boxes.new_tensor([threshold, sigma, floor])
    with torch.cuda.device_of(boxes):
        _decay[1,](boxes, scores, settings, len(boxes), scores.argmax(), ranks, method, enable_fp_fusion=False)
    ranks, order = ranks.sort()
    return order[ranks >= 0]
