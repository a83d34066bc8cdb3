"""Which object each candidate box stands for. The rules are those of MMDetection's ``MaxIoUAssigner``."""

from typing import NamedTuple

import torch
from torch import Tensor

from .boxes import covered_shares, ious
from .structures import Truth

OBJECTS_AT_ONCE = 64  # Bounds the memory of the overlaps, however many objects an image has.


class Matches(NamedTuple):
    """All are ``(B, N)``. A candidate that is neither positive nor negative is not trained."""

    objects: Tensor
    """For a positive candidate, the number of its object."""
    positive: Tensor
    negative: Tensor


class Matcher(NamedTuple):
    positive_iou: float
    """A candidate with at least this overlap stands for its nearest object."""
    negative_iou: tuple[float, float] = (0, 0)
    """One whose best overlap is from the first to under the second is background."""
    claim_iou: float | None = None
    """If set, each object also claims its best candidates, where they reach this. The last claim wins."""
    crowd_share: float | None = None
    """If set, a candidate with more than this share in a crowd is not trained."""

    def match(self, candidates: Tensor, valid: Tensor, truth: Truth) -> Matches:
        """``candidates`` are ``(B or 1, N, 4)``, and ``valid`` ``(B, N)``."""
        usable = valid
        if self.crowd_share is not None and truth.crowds.shape[1]:
            usable = valid & ~(covered_shares(truth.crowds, candidates) > self.crowd_share)
        best, objects, claims = self._nearest(candidates, usable, truth, 0)
        for first in range(OBJECTS_AT_ONCE, truth.boxes.shape[1], OBJECTS_AT_ONCE):
            overlaps, nearest, later_claims = self._nearest(candidates, usable, truth, first)
            objects, best = torch.where(overlaps > best, nearest, objects), torch.maximum(overlaps, best)
            claims = torch.maximum(claims, later_claims)
        has_objects, claimed = truth.valid()[:, :1], claims >= 0
        positive = has_objects & ((best >= self.positive_iou) | claimed)
        background = (best >= self.negative_iou[0]) & (best < self.negative_iou[1]) & ~positive
        return Matches(torch.where(claimed, claims, objects), positive, torch.where(has_objects, background, valid))

    def _nearest(self, candidates: Tensor, usable: Tensor, truth: Truth, first: int) -> tuple[Tensor, Tensor, Tensor]:
        """Among some objects from ``first`` on: each candidate's best overlap, that object, and the last object that
        claims the candidate, or -1. Padding overlaps nothing, and loses ties because it comes last."""
        part = slice(first, first + OBJECTS_AT_ONCE)
        overlaps = ious(truth.boxes[:, part], candidates).masked_fill_(~usable[:, None], -1)
        best, nearest = overlaps.max(1)
        if self.claim_iou is None:
            return best, nearest + first, torch.full_like(nearest, -1)
        tops = overlaps.amax(2, keepdim=True)
        tops = torch.where(truth.valid()[:, part, None] & (tops >= self.claim_iou), tops, torch.inf)
        places = torch.arange(1, overlaps.shape[1] + 1, dtype=torch.uint8, device=overlaps.device)
        last = ((overlaps == tops) * places[:, None]).amax(1).long()
        return best, nearest + first, torch.where(last > 0, last + (first - 1), -1)
