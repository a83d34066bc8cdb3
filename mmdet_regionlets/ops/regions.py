"""The geometry of Deep Regionlets: boxes and transforms to sample points.

A transform ``Θ`` is ``(2, 3)`` (affine) or ``(3, 3)`` (projective). It maps the square ``[-1, 1]²`` to a
region, in a frame where the RoI is that same square.
"""

from typing import Any

import torch
from torch import Tensor

from .backends import constant, no_autocast

MIN_DIVISOR = 0.1


def _centres(rows: int, columns: int) -> list[tuple[float, float]]:
    return [((2 * j + 1) / columns - 1, (2 * i + 1) / rows - 1) for i in range(rows) for j in range(columns)]


def grid_points(rows: int, columns: int, like: Tensor) -> Tensor:
    """``(rows * columns, 2)``: x and y of the cell centres of a grid on ``[-1, 1]²``, row by row."""
    return constant(_centres(rows, columns), like)


def grid_transforms(rows: int, columns: int, like: Tensor) -> Tensor:
    """``(rows * columns, 3, 3)``: the transform that selects each cell of that grid."""
    return constant([[[1 / columns, 0, x], [0, 1 / rows, y], [0, 0, 1]] for x, y in _centres(rows, columns)], like)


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
    with no_autocast(boxes):
        mapped = theta @ torch.cat([template, torch.ones_like(template[:, :1])], 1).T
    points = mapped[:, :, :2]
    if theta.shape[2] == 3:
        points = points / mapped[:, :, 2:].clamp(min=MIN_DIVISOR)
    start, end = boxes[:, None, :2, None], boxes[:, None, 2:, None]
    return torch.addcmul((start + end) / 2, points, (end - start) / 2).transpose(2, 3)
