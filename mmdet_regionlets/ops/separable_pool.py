"""Pooling whose weights factor into a part for y and a part for x: ``Σ_t W_y,t X W_x,tᵀ``.

RoIAlign and both Gaussian poolings are this operator with other weights.

Shapes: ``R`` RoIs, ``T`` terms of the sum, ``B`` bins along an axis, ``L`` cells in a bin's window.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import backend, kernels, no_autocast
from .dispatch import operator, reference_gradients
from .sources import Sources


class Windows(NamedTuple):
    """The weights along one axis. Cells off the map read zero."""

    starts: Tensor
    """``(R, B)`` int64: the first cell of each bin's window."""
    weights: Tensor
    """``(R, T, B, L)``."""

    def dense(self, size: int) -> Tensor:
        """``(R, T, B, size)``: the weight of every cell of the axis."""
        length = self.weights.shape[3]
        index = torch.arange(size, device=self.starts.device) - self.starts[:, None, :, None]
        index = index.masked_fill((index < 0) | (index >= length), length)
        return F.pad(self.weights, (0, 1)).gather(3, index.expand(-1, self.weights.shape[1], -1, -1))


def separable_pool(sources: Sources, y: Windows, x: Windows) -> Tensor:
    """``(R, C, B_y, B_x)``, channels-last, in the maps' dtype. Differentiable in maps and weights."""
    sources.check(y.starts.shape[0])
    for starts, weights in (y, x):
        expected = (y.starts.shape[0], y.weights.shape[1], starts.shape[-1])
        if starts.dtype != torch.int64 or starts.shape != expected[::2] or weights.shape[:-1] != expected:
            shapes = [tuple(tensor.shape) for tensor in (*y, *x)]
            raise ValueError(f'windows must be int64 (R, B) and (R, T, B, L) with one R and one T, not {shapes}')
    if y.weights.shape[1] == 0:
        raise ValueError('windows need at least one term')
    if not backend(y.starts):
        return separable_pool_reference(sources, y, x)
    windows = y.starts, y.weights.to(sources.dtype), x.starts, x.weights.to(sources.dtype)
    return _forward(list(sources.maps), sources.levels, sources.images, *windows).movedim(-1, 1)


def whole_axes(sources: Sources, boxes: Tensor, size: tuple[int, int], *kind: Any) -> tuple[Windows, Windows]:
    """Windows along y and x from ``cuda/geometry.py``, which says what ``kind`` is. Each spans the largest map."""
    sources.check_boxes(boxes)
    y, x = kernels('geometry', boxes).windows(sources, boxes.detach().to(sources.dtype), size, *kind)
    return Windows(*y), Windows(*x)


def separable_pool_reference(sources: Sources, y: Windows, x: Windows) -> Tensor:
    """`separable_pool` as two dense products, on any device."""
    parts = []
    for level, batch in enumerate(sources.widened()):
        along_y, along_x = y.dense(batch.shape[2]).to(batch), x.dense(batch.shape[3]).to(batch)
        for image, feature_map in enumerate(batch):
            own = ((sources.levels == level) & (sources.images == image))[:, None, None, None]
            with no_autocast(batch):
                lines = ((along_y * own) @ feature_map.movedim(0, -1).flatten(1)).unflatten(3, (batch.shape[3], -1))
                parts.append((along_x[:, :, None] @ lines).sum(1))
    return sum(parts[1:], parts[0]).movedim(-1, 1).to(sources.maps[0].dtype)


@operator('separable_pool')
def _forward(
    maps: list[Tensor], levels: Tensor, images: Tensor,
    y_starts: Tensor, y_weights: Tensor, x_starts: Tensor, x_weights: Tensor,
) -> Tensor:  # fmt: skip
    return kernels('separable_pool', levels).forward(maps, levels, images, y_starts, y_weights, x_starts, x_weights)


@operator('separable_pool_backward')
def _backward(
    grad: Tensor, maps: list[Tensor], levels: Tensor, images: Tensor,
    y_starts: Tensor, y_weights: Tensor, x_starts: Tensor, x_weights: Tensor, y_learns: bool, x_learns: bool,
) -> list[Tensor]:  # fmt: skip
    arguments = grad, maps, levels, images, y_starts, y_weights, x_starts, x_weights
    return kernels('separable_pool', levels).backward(*arguments, y_learns=y_learns, x_learns=x_learns)


@_forward.op.register_fake
def _(maps: list[Tensor], levels: Tensor, images: Tensor, *windows: Tensor) -> Tensor:
    return maps[0].new_empty(*windows[0].shape, windows[2].shape[1], maps[0].shape[1])


@_backward.op.register_fake
def _(grad: Tensor, maps: list[Tensor], *rest: Any) -> list[Tensor]:
    y, _, x, y_learns, x_learns = rest[3:]
    weights = [y.new_empty(y.shape if y_learns else (0, 0, 0, 0)), x.new_empty(x.shape if x_learns else (0, 0, 0, 0))]
    return weights + [level.new_empty(level.movedim(1, -1).shape) for level in maps]


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.learns = inputs[4].requires_grad, inputs[6].requires_grad
    ctx.save_for_backward(*inputs[1:], *inputs[0])


def _forward_reference(levels: Tensor, images: Tensor, *rest: Tensor) -> Tensor:
    """What `_forward` computes, from the tensors that `_save` keeps."""
    y, x, maps = Windows(*rest[:2]), Windows(*rest[2:4]), rest[4:]
    return separable_pool_reference(Sources(maps, levels, images), y, x).movedim(1, -1)


def _differentiate(ctx: Any, grad: Tensor) -> tuple:
    saved, (y_learns, x_learns) = ctx.saved_tensors, ctx.learns
    if torch.is_grad_enabled():
        gradients = reference_gradients(_forward_reference, saved, grad)
        return gradients[6:], *gradients[:6]
    grad_y, grad_x, *maps = _backward(grad, list(saved[6:]), *saved[:6], y_learns, x_learns)
    grad_y, grad_x = grad_y if y_learns else None, grad_x if x_learns else None
    return [level.movedim(-1, 1) for level in maps], None, None, None, grad_y, None, grad_x


_forward.register_autograd(_differentiate, _save)
