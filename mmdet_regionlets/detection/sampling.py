"""A random choice of candidates to train on, with the distribution of MMDetection's ``RandomSampler``."""

from typing import NamedTuple

import torch
from torch import Tensor

from .matching import Matches


class Samples(NamedTuple):
    """All are ``(B, S)``. An image's positives come first, then its negatives, then unused slots."""

    candidates: Tensor
    objects: Tensor
    positive: Tensor
    valid: Tensor


def lots(like: Tensor) -> Tensor:
    """A number from 0 to 1 for each candidate. The highest ones are chosen."""
    return torch.rand(like.shape, device=like.device)


class Sampler(NamedTuple):
    count: int  # type: ignore[assignment]
    """Samples of an image. Negatives fill what positives leave."""
    most_positives: int
    negatives_per_positive: float | None = None
    """If set, a limit. An image without positives counts as having one."""

    def sample(self, matches: Matches) -> Samples:
        drawn, slots = lots(matches.positive), min(self.count, matches.positive.shape[1])
        positive_lots, positives = torch.where(matches.positive, drawn, -1).topk(min(self.most_positives, slots))
        negative_lots, negatives = torch.where(matches.negative, drawn, -1).topk(slots)
        positive_count, negative_count = ((each >= 0).sum(1, keepdim=True) for each in (positive_lots, negative_lots))
        if self.negatives_per_positive is not None:
            limit = (positive_count.clamp(min=1) * self.negatives_per_positive).long()
            negative_count = torch.minimum(negative_count, limit)
        slot = torch.arange(slots, device=drawn.device)
        positive = slot < positive_count
        place = torch.where(positive, slot, slot - positive_count + positives.shape[1])
        chosen = torch.cat([positives, negatives], 1).gather(1, place)
        return Samples(chosen, matches.objects.gather(1, chosen), positive, slot < positive_count + negative_count)
