"""The recurrence of ION's context layers, ``h[t] = relu(h[t - 1] + x[t])``."""

from typing import Any

import torch
from torch import Tensor

from .backends import backend, kernels


def four_way_irnn(x: Tensor) -> Tensor:
    """``(N, C, H, W)`` to ``(N, 4 C, H, W)``: the states of sweeps rightwards, leftwards, downwards and upwards."""
    x = x.to(torch.promote_types(x.dtype, torch.float32))
    if backend(x) != 'cpu':
        return four_way_irnn_reference(x)
    return _forward(x.movedim(1, -1)).flatten(3).movedim(-1, 1)


def _sweep(x: Tensor) -> Tensor:
    """Along the last axis. The state is the running sum less its lowest value so far, where that is under zero."""
    sums = x.cumsum(-1)
    return sums - sums.cummin(-1).values.clamp(max=0)


def four_way_irnn_reference(x: Tensor) -> Tensor:
    """`four_way_irnn` on any device, with no loop over ``t``."""
    states = []
    for axis in (3, 2):
        lines = x.movedim(axis, -1).contiguous()
        states += [_sweep(lines).movedim(-1, axis), _sweep(lines.flip(-1)).flip(-1).movedim(-1, axis)]
    return torch.cat(states, 1)


@torch.library.custom_op('mmdet_regionlets::four_way_irnn', mutates_args=())
def _forward(cells: Tensor) -> Tensor:
    return kernels('recurrence', cells).forward(cells)


@torch.library.custom_op('mmdet_regionlets::four_way_irnn_backward', mutates_args=())
def _backward(grad: Tensor, states: Tensor) -> Tensor:
    return kernels('recurrence', grad).backward(grad, states)


@_forward.register_fake
def _(cells: Tensor) -> Tensor:
    return cells.new_empty(*cells.shape[:3], 4, cells.shape[3])


@_backward.register_fake
def _(grad: Tensor, states: Tensor) -> Tensor:
    return grad.new_empty(*grad.shape[:3], grad.shape[4])


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(output)


_forward.register_autograd(lambda ctx, grad: _backward(grad, *ctx.saved_tensors), setup_context=_save)
