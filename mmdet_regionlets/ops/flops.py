"""What ``FlopCounterMode`` counts for `regionlet_pool`: two operations for each multiply-add, as for a matrix product.

RoIAlign and the Gaussian poolings count nothing, like torchvision's RoIAlign. Their work depends on the boxes' values,
and a formula sees only shapes.
"""

import logging
from collections.abc import Sequence
from typing import Any

import torch

from .regionlet_pool import regionlet_pool as regionlet_pool  # Defines the operators.

# In a CUDA build without Triton, this import warns that Triton's kernels cannot be counted. No user asked for it.
_logger = logging.getLogger('torch.utils.flop_counter')
_disabled, _logger.disabled = _logger.disabled, True
from torch.utils.flop_counter import register_flop_formula  # noqa: E402

_logger.disabled = _disabled

Shape = Sequence[int]
_OPS = torch.ops.mmdet_regionlets


@register_flop_formula(_OPS.regionlet_pool)
def _regionlets(
    maps: list[Shape], levels: Shape, images: Shape, points: Shape, gate: str | None, *_: Any, **__: Any
) -> int:
    """Four taps for each value. The spatial gate mixes a region's values; the channel gate samples a second map."""
    rois, regions, regionlets, _xy = points
    gating = {None: 0, 'spatial': regionlets, 'channel': 4}[gate]
    return 2 * rois * regions * regionlets * maps[0][1] * (4 + gating)


@register_flop_formula(_OPS.regionlet_pool_backward)
def _regionlets_backward(grad: Shape, winners: Shape, *arguments: Any, **_: Any) -> int:
    """The forward work once for the maps, and once for the points and the gate."""
    return 2 * _regionlets(*arguments)
