"""What the Triton kernels share: tile sizes, index checks, and sums that many programs add to.

Float atomics add in any order, so their rounding varies. Integer atomics do not. In deterministic mode
a backward kernel therefore runs twice: once to find its largest addend, and once to add whole
multiples of a unit that is as small as int64 allows.
"""

from collections.abc import Callable, Sequence

import torch
import triton
import triton.language as tl
from torch import Tensor

FLOAT, MEASURE, INTEGER = map(tl.constexpr, range(3))
DOT = 16  # The shortest side that `tl.dot` takes.


def tile(rows: int, channels: int, elements: int) -> dict[str, int]:
    """A tile of about ``elements`` that holds all ``rows``, and warps that hold 8 to 32 values a thread."""
    height = triton.next_power_of_2(rows)
    width = max(DOT, min(triton.next_power_of_2(channels), elements // height))
    return dict(ROWS=height, BLOCK=width, num_warps=max(1, min(4, height * width // 256)))


def to_cells(feature_map: Tensor) -> Tensor:
    return feature_map.movedim(1, -1).contiguous()


def checked_levels(levels: Tensor, images: Tensor, depth: int, batch: int) -> Tensor:
    """``levels``, with -1 for a RoI that names no map. The error comes from the device, without a wait."""
    known = (levels >= 0) & (levels < depth) & (images >= 0) & (images < batch)
    torch._assert_async(known.all(), 'RoIs name a level or an image that the maps lack')
    return torch.where(known, levels, -1)


@triton.jit
def product(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.dot(a, b, input_precision='ieee', out_dtype=a.dtype)


@triton.jit
def add(
    target: tl.tensor, unit: tl.tensor, offsets: tl.tensor, values: tl.tensor, mask: tl.tensor, MODE: tl.constexpr
) -> None:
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

    ``launch`` gets the ``target`` and ``unit`` of each, and ``MODE``. An addend that is not finite makes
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
