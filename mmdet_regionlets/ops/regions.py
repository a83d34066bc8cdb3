"""The geometry of Deep Regionlets: boxes and transforms to sample points.

A transform ``Θ`` is ``(2, 3)`` (affine) or ``(3, 3)`` (projective). It maps the square ``[-1, 1]²`` to a
region, in a frame where the RoI is that same square.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import is_transformed, no_autocast, table

MIN_DIVISOR = 0.1


def _centres(rows: int, columns: int) -> list[tuple[float, float]]:
    return [((2 * j + 1) / columns - 1, (2 * i + 1) / rows - 1) for i in range(rows) for j in range(columns)]


@table
def grid_points(rows: int, columns: int) -> list:
    """``(rows * columns, 2)``: x and y of the cell centres of a grid on ``[-1, 1]²``, row by row."""
    return _centres(rows, columns)


@table
def grid_transforms(rows: int, columns: int) -> list:
    """``(rows * columns, 3, 3)``: the transform that selects each cell of that grid."""
    return [[[1 / columns, 0, x], [0, 1 / rows, y], [0, 0, 1]] for x, y in _centres(rows, columns)]


@table
def _bin_samples(rows: int, columns: int, samples: int) -> list:
    within = _centres(samples, samples)
    return [
        [((x + u / columns + 1) / 2, (y + v / rows + 1) / 2) for u, v in within] for x, y in _centres(rows, columns)
    ]


def bin_points(boxes: Tensor, size: tuple[int, int], samples: int, offsets: Tensor) -> Tensor:
    """``(..., R, K, samples², 2)``: a grid of points in each of a box's ``K`` bins, which move by ``offsets``.

    These are ``(..., R, K, 1, 2)``, x and y, in widths and heights of the box.
    """
    start, end = boxes.view(-1, 1, 1, 4).chunk(2, 3)
    return torch.addcmul(start, _bin_samples(*size, samples, boxes) + offsets, end - start)


class _Bound(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.save_for_backward(values)
        return values.clamp(-1, 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (values,) = ctx.saved_tensors
        return grad.masked_fill((values.abs() > 1) & (grad * values < 0), 0)


class _TransformedBound(_Bound):
    """`_Bound` in the form that ``torch.func`` needs, which takes longer to call."""

    generate_vmap_rule = True

    @staticmethod
    def forward(values: Tensor) -> Tensor:  # type: ignore[override]
        return values.clamp(-1, 1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor) -> Tensor:
        (values,) = ctx.saved_tensors
        return tangent.masked_fill(values.abs() > 1, 0)


def bound(values: Tensor) -> Tensor:
    """Clamp to ``[-1, 1]``. A value past the bound still gets any gradient that leads it back."""
    return (_TransformedBound if is_transformed() else _Bound).apply(values)


def region_points(boxes: Tensor, theta: Tensor, template: Tensor) -> Tensor:
    """``(R, K, P, 2)``: where ``template`` ``(P, 2)`` falls under ``theta`` ``(R, K, 2 or 3, 3)``.

    The result has the unit of ``boxes`` ``(R, 4)``.
    """
    with no_autocast(boxes):
        points = theta @ F.pad(template, (0, 1), value=1).T
    if theta.shape[2] == 3:
        points = points[:, :, :2] / points[:, :, 2:].clamp(min=MIN_DIVISOR)
    start, end = boxes.view(-1, 1, 4, 1).chunk(2, 2)
    half = (end - start) / 2
    return torch.addcmul(start + half, points, half).transpose(2, 3)
