"""The geometry of Deep Regionlets: boxes and transforms to sample points.

A transform ``Θ`` is ``(2, 3)`` (affine) or ``(3, 3)`` (projective). It maps the square ``[-1, 1]²`` to a
region, in a frame where the RoI is that same square.
"""

from typing import Any

import torch
from torch import Tensor

MIN_DIVISOR = 0.1


def grid_points(rows: int, columns: int, like: Tensor) -> Tensor:
    """``(rows * columns, 2)``: x and y of the cell centres of a grid on ``[-1, 1]²``, row by row."""
    y, x = ((2 * torch.arange(n, dtype=like.dtype, device=like.device) + 1) / n - 1 for n in (rows, columns))
    return torch.stack([x.repeat(rows), y.repeat_interleave(columns)], -1)


def grid_transforms(rows: int, columns: int, like: Tensor) -> Tensor:
    """``(rows * columns, 3, 3)``: the transform that selects each cell of that grid."""
    theta = torch.diag(like.new_tensor([1 / columns, 1 / rows, 1])).repeat(rows * columns, 1, 1)
    theta[:, :2, 2] = grid_points(rows, columns, like)
    return theta


class _Bound(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.save_for_backward(values)
        return values.clamp(-1, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (values,) = ctx.saved_tensors
        return grad.masked_fill((values.abs() > 1) & (grad * values < 0), 0)


def bound(values: Tensor) -> Tensor:
    """Clamp to ``[-1, 1]``. A value past the bound still gets any gradient that leads it back."""
    return _Bound.apply(values)


def region_points(boxes: Tensor, theta: Tensor, template: Tensor) -> Tensor:
    """``(R, K, P, 2)``: where ``template`` ``(P, 2)`` falls under ``theta`` ``(R, K, 2 or 3, 3)``.

    The result has the unit of ``boxes`` ``(R, 4)``.
    """
    with torch.autocast(boxes.device.type, enabled=False):
        mapped = theta @ torch.cat([template, torch.ones_like(template[:, :1])], 1).T
    points = mapped[:, :, :2]
    if theta.shape[2] == 3:
        points = points / mapped[:, :, 2:].clamp(min=MIN_DIVISOR)
    start, end = boxes[:, None, :2, None], boxes[:, None, 2:, None]
    return torch.addcmul((start + end) / 2, points, (end - start) / 2).transpose(2, 3)
