"""Regionlet sampling, gate and pool as one operator.

Shapes: ``R`` RoIs, ``K`` regions in each, ``P`` regionlets in a region, ``C`` channels.
"""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .backends import backend, constant, kernels, no_autocast
from .dispatch import operator, reference_gradients
from .sources import Sources

GATES = ('spatial', 'channel', None)
POOLS = ('max', 'avg')


def regionlet_pool(
    sources: Sources,
    points: Tensor,
    gate: str | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    pool: str = 'max',
) -> Tensor:
    """Sample ``V`` at ``points``, weigh it by ``sigmoid(FC(V))``, and pool each region.

    Args:
        sources: The maps. Sampling is bilinear, and reads zero outside them.
        points: ``(R, K, P, 2)``, x and y in cell coordinates. One that is not finite reads zero.
        gate: The axis that the FC layer mixes: ``'spatial'`` (``P``), ``'channel'`` (``C``) or none.
        weight, bias: That layer's parameters.
        pool: ``'max'`` or ``'avg'`` over ``P``.

    Returns:
        ``(R, K, C)``, in the maps' dtype.
    """
    _check(sources, points, gate, weight, bias, pool)
    if not backend(points, points.shape[2]):
        return regionlet_pool_reference(sources, points, gate, weight, bias, pool)
    maps, points = list(sources.maps), points.to(sources.dtype)
    no_weight = points.new_empty(0, 0)
    if weight is None or bias is None:
        weight, bias = no_weight, points.new_empty(0)
    weight, bias = weight.to(points), bias.to(points)
    if gate == 'channel':  # Mixing channels commutes with sampling, so it is done once, on the map.
        maps += [F.linear(level.movedim(1, -1), weight).movedim(-1, 1) for level in sources.widened()]
        weight = no_weight
    learning = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (*maps, points, weight, bias))
    return _forward(maps, sources.levels, sources.images, points, gate, weight, bias, pool == 'max', learning)[0]


def regionlet_pool_reference(
    sources: Sources,
    points: Tensor,
    gate: str | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    pool: str = 'max',
) -> Tensor:
    """`regionlet_pool` in plain PyTorch, on any device."""
    values = sample(sources, points)
    return _pool(values * gate_values(values, gate, weight, bias), pool == 'max').to(sources.maps[0].dtype)


def _pool(values: Tensor, maximum: bool) -> Tensor:
    return values.max(2).values if maximum else values.mean(2)


def sample(sources: Sources, points: Tensor) -> Tensor:
    """``(R, K, P, C)``. Unlike ``grid_sample``, this has a deterministic backward pass on CUDA."""
    maps = sources.widened()
    table = torch.cat([level.movedim(1, -1).flatten(0, 2) for level in maps])
    counts = constant([level[:, 0].numel() for level in maps], sources.levels)
    height, width = sources.sizes().T[..., None, None, None]
    start = (counts.cumsum(0) - counts)[sources.levels, None, None, None]
    start = start + sources.images[:, None, None, None] * height * width

    points = points.to(sources.dtype).nan_to_num(-2, -2, -2).clamp(-2, 2**30)[..., None, :]
    corners = points.detach().floor() + constant([[0, 0], [1, 0], [0, 1], [1, 1]], points)
    fraction = points - corners[..., :1, :]
    along = torch.where(corners > corners[..., :1, :], fraction, 1 - fraction)
    column, row = corners.long().unbind(-1)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    index = start + (row * width + column) * inside
    taps = along[..., 0] * along[..., 1] * inside
    first, *rest = (F.embedding(index[..., corner], table) * taps[..., corner, None] for corner in range(4))
    return sum(rest, first)


def gate_values(values: Tensor, gate: str | None, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """The gate of each of the ``(R, K, P, C)`` sampled values."""
    if weight is None or bias is None:
        return values.new_ones(()).expand_as(values)
    axis = 2 if gate == 'spatial' else 3
    with no_autocast(values):
        return F.linear(values.movedim(axis, -1), weight.to(values), bias.to(values)).movedim(-1, axis).sigmoid()


def _check(
    sources: Sources, points: Tensor, gate: str | None, weight: Tensor | None, bias: Tensor | None, pool: str
) -> None:
    if gate not in GATES or pool not in POOLS:
        raise ValueError(f'gate must be one of {GATES} and pool one of {POOLS}, not {gate!r} and {pool!r}')
    if points.ndim != 4 or points.shape[3] != 2 or points.shape[2] == 0:
        raise ValueError(f'points must be (R, K, P, 2) with P > 0, not {tuple(points.shape)}')
    sources.check(points.shape[0])
    size = points.shape[2] if gate == 'spatial' else sources.maps[0].shape[1]
    expected = [(size, size), (size,)] if gate else [None, None]
    given = [None if tensor is None else tuple(tensor.shape) for tensor in (weight, bias)]
    if given != expected:
        raise ValueError(f'gate={gate!r} takes a weight and a bias of shapes {expected}, not {given}')


# In both ops, `maps` is followed by the maps of logits where the gate is 'channel'.
def _depth(maps: list[Tensor], gate: str | None) -> int:
    return len(maps) // 2 if gate == 'channel' else len(maps)


@operator('regionlet_pool')
def _forward(
    maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool, learning: bool,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    arguments = maps, levels, images, points, gate, weight, bias, maximum, learning
    return kernels('regionlet_pool', points).forward(*arguments, _depth(maps, gate))


@operator('regionlet_pool_backward')
def _backward(
    grad: Tensor, winners: Tensor, maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor,
    gate: str | None, weight: Tensor, bias: Tensor, maximum: bool,
) -> list[Tensor]:  # fmt: skip
    arguments = grad, winners, maps, levels, images, points, gate, weight, bias, maximum
    return kernels('regionlet_pool', points).backward(*arguments, _depth(maps, gate))


@_forward.op.register_fake
def _(maps: list[Tensor], levels: Tensor, images: Tensor, points: Tensor, *rest: Any) -> tuple[Tensor, Tensor]:
    (rois, regions), channels, (maximum, learning) = points.shape[:2], maps[0].shape[1], rest[3:]
    winners = kernels('regionlet_pool', points).winner_count(rois * regions, channels) if maximum and learning else 0
    return maps[0].new_empty(rois, regions, channels), points.new_empty(winners)


@_backward.op.register_fake
def _(*arguments: Any) -> list[Tensor]:
    maps, _, _, points, _, weight, bias, _ = arguments[2:]
    return [like.new_empty(like.shape) for like in (points, weight, bias, *(level.movedim(1, -1) for level in maps))]


def _save(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    maps, levels, images, points, ctx.gate, weight, bias, ctx.maximum, _ = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[1], levels, images, points, weight, bias, *maps)


def _forward_reference(
    gate: str | None, maximum: bool,
    levels: Tensor, images: Tensor, points: Tensor, weight: Tensor, bias: Tensor, *maps: Tensor,
) -> Tensor:  # fmt: skip
    """What `_forward` computes, from the tensors that `_save` keeps."""
    depth = _depth(list(maps), gate)
    values = sample(Sources(maps[:depth], levels, images), points)
    if gate == 'channel':
        values = values * (sample(Sources(maps[depth:], levels, images), points) + bias).sigmoid()
    elif gate == 'spatial':
        values = values * gate_values(values, gate, weight, bias)
    return _pool(values, maximum).to(maps[0].dtype)


def _differentiate(ctx: Any, grad: Tensor | None, _: None) -> tuple:
    winners, levels, images, points, weight, bias, *maps = ctx.saved_tensors
    grad = maps[0].new_zeros(*points.shape[:2], maps[0].shape[1]) if grad is None else grad
    if torch.is_grad_enabled():
        reference = functools.partial(_forward_reference, ctx.gate, ctx.maximum)
        inputs = levels, images, points, weight, bias, *maps
        points, weight, bias, *maps = reference_gradients(reference, inputs, grad)[2:]
        return maps, None, None, points, None, weight, bias, None, None
    points, weight, bias, *maps = _backward(
        grad, winners, maps, levels, images, points, ctx.gate, weight, bias, ctx.maximum
    )
    return [level.movedim(-1, 1) for level in maps], None, None, points, None, weight, bias, None, None


_forward.register_autograd(_differentiate, _save)
