"""What surrounds a convolution, each in one launch. Meaning is in ``ops/folding.py`` and ``ops/convolution.py``.

A weight's output channels are its rows. A map is channels-last, so its channels are its columns.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import launch

_BLOCK = tl.constexpr(1024)


@triton.jit
def _row_statistics(bias: tl.tensor, norm: tl.tuple, eps: tl.tensor, row: tl.tensor) -> tl.tuple:
    """The norm's gain, one over its deviation, and the bias less the mean."""
    centred = -tl.load(norm[2] + row)
    if bias is not None:
        centred += tl.load(bias + row)
    return tl.load(norm[0] + row), 1 / tl.sqrt_rn(tl.load(norm[3] + row) + eps), centred


@triton.jit
def _fold(
    weight: tl.tensor, bias: tl.tensor, norm: tl.tuple, eps: tl.tensor, size: tl.tensor, folded: tl.tensor,
    shift: tl.tensor,
) -> None:  # fmt: skip
    row, place = tl.program_id(0).to(tl.int64), tl.program_id(1) * _BLOCK + tl.arange(0, _BLOCK)
    gain, inverse, centred = _row_statistics(bias, norm, eps, row)
    at = row * size + place
    tl.store(folded + at, tl.load(weight + at, place < size) * (gain * inverse), place < size)
    if tl.program_id(1) == 0:
        tl.store(shift + row, tl.load(norm[1] + row) + centred * (gain * inverse))


@triton.jit
def _unfold(
    weight: tl.tensor, bias: tl.tensor, norm: tl.tuple, eps: tl.tensor, size: tl.tensor, grad_folded: tl.tensor,
    grad_shift: tl.tensor, grad_weight: tl.tensor, grad_rows: tl.tensor,
) -> None:  # fmt: skip
    """``grad_rows`` gets the gradients of the bias, the gain and the norm's own bias."""
    row, rows = tl.program_id(0).to(tl.int64), tl.num_programs(0)
    gain, inverse, centred = _row_statistics(bias, norm, eps, row)
    total = tl.zeros((_BLOCK,), tl.float32)
    for start in range(0, size, _BLOCK):
        place = start + tl.arange(0, _BLOCK)
        grad = tl.load(grad_folded + row * size + place, place < size, 0).to(tl.float32)
        tl.store(grad_weight + row * size + place, grad * (gain * inverse), place < size)
        total += grad * tl.load(weight + row * size + place, place < size, 0)
    own = 0.0 if grad_shift is None else tl.load(grad_shift + row).to(tl.float32)
    tl.store(grad_rows + row, own * gain * inverse)
    tl.store(grad_rows + rows + row, (tl.sum(total) + own * centred) * inverse)
    tl.store(grad_rows + 2 * rows + row, own)


@triton.jit(do_not_specialize=['cells'])
def _finish(
    out: tl.tensor, bias: tl.tensor, residual: tl.tensor, cells: tl.tensor, channels: tl.tensor, RELU: tl.constexpr,
    CELLS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    cell = tl.program_id(0).to(tl.int64) * CELLS + tl.arange(0, CELLS)[:, None]
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    at, known = cell * channels + channel, (cell < cells) & (channel < channels)
    value = tl.load(out + at, known).to(tl.float32) + tl.load(bias + channel, channel < channels).to(tl.float32)
    if residual is not None:
        value += tl.load(residual + at, known).to(tl.float32)
    if RELU:
        value = tl.where(value < 0, 0, value)  # NaN stays, so that a divergence reaches the loss.
    tl.store(out + at, value, known)


def fold(weight: Tensor, bias: Tensor | None, norm: tuple, eps: float, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    rows, size = len(weight), weight[0].numel()
    folded, shift = torch.empty_like(weight, dtype=dtype), weight.new_empty(rows, dtype=dtype)
    launch.run(_fold, (rows, launch.blocks(size, _BLOCK.value)), weight, bias, norm, eps, size, folded, shift)
    return folded, shift


def unfold(
    weight: Tensor, bias: Tensor | None, norm: tuple, eps: float, grad_folded: Tensor, grad_shift: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The weight's gradient, and ``(3, rows)`` others; see `_unfold`. ``grad_folded`` lies as the weight does."""
    grad_weight, grad_rows = torch.empty_like(weight), weight.new_empty(3, len(weight))
    arguments = weight, bias, norm, eps, weight[0].numel(), grad_folded, grad_shift, grad_weight, grad_rows
    launch.run(_unfold, (len(weight),), *arguments)
    return grad_weight, grad_rows


def finish(out: Tensor, bias: Tensor, residual: Tensor | None, relu: bool) -> None:
    channels = out.shape[1]
    cells, width = out.numel() // channels, min(launch.whole(channels), 256)
    height = 2048 // width
    grid = launch.blocks(cells, height), launch.blocks(channels, width)
    launch.run(_finish, grid, out, bias, residual, cells, channels, relu, height, width)
