"""The recurrence of ION's context layers, ``h[t] = relu(h[t - 1] + x[t])``, with no loop over ``t``."""

import torch
from torch import Tensor


def _sweep(x: Tensor) -> Tensor:
    """Along the last axis. The state is the running sum less its lowest value so far, where that is under zero."""
    sums = x.cumsum(-1)
    return sums - sums.cummin(-1).values.clamp(max=0)


def four_way_irnn(x: Tensor) -> Tensor:
    """``(N, C, H, W)`` to ``(N, 4 C, H, W)``: the states of sweeps rightwards, leftwards, downwards and upwards."""
    x, states = x.to(torch.promote_types(x.dtype, torch.float32)), []
    for axis in (3, 2):
        lines = x.movedim(axis, -1).contiguous()
        states += [_sweep(lines).movedim(-1, axis), _sweep(lines.flip(-1)).flip(-1).movedim(-1, axis)]
    return torch.cat(states, 1)
