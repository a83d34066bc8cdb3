"""A small network that finds an object's four edges near those of a box."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ... import ops
from ...ops.backends import no_autocast

_STEP = 0.1  # Scales the output, which is a share of the box's side.
_CUES, _HIDDEN = 32, 192


class EdgeNetwork(nn.Module):
    """Reads a grid of ``size`` by ``size`` bins over an enlarged box, and says how far each side should move.

    The middle of the box tells which object is meant, and so which cues count at each bin. The cues are then reduced
    along the columns and along the rows. One set of layers reads both profiles, so every box is two examples.
    """

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.size, self.margin = size, size // 5
        self.object = nn.Linear(4 * channels, 2 * channels)
        self.places = nn.Parameter(torch.zeros(size, size, channels))
        self.cues = nn.Conv2d(channels, _CUES, 3, padding=1)
        self.hidden = nn.ModuleList([nn.Linear(2 * _CUES * size, _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN)])
        self.last = nn.Linear(_HIDDEN, 2)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        """``(R, 4)``: the shifts of the left, top, right and bottom, as shares of the box's width and height."""
        grid = ops.roi_align(sources, boxes, (self.size, self.size), 2).movedim(1, 3)
        inner = slice(self.margin, self.size - self.margin)
        quarters = grid[:, inner, inner].unflatten(2, (2, -1)).unflatten(1, (2, -1)).mean((2, 4))
        gain, shift = self.object(quarters.flatten(1))[:, None, None].chunk(2, 3)
        grid = torch.addcmul(shift + self.places.to(shift), grid.to(shift), 1 + gain).relu_()
        cues = self.cues(grid.movedim(3, 1)).relu_().movedim(1, 3)
        strips = torch.stack([cues[:, inner], cues[:, :, inner].transpose(1, 2)], 1)
        x = torch.cat([strips.mean(2), strips.amax(2)], 3).flatten(2)
        for layer in self.hidden:
            x = layer(x).relu()
        with no_autocast(x):  # The output is geometry.
            shifts = F.linear(x.to(boxes), self.last.weight.to(boxes), self.last.bias.to(boxes))
        return shifts.mT.flatten(1) * _STEP
