"""The first stage: from scored anchors to proposals, and its losses."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .anchors import AnchorGrid, by_anchor
from .boxes import Coder, pick, widened
from .losses import BoxLoss, ClassLoss
from .matching import Matcher
from .sampling import Sampler, Samples
from .structures import Frames, Proposals, Truth
from .suppression import Suppression, highest


class RpnTraining(NamedTuple):
    overhang: float
    """See `AnchorGrid.trainable`."""
    matcher: Matcher
    sampler: Sampler
    class_loss: ClassLoss
    box_loss: BoxLoss


class ScoredAnchors(NamedTuple):
    logits: list[Tensor]
    """``(B, anchors)`` for each level."""
    deltas: Tensor
    """``(B, N, 4)``."""
    boxes: Tensor
    """``(N, 4)``."""
    corners: list[Tensor]
    """See `AnchorGrid.corners`."""


class Rpn(NamedTuple):
    grid: AnchorGrid
    coder: Coder
    candidates: int
    """The best anchors of each level, which go into NMS."""
    min_side: float | None
    """If set, a proposal's sides are longer than this."""
    suppression: Suppression
    training: RpnTraining | None = None

    def scored(self, logits: Sequence[Tensor], deltas: Sequence[Tensor], frames: Frames) -> ScoredAnchors:
        """A head's maps, paired with their anchors."""
        corners = self.grid.corners(logits, frames.sizes)
        flat_deltas = torch.cat([by_anchor(level, 4) for level in deltas], 1)
        return ScoredAnchors(
            [by_anchor(level, 1)[..., 0] for level in logits], flat_deltas, self.grid.boxes(corners), corners
        )

    def propose(self, anchors: ScoredAnchors, frames: Frames) -> Proposals:
        best, chosen, first = [], [], 0
        for level in anchors.logits:
            values, index = highest(widened(level.detach()), self.candidates)
            best.append(values)
            chosen.append(index + first)
            first += level.shape[1]
        logits, index = torch.stack(best, 1), torch.cat(chosen, 1)
        boxes = self.coder.decode(anchors.boxes[index], pick(anchors.deltas.detach(), index), frames.sizes)
        boxes, usable = boxes.view(*logits.shape, 4), logits > -torch.inf
        if self.min_side is not None:
            usable = usable & ((boxes[..., 2:] - boxes[..., :2]).amin(3) > self.min_side)
        found = self.suppression.best(boxes, torch.where(usable, logits.sigmoid(), -1))
        return Proposals(found.boxes, found.scores)

    def sample(self, anchors: ScoredAnchors, frames: Frames, truth: Truth) -> Samples:
        assert self.training is not None
        valid = self.grid.trainable(anchors.corners, anchors.boxes, frames, self.training.overhang)
        return self.training.sampler.sample(self.training.matcher.match(anchors.boxes[None], valid, truth))

    def losses(
        self, logits: Tensor, deltas: Tensor, anchors: Tensor, samples: Samples, truth: Truth
    ) -> dict[str, Tensor]:
        """``logits`` ``(B, S)`` and ``deltas`` ``(B, S, 4)`` are those of the samples among all ``anchors``."""
        assert self.training is not None
        priors, objects = anchors[samples.candidates], pick(truth.boxes, samples.objects)
        # As in MMDetection, every image counts at least one positive and one negative.
        count = torch.stack([samples.positive, samples.valid & ~samples.positive]).sum(2).clamp(min=1).sum()
        class_loss = self.training.class_loss.of_objectness(logits, samples)
        box_loss = self.training.box_loss.of_deltas(deltas, priors, objects, samples.positive, self.coder)
        return dict(loss_rpn_cls=class_loss / count, loss_rpn_bbox=box_loss / count)
