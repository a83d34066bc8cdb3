"""What surrounds a convolution, each in one launch. Meaning is in ``ops/folding.py`` and ``ops/convolution.py``.

A weight's output channels are its rows. A map is channels-last, so its channels are its columns.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import launch

_BLOCK = tl.constexpr(1024)
_PROGRAMS = 1024  # Enough to fill a GPU.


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


@triton.jit(do_not_specialize=['cells'])
def _unfinish(
    grad: tl.tensor, out: tl.tensor, cells: tl.tensor, channels: tl.tensor, passed: tl.tensor, sums: tl.tensor,
    CELLS: tl.constexpr, CHANNELS: tl.constexpr,
) -> None:  # fmt: skip
    """``passed`` gets the gradient that a ReLU with the result ``out`` lets through, and ``sums`` a row a program."""
    channel = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    total = tl.zeros((CELLS, CHANNELS), tl.float32)
    for first in range(tl.program_id(0) * CELLS, cells, tl.num_programs(0) * CELLS):
        cell = (first + tl.arange(0, CELLS)[:, None]).to(tl.int64)
        at, known = cell * channels + channel, (cell < cells) & (channel < channels)
        value = tl.load(grad + at, known, 0).to(tl.float32)
        if out is not None:
            value = tl.where(tl.load(out + at, known, 0).to(tl.float32) <= 0, 0, value)
            tl.store(passed + at, value, known)
        total += value
    tl.store(sums + tl.program_id(0) * channels + channel, tl.sum(total, 0, keep_dims=True), channel < channels)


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


def _tiles(maps: Tensor) -> tuple[int, int, int, int]:
    """The maps' cells and channels, and a tile's."""
    channels = maps.shape[1]
    width = min(launch.whole(channels), 128)
    return maps.numel() // channels, channels, 2048 // width, width


def finish(out: Tensor, bias: Tensor, residual: Tensor | None, relu: bool) -> None:
    cells, channels, height, width = _tiles(out)
    grid = launch.blocks(cells, height), launch.blocks(channels, width)
    launch.run(_finish, grid, out, bias, residual, cells, channels, relu, height, width)


def unfinish(grad: Tensor, out: Tensor | None) -> tuple[Tensor, Tensor]:
    """The gradients of the convolution's result and of its bias. ``out`` is the ReLU's result, if there was one."""
    cells, channels, height, width = _tiles(grad)
    columns = launch.blocks(channels, width)
    rows = min(launch.blocks(cells, height), launch.blocks(_PROGRAMS, columns))
    passed, sums = grad if out is None else torch.empty_like(grad), grad.new_empty(rows, channels, dtype=torch.float32)
    launch.run(_unfinish, (rows, columns), grad, out, cells, channels, passed, sums, height, width)
    return passed, sums.sum(0).to(grad.dtype)
