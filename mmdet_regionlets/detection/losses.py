"""Losses summed over a batch's samples. The stages divide them by their counts."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.backends import numbers
from .boxes import Coder, widened
from .sampling import Samples


class ClassLoss(NamedTuple):
    """Cross entropy."""

    weight: float
    positive_weight: float = 1
    class_weights: tuple[float, ...] | None = None

    def of_objectness(self, logits: Tensor, samples: Samples) -> Tensor:
        """``logits`` are ``(B, S)``."""
        logits = widened(logits)
        each = F.binary_cross_entropy_with_logits(logits, samples.positive.to(logits), reduction='none')
        return self._total(each, samples)

    def of_classes(self, logits: Tensor, labels: Tensor, samples: Samples) -> Tensor:
        """``logits`` are ``(B, S, C + 1)``, and ``labels`` ``(B, S)``."""
        logits = widened(logits)
        weights = None if self.class_weights is None else numbers(*self.class_weights, logits)
        each = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), weights, reduction='none')
        return self._total(each.view_as(labels), samples)

    def _total(self, each: Tensor, samples: Samples) -> Tensor:
        if self.positive_weight != 1:
            each = torch.where(samples.positive, each * self.positive_weight, each)
        return self.weight * (each * samples.valid).sum()


def shape_bias(changes: Tensor) -> Tensor:
    """``(..., 1)``: how much more the biased loss of "Decouple ROI pooling" weighs a box whose sides must change."""
    return 1 + changes[..., 2:].abs().mean(-1, keepdim=True)


class BoxLoss(NamedTuple):
    """Smooth L1 between deltas, which is L1 at a ``beta`` of 0."""

    weight: float
    beta: float
    shape_biased: bool = False

    def of_deltas(self, deltas: Tensor, priors: Tensor, objects: Tensor, positive: Tensor, coder: Coder) -> Tensor:
        """``positive`` is ``(B, S)``, and the other tensors ``(B, S, 4)``."""
        deltas, positive = widened(deltas), positive[..., None]
        changes = torch.where(positive, coder.changes(priors, objects), 0)
        each = F.smooth_l1_loss(deltas, coder.normalised(changes).to(deltas), reduction='none', beta=self.beta)
        if self.shape_biased:
            each = each * shape_bias(changes)
        return self.weight * (each * positive).sum()
