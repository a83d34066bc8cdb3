"""LocNet's description of an interval of ``M`` cells: which are inside it, which is its first, and which its last."""

import torch
from torch import Tensor


def interval_targets(ends: Tensor, cells: int) -> Tensor:
    """``(..., 3, M)`` bool, for ``(..., 2)`` ends as shares of the axis. Each end goes to the nearest cell edge."""
    edges = (ends * cells).round()
    first = edges[..., :1].clamp(0, cells - 1)
    last = (edges[..., 1:] - 1).clamp(max=cells - 1).maximum(first)
    index = torch.arange(cells, device=ends.device)
    return torch.stack([(index >= first) & (index <= last), index == first, index == last], -2)


def likeliest_interval(logits: Tensor) -> Tensor:
    """``(..., 2)``: the ends, as shares of the axis, under which ``(..., 3, M)`` independent logits are likeliest.

    But for a constant, an interval's log-likelihood is the sum of the logits that it sets to true. That is a term for
    its first cell plus one for its last, so the best first cell up to each last one is a running maximum.
    """
    inside, first, last = logits.to(torch.promote_types(logits.dtype, torch.float32)).unbind(-2)
    sums = inside.cumsum(-1)
    opening, starts = (first - sums + inside).cummax(-1)
    end = (opening + sums + last).argmax(-1, keepdim=True)
    return torch.cat([starts.gather(-1, end), end + 1], -1).to(sums) / logits.shape[-1]
