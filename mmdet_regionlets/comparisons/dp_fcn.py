"""DP-FCN (Mordan et al., 2017): R-FCN whose parts move to where they score best."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ..errors import UserError
from ..ops.backends import no_autocast
from ..ops.position_sensitive import deformable_part_pool, ps_roi_align
from .r_fcn import RFCNHead


@MODELS.register_module()
class DPFCNHead(RFCNHead):
    """Deformable part pooling. Each class's box is read where its parts went, and scaled by a network of those moves.

    Args:
        deformation_cost: What a part's score loses for the square of its displacement, in sides of a part.
        shifts: The displacements that are tried along each axis.
        hidden_channels: The width of that network.
    """

    def __init__(
        self, *args: Any, deformation_cost: float = 0.3, shifts: Sequence[float] = (-1, -0.5, 0, 0.5, 1),
        hidden_channels: int = 256, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(*args, **kwargs)
        if deformation_cost < 0 or 0 not in shifts:
            raise UserError(f'deformation_cost must be 0 or more and shifts hold 0, not {deformation_cost}, {shifts}')
        self.cost, self.shifts, self.reg_class_agnostic = deformation_cost, [*map(float, shifts)], False
        last = nn.Linear(hidden_channels, 4)
        nn.init.zeros_(last.weight)
        nn.init.ones_(last.bias)
        self.refinement = nn.Sequential(nn.Linear(2 * self.bins, hidden_channels), nn.ReLU(), last)

    def maps(self, x: Tensor) -> tuple[Tensor, ...]:
        """The classes' scores with the deltas, and the background's score, whose parts stay in place."""
        values, classes = super().maps(x)[0].movedim(1, -1).unflatten(3, (self.bins, -1)), self.num_classes
        parts = torch.cat([values[..., :classes], values[..., -4:]], 4)
        return parts.flatten(3).movedim(-1, 1), values[..., classes].movedim(-1, 1)

    def forward(self, maps: Sequence[Tensor], rois: Tensor) -> tuple[Tensor, Tensor]:
        sources, boxes = self.locate(maps[0], rois)
        scores, moves, deltas = deformable_part_pool(
            sources, boxes, self.size, self.num_classes, self.shifts, self.cost
        )
        background = ps_roi_align(*self.locate(maps[1], rois), self.size)
        with no_autocast(moves):
            deltas = deltas.float().mean(1) * self.refinement(moves.transpose(1, 2).flatten(2))
        return torch.cat([scores, background], 2).float().mean(1), deltas.flatten(1)
