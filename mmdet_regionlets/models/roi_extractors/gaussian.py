"""The two poolings of "Decouple ROI pooling"; see docs/methods.md."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn

from ... import ops
from ...errors import UserError
from ...ops.backends import numbers
from ...ops.gaussian_pool import MIN_DELTA
from ...ops.regions import grid_points
from .base import BoxNetwork, Footprint, RoIExtractor, positive_pair

_KERNEL_SIZE = 7
_DELTA_PER_SCALE = math.sqrt(2) / 7  # Gives the authors' filters: a standard deviation of scale / 7 cells.


class _GaussianExtractor(RoIExtractor):
    def __init__(
        self,
        out_channels: int,
        featmap_strides: Sequence[float],
        output_size: int | Sequence[int] = 7,
        gamma: float | Sequence[float] = 1.0,
        normalize: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(out_channels, featmap_strides, positive_pair('output_size', output_size), **kwargs)
        self.gamma, self.normalize = positive_pair('gamma', gamma, (int, float)), normalize

    def _window(self, boxes: Tensor, spreads: Tensor) -> Footprint:
        """The bins' centres, and around the middle of the box the ellipse where a bell of ``spreads`` is 1/e."""
        centre, half = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2, (boxes[:, None, 2:] - boxes[:, None, :2]) / 2
        angle = torch.linspace(0, 2 * math.pi, 33, device=boxes.device)[:-1]
        ellipse = centre + spreads[:, None] * torch.stack([angle.cos(), angle.sin()], 1)
        points = (centre + half * grid_points(*self.output_size, boxes))[:, None]
        return Footprint(ellipse[:, None], points, torch.ones_like(points[..., 0]))


@MODELS.register_module()
class GaussianRoIExtractor(_GaussianExtractor):
    """The naive pooling: each bin is a Gaussian-weighted sum over the map.

    Args:
        output_size: (rows, columns) of bins.
        gamma: ``γ``, or ``(γx, γy)``. It scales the bell's variance.
        normalize: Whether each bin's weights sum to 1. The report's do not.
    """

    def pool(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        return ops.gaussian_pool(sources, boxes, self.output_size, self.gamma, self.normalize)

    def cell_footprint(self, sources: ops.Sources, boxes: Tensor) -> Footprint:
        bins = (boxes[:, 2:] - boxes[:, :2]).abs() / boxes.new_tensor(self.output_size[::-1])
        return self._window(boxes, bins.clamp(min=MIN_DELTA) * boxes.new_tensor(self.gamma).sqrt())


@MODELS.register_module()
class GaussianBankRoIExtractor(_GaussianExtractor):
    """The optimized pooling: a learned mixture of Gaussian filters, one for each anchor shape.

    Takes the settings of `GaussianRoIExtractor`, and:

    Args:
        scales, ratios: The anchors' sides in cells, and their heights over their widths.
        indicator: ``'roi'`` predicts the mixture for each RoI; ``'global'`` learns one for all.
        hidden_channels: The width of the ``'roi'`` indicator.
    """

    def __init__(
        self,
        *args: Any,
        scales: Sequence[float] = (4, 8, 16, 32),
        ratios: Sequence[float] = (0.5, 1, 2),
        indicator: str = 'roi',
        hidden_channels: int = 256,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        if indicator not in ('roi', 'global'):
            raise UserError(f"indicator must be 'roi' or 'global', not {indicator!r}")
        if not scales or not ratios or min(*scales, *ratios) <= 0:
            raise UserError(f'scales and ratios must be lists of positive numbers, not {scales} and {ratios}')
        deltas = [_DELTA_PER_SCALE * scale for scale in scales]
        # Plain numbers, not a buffer, which `half()` would round.
        self.spreads = [
            (delta * math.sqrt(self.gamma[0] / ratio), delta * math.sqrt(self.gamma[1] * ratio))
            for ratio in ratios
            for delta in deltas
        ]
        count = len(self.spreads)
        self.indicator = (
            BoxNetwork(self.out_channels, [hidden_channels], count)
            if indicator == 'roi'
            else nn.Parameter(torch.zeros(count))
        )

    def mixture(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        """``(R, filters)``; each row sums to 1."""
        if isinstance(self.indicator, BoxNetwork):
            return self.indicator(sources, boxes).softmax(1)
        return self.indicator.to(boxes).softmax(0).expand(len(boxes), -1)

    def pool(self, sources: ops.Sources, boxes: Tensor) -> Tensor:
        filters = ops.gaussian_filters(numbers(*self.spreads, boxes), _KERNEL_SIZE, self.normalize)
        return ops.gaussian_bank_pool(sources, boxes, self.output_size, filters, self.mixture(sources, boxes))

    def cell_footprint(self, sources: ops.Sources, boxes: Tensor) -> Footprint:
        return self._window(boxes, numbers(*self.spreads, boxes)[self.mixture(sources, boxes).argmax(1)])
