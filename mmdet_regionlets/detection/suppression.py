"""Each image's best boxes, after non-maximum suppression within groups: a pyramid's levels, or classes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.nms import soft_suppress, suppress
from .boxes import pick
from .structures import Detections


def highest(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The ``count`` highest of each ``(B, N)`` row, and their indices. A shorter row is filled with -inf, at index 0.

    They keep the order that they had. The scores of sure boxes all round to 1, and in such a tie MMDetection prefers
    the earlier box, where ``topk`` alone would prefer any.
    """
    padded = F.pad(scores, (0, count), value=-torch.inf)
    index = padded.topk(count, sorted=False).indices.int().sort().values.long()
    return padded.gather(1, index), torch.where(index < scores.shape[1], index, 0)


class Decay(NamedTuple):
    """The settings of soft-NMS."""

    method: str
    sigma: float
    min_score: float


class Suppression(NamedTuple):
    iou: float
    most: int | None
    """Boxes that an image keeps, or None for all."""
    decay: Decay | None = None

    def best(self, boxes: Tensor, scores: Tensor) -> Detections:
        """Of ``(B, groups, N, 4)`` boxes with ``(B, groups, N)`` scores. A label is the number of a group."""
        images, groups, size = scores.shape
        most = self.most or groups * size
        grouped = boxes.reshape(-1, size, 4), scores.reshape(-1, size)
        if self.decay is None:
            kept = suppress(*grouped, self.iou, most)
            if scores.requires_grad:  # The operator passes on no gradient, and a saliency map needs the scores'.
                kept = torch.where(kept >= 0, grouped[1], kept)
        else:
            kept = soft_suppress(*grouped, self.iou, most, self.decay.sigma, self.decay.min_score, self.decay.method)
        best, index = highest(kept.view(images, -1), most)
        best, order = best.sort(descending=True, stable=True)
        index = index.gather(1, order)
        return Detections(pick(grouped[0].reshape(images, -1, 4), index), best.clamp(min=-1), index // size)
