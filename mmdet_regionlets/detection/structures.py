"""What goes into a detector's passes, and what comes out."""

from typing import NamedTuple

import torch
from torch import Tensor


class Frames(NamedTuple):
    """Where each image lies on the batch's canvas. All start at its top left corner."""

    sizes: Tensor
    """``(B, 2)``."""
    padded: Tensor
    """``(B, 2)``: the size that the image would be padded to alone. Anchors beyond it are not trained."""
    to_original: Tensor
    """``(B, 2)``: the factors in x and y that detections are multiplied by."""


class Truth(NamedTuple):
    boxes: Tensor
    """``(B, G, 4)`` with ``G > 0``. An image's objects come first, and then zeros."""
    labels: Tensor
    """``(B, G)`` int64, and -1 where there is no object."""
    crowds: Tensor
    """``(B, any, 4)``: regions that are neither objects nor background, padded with zeros."""

    def valid(self) -> Tensor:
        return self.labels >= 0


class Proposals(NamedTuple):
    boxes: Tensor
    """``(B, R, 4)``."""
    scores: Tensor
    """``(B, R)``, and -1 where there is no proposal."""

    def valid(self) -> Tensor:
        return self.scores >= 0

    def as_detections(self, frames: Frames) -> 'Detections':
        """As detections of one class."""
        boxes = self.boxes * frames.to_original.repeat(1, 2)[:, None]
        return Detections(boxes, self.scores, torch.zeros_like(self.scores, dtype=torch.int64))


class Detections(NamedTuple):
    """Each image's detections, best first."""

    boxes: Tensor
    """``(B, K, 4)``."""
    scores: Tensor
    """``(B, K)``, and -1 after the last detection."""
    labels: Tensor
    """``(B, K)`` int64."""
