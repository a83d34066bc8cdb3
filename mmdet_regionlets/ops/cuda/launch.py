"""What the Triton kernels share: tile sizes, index checks, and sums that many programs add to.

Float atomics add in any order, so their rounding varies. Integer atomics do not. In deterministic mode
a backward kernel therefore runs twice: once to find its largest addend, and once to add whole
multiples of a unit that is as small as int64 allows.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

FLOAT, MEASURE, INTEGER = map(tl.constexpr, range(3))
DOT = 16  # The shortest side that `tl.dot` takes.
FRAME = ['level', 'depth', 'batch', 'height', 'width']  # What varies among `frames`, and must not cause a compilation.
# Three products on tensor cores are as exact as one in float32. AMD's have no such mode.
_PRECISION = tl.constexpr('ieee' if torch.version.hip else 'tf32x3')


def whole(size: int) -> int:
    """The least side of a tile that holds ``size``."""
    return 1 << (size - 1).bit_length()


def blocks(size: int, block: int) -> int:
    return -(-size // block)


def to_cells(feature_map: Tensor) -> Tensor:
    return feature_map.contiguous(memory_format=torch.channels_last)


def shapes_of(maps: Sequence[Tensor]) -> list[tuple[int, ...]]:
    """Of the maps as they lie in memory."""
    return [(batch, height, width, channels) for batch, channels, height, width in (level.shape for level in maps)]


def frames(levels: Tensor, images: Tensor, shapes: Sequence[Sequence[int]]) -> list[tuple]:
    """The first arguments of a kernel, for each level. In a level's launch, the others' programs end at once."""
    indices = levels.contiguous(), images.contiguous()
    return [(*indices, level, len(shapes), *shape[:3]) for level, shape in enumerate(shapes)]


def run(kernel: triton.JITFunction, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    """On the device of the first argument. ``debug`` keeps assertions."""
    if all(grid):
        with torch.cuda.device_of(arguments[0]):
            kernel[grid](*arguments, debug=True, sanitize_overflow=False, **options)


@triton.jit
def image_of(
    levels: tl.tensor, images: tl.tensor, roi: tl.tensor, level: tl.tensor, depth: tl.tensor, batch: tl.tensor
) -> tl.tensor:
    """The RoI's image, or -1 if it reads another level. An error comes from the device, without a wait."""
    own, image = tl.load(levels + roi), tl.load(images + roi)
    known = (own >= 0) & (own < depth) & (image >= 0) & (image < batch)
    assert known, 'RoIs name a level or an image that the maps lack'
    return tl.where(known & (own == level), image, -1)


@triton.jit
def divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Triton's ``/`` is approximate in float32, which would move what sits right at a threshold."""
    a, b = tl.broadcast(a, tl.cast(b, a.dtype))
    return tl.div_rn(a, b) if a.dtype == tl.float32 else a / b


@triton.jit
def product(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    if a.dtype == tl.float32:
        result = tl.dot(a, b, input_precision=_PRECISION)
    else:
        result = tl.dot(a, b, input_precision='ieee', out_dtype=a.dtype)
    return result


@triton.jit
def add(
    total: tl.tuple, offsets: tl.tensor, values: tl.tensor, mask: tl.tensor, MODE: tl.constexpr, SPARSE: tl.constexpr
) -> None:
    """``SPARSE`` skips zeros, at the price of adding one value at a time, not four."""
    target, unit = total
    if SPARSE:
        mask = mask & (values != 0)
    if MODE == FLOAT:
        tl.atomic_add(target + offsets, values, mask, sem='relaxed')
    elif MODE == MEASURE:
        sizes = tl.where(values == values, tl.abs(values), float('inf'))
        tl.atomic_max(unit, tl.max(tl.where(mask, sizes, 0)), sem='relaxed')
    else:
        tl.atomic_add(target + offsets, (values / tl.load(unit)).to(tl.int64), mask, sem='relaxed')


def summed(
    launch: Callable[[list[tuple[Tensor, Tensor]], int], None], shapes: Sequence[Sequence[int]], like: Tensor, most: int
) -> list[Tensor]:
    """Tensors of ``shapes`` that kernels `add` to, at most ``most`` times an element.

    ``launch`` gets the ``total`` of each, and ``MODE``. An addend that is not finite makes
    the unit infinite, and so spoils the whole sum, as a loss scaler expects.
    """
    if not torch.are_deterministic_algorithms_enabled():
        sums = [like.new_zeros(shape) for shape in shapes]
        launch([(target, target) for target in sums], FLOAT.value)
        return sums
    pairs = [(like.new_zeros(shape, dtype=torch.int64), like.new_zeros(1)) for shape in shapes]
    launch(pairs, MEASURE.value)
    for _, unit in pairs:
        unit.mul_(most / 2**62).clamp_(min=torch.finfo(like.dtype).tiny)
    launch(pairs, INTEGER.value)
    return [target * unit for target, unit in pairs]
