"""The second stage: from proposals to RoIs, and from the head's outputs to losses or detections."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.backends import numbers
from .boxes import Coder, pick, widened
from .losses import BoxLoss, ClassLoss
from .matching import Matcher, Matches
from .sampling import Sampler, Samples
from .structures import Detections, Frames, Proposals, Truth
from .suppression import Suppression


def as_rois(boxes: Tensor, valid: Tensor) -> Tensor:
    """``(B R, 5)``: the image and the box. An unused slot gets one pixel, which is cheap and safe in any extractor."""
    images = torch.arange(boxes.shape[0], dtype=boxes.dtype, device=boxes.device)[:, None, None]
    boxes = torch.where(valid[..., None], boxes, numbers(0, 0, 1, 1, boxes))
    return torch.cat([images.expand(-1, boxes.shape[1], 1), boxes], 2).flatten(0, 1)


class BoxTraining(NamedTuple):
    coder: Coder
    matcher: Matcher
    sampler: Sampler
    adds_objects: bool
    """Whether the true boxes are candidates too."""
    class_loss: ClassLoss
    box_loss: BoxLoss
    first_iou: float | None = None
    """For a head of two passes, the least overlap of the proposals that its first pass learns from."""

    def sample(self, proposals: Proposals, truth: Truth) -> tuple[Tensor, Samples]:
        """The ``(B, S, 4)`` boxes to train on, and what they stand for."""
        boxes, matches = proposals.boxes, self.matcher.match(proposals.boxes, proposals.valid(), truth)
        if self.adds_objects:
            themselves = torch.arange(truth.labels.shape[1], device=boxes.device).expand_as(truth.labels)
            added = Matches(themselves, truth.valid(), torch.zeros_like(truth.valid()))
            boxes = torch.cat([truth.boxes, boxes], 1)
            matches = Matches(*[torch.cat(pair, 1) for pair in zip(added, matches, strict=True)])
        samples = self.sampler.sample(matches)
        return pick(boxes, samples.candidates), samples

    def losses(
        self, logits: Tensor, deltas: Tensor, boxes: Tensor, samples: Samples, truth: Truth
    ) -> dict[str, Tensor]:
        """``logits`` are ``(B, S, C + 1)``, and ``deltas`` ``(B, S, C or 1, 4)``. The background is class ``C``."""
        labels = torch.where(samples.positive, truth.labels.gather(1, samples.objects), logits.shape[2] - 1)
        own_class = labels.clamp(max=deltas.shape[2] - 1)
        deltas = deltas.gather(2, own_class[..., None, None].expand(-1, -1, 1, 4))[:, :, 0]
        objects, count = pick(truth.boxes, samples.objects), samples.valid.sum().clamp(min=1)
        return dict(
            loss_cls=self.class_loss.of_classes(logits, labels, samples) / count,
            acc=100 * ((logits.argmax(2) == labels) & samples.valid).sum() / count,
            loss_bbox=self.box_loss.of_deltas(deltas, boxes, objects, samples.positive, self.coder) / count,
        )

    def sample_first(self, proposals: Proposals, truth: Truth) -> tuple[Tensor, Samples]:
        """What a first pass trains on: positives alone, and at most half as many as the second pass has samples."""
        assert self.first_iou is not None
        count = self.sampler.count // 2
        matches = Matcher(self.first_iou).match(proposals.boxes, proposals.valid(), truth)
        samples = Sampler(count, count).sample(matches)
        return pick(proposals.boxes, samples.candidates), samples

    def first_loss(self, deltas: Tensor, boxes: Tensor, samples: Samples, truth: Truth) -> Tensor:
        """Smooth L1 of ``(B, S, 4)`` deltas, on the scale of the second pass's loss."""
        loss = BoxLoss(weight=1 / (self.sampler.count * boxes.shape[0]), beta=1)
        return loss.of_deltas(deltas, boxes, pick(truth.boxes, samples.objects), samples.positive, self.coder)


class BoxTesting(NamedTuple):
    coder: Coder
    min_score: float
    """A detection's score is above this."""
    suppression: Suppression
    proposal_power: float = 0
    """A class's score is multiplied by this power of the proposal's."""

    def detect(self, logits: Tensor, deltas: Tensor, proposals: Proposals, frames: Frames) -> Detections:
        """``logits`` are ``(B, R, C + 1)``, and ``deltas`` ``(B, R, C or 1, 4)``."""
        scores = widened(logits).softmax(2)[..., :-1].mT
        if self.proposal_power:
            scores = scores * proposals.scores.clamp(min=0)[:, None] ** self.proposal_power
        scores = torch.where(proposals.valid()[:, None] & (scores > self.min_score), scores, -1)
        boxes = self.coder.decode(proposals.boxes[:, None], deltas.transpose(1, 2), frames.sizes)
        boxes = boxes * frames.to_original.repeat(1, 2)[:, None, None]
        return self.suppression.best(boxes.expand(*scores.shape, 4), scores)
